import os
import signal

from lanes.engine.journal import Began, Journal, Opened
from lanes.events import JobFinished
from lanes.report.write_reports import write_reports
from lanes.results import JobResult, RunResult
from lanes.run_dir import read_result
from lanes.teardown.recovery.recover_run import recover, recover_lost_job
from tests.secrets.leaks import SECRET, leaking_files
from tests.support import LANES, nonzero


def test_finished_tests_outlive_their_slot(project):
    project.write(
        "test_it.py",
        """
        import os, time
        def test_passes(): pass
        def test_fails(): assert not os.environ["KEY"]
        def test_hangs():
            print(os.getppid(), file=open("suite-slot", "w"), flush=True)
            time.sleep(60)
        """,
    )
    project.jobs(
        """
        suite: {run: [pytest, -p, "no:randomly"], suite: pytest, secrets: [KEY]}
        plain:
          junit: report.xml
          run: echo '<testsuite><testcase name="one"/></testsuite>' > report.xml; echo $PPID > plain-slot; sleep 60
        """
    )
    run = project.start("run", "-j2", env={"KEY": SECRET})
    for name in ("suite-slot", "plain-slot"):
        os.kill(int(project.wait_for(name)), signal.SIGKILL)
    assert run.wait(1).outcomes == {"main/suite": "failed", "main/plain": "inconclusive"}
    assert nonzero(run.result["tests"]) == {"total": 3, "passed": 2, "failed": 1}
    assert 'name="test_passes"' in (run.folder / "junit.xml").read_text()
    assert not leaking_files(run.folder)


def job(outcome):
    return JobResult(id="main/job", lane="main", name="job", outcome=outcome, dir="jobs/main-job")


def write_journal(folder, *records):
    opened = Opened(
        RunResult(id="run", started=1, jobs=[job("cancelled")]), str(folder), [], None, -1, f"{folder}/spares"
    )
    with (folder / "journal.ndjson").open("wb") as file:
        for record in (opened, Began("main/job", 1), *records):
            Journal(file.fileno()).write(record)


def test_a_result_on_record_stands_when_the_slot_dies_before_sending_it(tmp_path):
    write_journal(tmp_path, JobFinished(job("failed")))
    assert recover_lost_job(tmp_path, job("inconclusive")).outcome == "failed"


def test_final_reports_stand_when_a_full_disk_kept_the_results_out_of_the_journal(tmp_path):
    write_journal(tmp_path)
    write_reports(RunResult(id="run", started=1, jobs=[job("failed")]), tmp_path)
    recover(tmp_path, is_late=True)
    assert (read_result(tmp_path).exit_code, read_result(tmp_path).jobs[0].outcome) == (1, "failed")


def test_a_run_that_ends_in_an_error_of_its_own_is_not_reported_as_killed(project):
    project.jobs("job: {run: echo}")
    project.write(".lanes/runs", "a file where a folder must go")
    assert project.run("--out", "out", expect=1).result["exit_code"] == 1


def test_the_drafts_of_killed_writers_are_removed(project):
    write_journal(project.root)
    drafts = [project.write(name, "half") for name in (".report.html.12.part", "jobs/main-job/.junit.xml.13.part")]
    recover(project.root)
    assert not any(draft.exists() for draft in drafts)


def test_a_teardown_that_has_no_room_for_the_reports_can_be_repeated(project):
    write_journal(project.root, JobFinished(job("failed")))
    without_room = ("sh", "-c", 'set -e; said=$(ulimit -f 0; "$@" 2>&1) || echo "exit $?: $said"', "sh", *LANES)
    assert "exit 1: " in project.lanes("teardown", project.root, program=without_room).stdout
    project.lanes("teardown", project.root, expect=0)
    assert read_result(project.root).jobs[0].outcome == "failed"


def test_a_kill_just_after_the_journal_is_removed_leaves_the_reports_alone(tmp_path):
    write_reports(RunResult(id="run", started=1, jobs=[job("passed")]), tmp_path)
    assert recover(tmp_path) is None
    assert read_result(tmp_path).exit_code == 0
