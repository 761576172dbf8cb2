"""The same jobs keep the same tests and artifacts, whether they end normally or their supervisor is killed."""

import json
import os

import pytest

from lanes.teardown.steps import ALL_STEPS, Teardown
from tests.executors.docker.helpers import kill_every_process
from tests.support import RunFolder
from tests.teardown.evidence_jobs import EXPECTED, JOBS, kept, make_project, start


def kill_whole_run(project, run, names):
    for name in names:
        project.wait_for(f"ready-{name}")
    kill_every_process(run)


def test_the_list_of_steps_names_each_step_of_a_teardown_once():
    methods = [name for name in vars(Teardown) if not name.startswith("_") and name != "run_step"]
    assert list(ALL_STEPS) == methods


WAIT = 'echo > "$HERE/ready-${LANES_JOB#main/}"; sleep 60'


@pytest.mark.parametrize("end", ["normal", "slot killed", "run killed"])
def test_every_end_keeps_the_same_evidence(project, end):
    make_project(project, JOBS)
    if end == "run killed":
        run = start(project, WAIT, f"-j{len(JOBS)}")
        kill_whole_run(project, run, JOBS)
        project.lanes("teardown", expect=0)
    else:
        run = start(project, "kill -KILL $PPID; sleep 60" if end == "slot killed" else ":").wait(1)
    assert kept(run) == EXPECTED
    assert run.job("main/retry")["attempts"] == 2
    assert [note for note in run.job("main/report-folder")["notes"] if "new.txt" in note] == []
    assert "copy/real/old.xml" in " ".join(run.job("main/copy")["notes"])


def test_a_journal_of_the_first_release_is_recovered(project):
    names = ["folder-link", "file-link", "copy"]
    make_project(project, names)
    run = start(project, WAIT, "-j3")
    kill_whole_run(project, run, names)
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
    assert kept(RunFolder(run.folder)) == {name: EXPECTED[name] for name in names}


@pytest.mark.parametrize("end", [":", "kill -KILL $PPID; sleep 60"], ids=["normal", "slot killed"])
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
