"""The same jobs keep the same tests and artifacts, whether they end normally or their supervisor is killed."""

import json
import os

import pytest

from lanes.teardown.steps import ALL_STEPS, Teardown
from tests.executors.docker.helpers import kill_every_process
from tests.support import RunFolder
from tests.teardown.evidence_jobs import EXPECTED, JOBS, kept, make_project, start

WAIT = 'echo > "$HERE/ready-${LANES_JOB#main/}"; sleep 60'
KILL_SLOT = "kill -KILL $PPID; sleep 60"
# The scheduler overlaps none of these jobs with the others, so each needs its own run to be killed in.
RUN_ALONE = ["file-link", "two-names", "keep"]
RUN_TOGETHER = [name for name in JOBS if name not in RUN_ALONE]


def start_and_kill(project, names):
    """Kill every process of a run while all of these jobs are running, and return the run's folder."""
    run = start(project, WAIT, f"-j{len(names)}")
    for name in names:
        project.wait_for(f"ready-{name}")
    kill_every_process(run)
    return RunFolder(run.folder)


def run_until(end, project, names):
    """Run the project's jobs, end them in this way, and return the run once its teardown is over."""
    has_failed_tests = any(EXPECTED[name][1] for name in names)
    if end == "normal":
        return start(project, ":").wait(1 if has_failed_tests else 0)
    if end == "slot killed":
        return start(project, KILL_SLOT).wait(1 if has_failed_tests else 3)
    run = start_and_kill(project, names)
    project.lanes("teardown", expect=0)
    assert set(run.outcomes.values()) == {"cancelled"}
    return run


def expected(names):
    return {name: EXPECTED[name] for name in names}


def test_the_list_of_steps_names_each_step_of_a_teardown_once():
    methods = [name for name in vars(Teardown) if not name.startswith("_") and name != "run_step"]
    assert list(ALL_STEPS) == methods


@pytest.mark.parametrize("end", ["normal", "slot killed", "run killed"])
def test_every_end_keeps_the_same_evidence(project, end):
    make_project(project, RUN_TOGETHER)
    run = run_until(end, project, RUN_TOGETHER)
    assert kept(run) == expected(RUN_TOGETHER)
    assert run.job("main/retry")["attempts"] == 2
    assert [note for note in run.job("main/report-folder")["notes"] if "new.txt" in note] == []
    assert "copy/real/old.xml" in " ".join(run.job("main/copy")["notes"])


@pytest.mark.parametrize("name", RUN_ALONE)
@pytest.mark.parametrize("end", ["normal", "slot killed", "run killed"])
def test_every_end_keeps_the_same_evidence_of_a_job_that_runs_alone(project, end, name):
    make_project(project, [name])
    assert kept(run_until(end, project, [name])) == expected([name])


@pytest.mark.parametrize("names", [["folder-link", "copy"], ["file-link"]], ids="+".join)
def test_a_journal_of_the_first_release_is_recovered(project, names):
    make_project(project, names)
    run = start_and_kill(project, names)
    fields = "type job workspace artifacts keep_processes secrets has_teardown since junit label project"
    records = []
    for line in (run.folder / "journal.ndjson").read_text().split("\n")[1:]:
        record = json.loads(line)
        if record["type"] == "Working":
            record = {name: record[name] for name in fields.split()}
        if record["type"] not in ("Snapshot", "TestsSaved"):
            records.append(json.dumps(record))
    (run.folder / "journal.ndjson").write_text("\n".join(records))
    project.lanes("teardown", expect=0)
    assert set(run.outcomes.values()) == {"cancelled"}
    assert kept(run) == expected(names)


@pytest.mark.parametrize("end", [":", KILL_SLOT], ids=["normal", "slot killed"])
def test_after_a_step_that_fails_the_rest_still_run(project, end):
    project.jobs(
        """
        a:
          artifacts: made
          run: |
            touch made; ln -s "$PWD" "$LANES_JOB_DIR/artifacts"; echo "$TMPDIR" > tmp
            echo "$FAILS" > "$LANES_JUNIT"; eval "$END"
        """,
        top="publish: published",
    )
    run = start(project, end).wait(1)
    assert "would put made outside the job's folder" in " ".join(run.job("main/a")["notes"])
    assert run.job("main/a")["tests"]["failed"] == 1
    assert (project / "published" / run.result["id"] / "jobs/main-a.zip").exists()
    assert not os.path.exists(project.wait_for("tmp"))
