"""Repeated jobs whose run was killed together with its slots."""

import signal
import zipfile
from pathlib import Path

import psutil
import pytest

from tests.secrets.leaks import SECRET, leaking_files
from tests.support import is_running, wait_until

JOBS = """
    a:
      repeat: 6
      pass_rate: 0.1
      workspace: copy
      secrets: [KEY]
      artifacts: kept.txt
      run: |
        echo "$LANES_TRIAL $KEY" | tee kept.txt
        echo '<testsuite><testcase name="t"/></testsuite>' > "$LANES_JUNIT"
        [ $LANES_TRIAL -gt 2 ] || exit 0
        setsid sleep 60 &
        echo "$PPID $! $TMPDIR $PWD" > "$HERE/ready-$LANES_TRIAL"
        wait
    """


def kill_during_trials(project, jobs, env, kills_guardian):
    """Return the killed run, and the words that its third and fourth trials wrote."""
    project.jobs(jobs, top="publish: published")
    run = project.start("run", "-j", "2", "--out", "out", env=env)
    running = [project.wait_for(f"ready-{number}").split() for number in (3, 4)]
    slots = [int(slot) for slot, *_ in running]
    main = psutil.Process(run.process.pid)
    doomed = [main, *(child for child in main.children() if kills_guardian or child.pid in slots)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in reversed(doomed):
            process.send_signal(number)
    run.wait()
    wait_until(lambda: not any(is_running(process.pid) for process in doomed))
    return run, running


@pytest.mark.parametrize("kills_guardian", [False, True])
def test_recovery_keeps_every_trials_evidence_and_leaves_nothing(project, kills_guardian):
    env = {"KEY": SECRET, "HERE": project.root}
    run, running = kill_during_trials(project, JOBS, env, kills_guardian)
    if kills_guardian:
        project.lanes("teardown", "out", env=env, expect=0)
    run.wait_for_guardian()

    job = run.job("main/a")
    assert (job["outcome"], job["trials"]) == ("cancelled", {"total": 4, "passed": 2, "inconclusive": 2})
    assert job["tests"]["total"] == 1
    assert run.log("main/a").count("--- trial 1: passed") == 1
    [archive] = (project / "published").rglob("*.zip")
    with zipfile.ZipFile(archive) as published:
        for number in range(1, 5):
            assert published.read(f"trials/{number}/artifacts/kept.txt") == f"{number} ***\n".encode()
    assert leaking_files(run.folder) == []
    for _, pid, *folders in running:
        assert not is_running(pid)
        assert not any(Path(folder).exists() for folder in folders)
    again = project.run("--repeat", "1", "--out", "out", env=env, expect=0)
    assert not (again.folder / "set-aside").exists()


@pytest.mark.parametrize(("name", "secrets"), [("KEY", "[KEY]"), ("DEPLOY_TOKEN", "[]")])
def test_a_recovery_without_the_secret_publishes_no_unchecked_trial(project, name, secrets):
    jobs = JOBS.replace("[KEY]", secrets).replace("$KEY", f"${name}")
    run, _ = kill_during_trials(project, jobs, {name: SECRET, "HERE": project.root}, kills_guardian=True)
    project.lanes("teardown", "out")
    assert run.job("main/a")["trials"]["passed"] == 2
    [archive] = (project / "published").rglob("*.zip")
    with zipfile.ZipFile(archive) as published:
        assert b"--- trial 3: cancelled" in published.read("output.log")
    assert leaking_files(project / "published") == []
    assert (run.folder / "jobs/main-a/MAY-HOLD-SECRETS").exists() == (name == "DEPLOY_TOKEN")
