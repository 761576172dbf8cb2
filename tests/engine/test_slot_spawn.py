"""Runs jobs in slots that are spawned in a fresh interpreter, and so inherit no memory from the main process."""

import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.secrets.leaks import SECRET, leaking_files, leaks
from tests.support import is_running, wait_until

SPAWNING_LANES = """
    import sys
    from lanes.app.planning import plan_for
    from lanes.app.run_lanes import Run
    from lanes.engine.slot_spawn import spawn_slot
    from lanes.plan.request import Request

    sys.exit(Run(plan_for(Request())).execute(start_slot=spawn_slot).exit_code)
    """


@pytest.fixture
def start(project):
    project.write("spawning.py", SPAWNING_LANES)
    return lambda: project.start("run", program=[sys.executable, "spawning.py"], env={"KEY": SECRET})


def test_a_spawned_slot_runs_jobs_and_masks_their_secrets(project, start):
    project.write("test_it.py", "def test_it(): pass")
    project.jobs(
        """
        build: {run: 'echo "$KEY"; echo built > out.txt', secrets: [KEY], artifacts: out.txt}
        use: {run: 'cat "$LANES_NEEDS"/*/out.txt', needs: build}
        tests: {run: [pytest], suite: pytest}
        """
    )
    run = start().wait(expect=0)
    assert run.log("main/build") == "***\n"
    assert run.log("main/use") == "built\n"
    assert run.job("main/tests")["tests"]["passed"] == 1
    assert leaking_files(project / ".lanes") == []


def test_a_spawned_slot_tears_its_job_down_when_the_main_process_is_killed(project, start):
    project.jobs("a: {run: 'echo $$ > pid; exec sleep 60', secrets: [KEY], teardown: touch torn-down}")
    run = start()
    job = psutil.Process(int(project.wait_for("pid")))
    slot_command = " ".join(job.parent().cmdline())
    assert "slot_spawn" in slot_command
    assert not leaks(slot_command.encode())
    assert leaking_files(project / ".lanes") == []
    assert leaking_files(Path(job.environ()["TMPDIR"]).parent) == []
    wait_until(lambda: job.name() == "sleep" and job.num_fds() == 3)
    run.signal(signal.SIGKILL)
    run.wait()
    run.wait_for_guardian()
    assert not is_running(job.pid)
    assert (project / "torn-down").exists()
    assert run.job("main/a")["reason"] == "the run was stopped"


def test_a_slot_that_dies_while_it_starts_makes_its_job_an_error(project):
    project.write("spawning.py", SPAWNING_LANES.replace("sys.exit(", "sys.executable = '/usr/bin/false'; sys.exit("))
    # The configuration is larger than a pipe's buffer, so the slot dies before all of it has been sent.
    project.jobs(f"a: {{run: 'true', env: {{PADDING: {'x' * 100_000}}}}}")
    run = project.start("run", program=[sys.executable, "spawning.py"]).wait(expect=1)
    assert run.job("main/a")["reason"] == "the process that supervised it crashed, which is a bug in Lanes"
