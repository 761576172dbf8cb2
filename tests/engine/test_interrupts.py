import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.engine.fronts import both_fronts, start
from tests.support import is_running, wait_until

JOBS = """
    done: {run: echo finished}
    slow:
      needs: done
      run: |
        echo evidence | tee found.txt
        python -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(999)' > daemon &
        echo "$TMPDIR" > tmpdir
        echo $$ > pid
        until test -e go; do sleep 0.02; done
      teardown: echo > torn-down
      artifacts: found.txt
    later: {run: touch ran, after: slow}
    """


def running(project, front, **options):
    project.jobs(JOBS)
    run = start(project, front, **options)
    return run, [project.wait_for("pid"), project.wait_for("daemon")]


def assert_clean_stop(project, run, pids, code, slow="cancelled"):
    assert run.outcomes == {"main/done": "passed", "main/slow": slow, "main/later": "cancelled"}
    assert (run.result["outcome"], run.result["exit_code"]) == ("cancelled", code)
    assert "evidence" in run.log("main/slow")
    assert (run.job_folder("main/slow") / "artifacts/found.txt").exists()
    assert "<error" in (run.folder / "junit.xml").read_text()
    assert (project / "torn-down").exists()
    assert not (project / "ran").exists()
    assert not os.path.exists(project.wait_for("tmpdir"))
    assert not any(map(is_running, pids))


@both_fronts
def test_the_first_ctrl_c_lets_running_jobs_finish(project, front):
    run, pids = running(project, front)
    run.signal(signal.SIGINT)
    wait_until(lambda: "starting nothing new" in run.stdout)
    project.write("go", "")
    assert_clean_stop(project, run.wait(130), pids, 130, slow="passed")


@both_fronts
def test_the_second_ctrl_c_stops_them(project, front):
    run, pids = running(project, front)
    run.signal(signal.SIGINT)
    wait_until(lambda: "starting nothing new" in run.stdout)
    assert all(map(is_running, pids))
    time.sleep(0.2)  # two within 50 ms count as one, as when a launcher passes on what the terminal sent
    run.signal(signal.SIGINT)
    assert_clean_stop(project, run.wait(130), pids, 130)


@both_fronts
@pytest.mark.parametrize(
    ("number", "env"), [(signal.SIGTERM, {}), (signal.SIGHUP, {}), (signal.SIGINT, {"CI": "true"})]
)
def test_a_signal_that_stops_the_run_at_once(project, front, number, env):
    run, pids = running(project, front, env=env)
    run.signal(number)
    assert_clean_stop(project, run.wait(128 + number), pids, 128 + number)
    assert "sleep" in (run.job_folder("main/slow") / "dumps/processes.txt").read_text()


@both_fronts
def test_after_sigkill_the_guardian_cleans_up_and_writes_the_reports(project, front):
    run, pids = running(project, front)
    helpers = psutil.Process(run.process.pid).children()
    run.signal(signal.SIGKILL)
    assert_clean_stop(project, run.wait_for_guardian(), pids, 137)
    wait_until(lambda: not any(is_running(helper.pid) for helper in helpers))


def test_the_reports_do_not_wait_for_a_slow_teardown(project):
    project.jobs("a: {run: echo > up; sleep 999, teardown: until test -e go; do sleep 0.02; done; echo > torn-down}")
    run = project.start("run")
    project.wait_for("up")
    run.signal(signal.SIGTERM)
    wait_until((run.folder / "result.json").exists)
    assert (run.result["exit_code"], run.outcomes) == (143, {"main/a": "cancelled"})
    project.write("go", "")
    run.wait(143)
    assert (project / "torn-down").exists()


def test_the_reports_do_not_wait_for_a_reader_that_has_stopped_reading(project):
    project.jobs("a: {run: seq 200000; echo > up; sleep 999}")
    run = project.start("run", stdout=subprocess.PIPE)
    project.wait_for("up")
    run.signal(signal.SIGTERM)
    with run.process.stdout:
        assert run.wait(143).outcomes == {"main/a": "cancelled"}


def test_a_killed_slot_costs_only_its_own_job(project):
    project.jobs("""
        victim: {run: 'setsid sleep 999 & echo $! > daemon; echo $PPID > slot; sleep 999'}
        beside: {run: echo > up; until test -e go; do sleep 0.02; done}
        next: {run: touch go, after: victim}
        """)
    run = project.start("run", "-j", "2")
    project.wait_for("up")
    os.kill(int(project.wait_for("slot")), signal.SIGKILL)
    assert run.wait(3).outcomes == {"main/victim": "inconclusive", "main/beside": "passed", "main/next": "passed"}
    assert not is_running(project.wait_for("daemon"))


def test_a_slot_that_is_told_to_stop_from_outside_costs_only_its_own_job(project):
    project.jobs("a: {run: kill -TERM $PPID; sleep 99}\nb: {run: 'true', after: a}")
    assert project.run("-j", "1", expect=3).outcomes == {"main/a": "inconclusive", "main/b": "passed"}


def test_a_slot_that_ignores_the_stop_is_killed_and_its_job_torn_down(project):
    project.jobs("stuck: {run: 'touch found.txt; kill -STOP $PPID; echo $$ > pid; sleep 999', artifacts: found.txt}")
    impatient = "import lanes.cli, lanes.engine.interrupts as i; i.KILL_SLOTS_AFTER = 1; lanes.cli.console()"
    run = project.start("run", program=(sys.executable, "-c", impatient))
    pid = project.wait_for("pid")
    run.signal(signal.SIGTERM)
    assert run.wait(143).outcomes == {"main/stuck": "inconclusive"}
    assert (run.job_folder("main/stuck") / "artifacts/found.txt").exists()
    assert not is_running(pid)
