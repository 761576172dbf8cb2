import sys

import pytest
from msgspec.structs import replace

from lanes import events
from lanes.engine.event_bus import EventBus
from lanes.engine.journal import Journal, Opened, Resource, read_journal
from lanes.report.write_reports import write_reports
from lanes.results import Artifact, Case, JobResult, RunResult, Scope
from lanes.secrets.mask_fields import mask_fields
from lanes.secrets.masker import Masker
from tests.secrets.leaks import SECRET, leaking_files, leaks

JOB = JobResult(id="main/a", lane="main", name="a", outcome="failed", dir="jobs/main-a")


def careless_run():
    case = Case(name=f"test[{SECRET}]", status="failed", details=SECRET)
    job = replace(JOB, reason=f"got {SECRET}", notes=[SECRET], failures=[case])
    return RunResult(id="run", started=1, jobs=[job], problems=[SECRET], scope=Scope(narrowed=[SECRET]))


class Recorder(list):
    def handle(self, event):
        self.append(event)


def test_masking_changes_a_copy_and_is_idempotent():
    run, masker = careless_run(), Masker([SECRET])
    masked = mask_fields(run, masker)
    assert masked.jobs[0].reason == "got ***"
    assert masked.jobs[0].failures[0].name == "test[***]"
    assert run == careless_run()
    assert mask_fields(masked, masker) is masked


@pytest.mark.parametrize("secret", ["main", "failed", "jobs", "abc123", "a"])
def test_ids_folders_digests_and_enum_values_stay_intact(secret):
    job = replace(JOB, artifacts=[Artifact(path="x", size=1, sha256="abc123")], matrix={"os": "main"})
    job.failures = [Case(name="x", status="failed")]
    scope = Scope(commit="abc123", lanes=["main"], expected=["main/a"], uncommitted={"x": "abc123"})
    run = RunResult(id="abc123", started=1, outcome="failed", jobs=[job], scope=scope, notes=[secret])
    assert mask_fields(run, Masker([secret])) == replace(run, notes=["***"])
    assert mask_fields(events.JobProgress("main/a", secret), Masker([secret])) == events.JobProgress("main/a", "***")


def test_a_file_name_that_is_not_utf8_is_escaped_even_without_secrets():
    assert mask_fields(replace(JOB, reason="caf\udce9"), Masker()).reason == "caf\\udce9"


def test_reporters_get_masked_events(tmp_path):
    reporter = Recorder()
    EventBus([reporter], [], Masker([SECRET])).handle(events.RunFinished(careless_run(), tmp_path))
    assert reporter[0].result.problems == ["***"]
    assert reporter[0].folder == tmp_path


def test_the_reports_are_masked(tmp_path):
    write_reports(careless_run(), tmp_path, Masker([SECRET]))
    assert "got ***" in (tmp_path / "result.json").read_text()
    assert leaking_files(tmp_path) == []


def test_the_journal_masks_results_and_keeps_paths_usable(tmp_path):
    run = careless_run()
    with (tmp_path / "journal.ndjson").open("wb") as file:
        journal = Journal(file.fileno(), Masker([SECRET, "alice"]))
        journal.write(Opened(run, "/home/alice", [], None, 1, "/home/alice/spares"))
        journal.write(Resource("main/a", "folder", "/home/alice/scratch"))
        journal.write(events.JobFinished(run.jobs[0]))
    state = read_journal(tmp_path)
    assert leaking_files(tmp_path) == []
    assert state.finished["main/a"].reason == "got ***"
    assert state.opened.root == "/home/alice"
    assert [resource.name for resource in state.resources] == ["/home/alice/scratch"]


def test_a_runner_that_masks_nothing_leaks_nothing(project):
    project.jobs("a: {run: 'true', secrets: [KEY]}")
    project.write(
        "careless.py",
        """
        import os
        from lanes import cli
        from lanes.events import JobProgress
        from lanes.outcome import AttemptReport
        from lanes.runners.plain_runner import PlainRunner

        def attempt(self, supervisor):
            key = os.environ["KEY"]
            supervisor.output.emit(JobProgress("main/a", f"event {key}", lasting=True))
            supervisor.output.log.say(f"log {key}")
            supervisor.output.result.problems.append(f"problem {key}")
            return AttemptReport(remark=f"reason {key}")

        PlainRunner.attempt = attempt
        cli.console()
        """,
    )
    run = project.run(program=[sys.executable, "careless.py"], env={"KEY": SECRET}, expect=1)
    assert "event ***" in run.output
    assert "log ***" in run.log("main/a")
    assert run.job("main/a")["reason"] == "reason ***"
    assert run.result["problems"] == ["problem ***"]
    assert not leaks(run.output.encode())
    assert leaking_files(project / ".lanes") == []
