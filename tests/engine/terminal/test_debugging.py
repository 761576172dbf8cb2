"""pdb in a job that has the terminal."""

import signal
import time

import pytest

from tests.runners.support import in_both_modes
from tests.support import NOX, is_running, tool, wait_until

BREAKS = """
    def test_a():
        n = 6
        breakpoint()
"""
SCRIPT = "job: {run: [python, -c, 'breakpoint()'], %s}"
NOXFILE = """
    import nox
    import lanes

    @nox.session(python=False)
    @lanes.job(lane="main", suite="pytest")
    def job(session):
        print("interactive:", session.interactive)
        session.run("pytest", *session.posargs)

    lanes.register()
"""


def test_pdb_takes_commands_after_a_failure_and_the_log_keeps_them(project, terminal):
    project.write("test_a.py", "def test_a():\n    n = 6\n    assert n == 7\n\ndef test_b(): pass\n")
    project.jobs("build: {run: 'true'}\njob: {run: [pytest], suite: pytest, workers: 2, needs: [build]}")
    window = terminal("run", "main/job", "--", "--pdb")
    window.answer("(Pdb) ", "p m\x7fn * 1111\r")
    window.expect("6666")
    window.answer("(Pdb) ", "c\r")
    run = window.wait(1)
    assert b"\x1b[31mF" in window.raw
    assert (run.job("main/job")["tests"]["failed"], run.job("main/job")["tests"]["passed"]) == (1, 1)
    log = (run.job_folder("main/job") / "output.log").read_bytes()
    assert b"\n(Pdb) p n * 1111\n6666\n" in log
    assert not set(log) & set(b"\x1b\r\b")


def test_a_test_that_failed_is_still_failed_after_the_debugger_is_quit(project, terminal):
    project.write("test_a.py", "def test_a():\n    assert 6 == 7\n")
    project.jobs("job: {run: [pytest], suite: pytest, retries: 1}")
    window = terminal("run", "main/job", "--", "--pdb")
    window.answer("(Pdb) ", "q\r")
    job = window.wait(1).job("main/job")
    assert (job["outcome"], job["tests"]["failed"], job["attempts"]) == ("failed", 1, 1)


def test_quitting_while_only_some_files_are_collected_does_not_start_pytest_again(project, terminal):
    project.write("test_a.py", "breakpoint()\ndef test_a(): pass\n")
    project.write("test_b.py", "def test_b(): pass\n")
    project.jobs("job: {run: [pytest], suite: pytest}")
    window = terminal("run", "--filter", "test_a.py::test_a")
    window.answer("(Pdb) ", "q\r")
    assert window.wait(1).log("main/job").count("test session starts") == 1


def test_a_debugger_in_one_of_several_jobs_says_how_to_get_the_terminal(project, terminal):
    project.write("test_a.py", "def test_a(): pass\n")
    project.jobs("job: {run: [pytest], suite: pytest, matrix: {v: [a, b]}}")
    window = terminal("run", "main/job", "--", "--pdb")
    window.wait(0)
    assert "run one job alone, as in: lanes run main/job --matrix v=a -- --pdb" in window.text


def test_the_time_limit_waits_for_the_debugger_but_not_for_a_hang_after_it(project, terminal):
    project.write("job.py", "import time\nbreakpoint()\nprint('went' + ' on')\ntime.sleep(600)\n")
    project.jobs("job: {run: [python, job.py], timeout: 3s}")
    window = terminal("run")
    window.wait_for_debugger()
    time.sleep(3.5)
    window.type("c\r")
    window.expect("went on")
    assert "timed out" in window.wait(3).job("main/job")["reason"]


def test_a_prompt_that_nobody_reads_does_not_pause_the_time_limit(project, terminal):
    project.jobs("""job: {run: "printf '(Pdb) '; sleep 600", timeout: 1s}""")
    assert "timed out" in terminal("run").wait(3).job("main/job")["reason"]


@pytest.mark.parametrize("keys", ["q\r", "\x04"], ids=["q", "Ctrl-D"])
@pytest.mark.parametrize("is_typed_ahead", [False, True], ids=["at the prompt", "typed ahead"])
def test_quitting_is_never_green_and_starts_no_retry(project, terminal, keys, is_typed_ahead):
    project.write("job.py", "pass\n")
    project.jobs("job: {run: [python, -m, pdb, job.py], retries: 1}")  # This pdb exits with 0.
    window = terminal("run", typed_ahead=keys if is_typed_ahead else "")
    if not is_typed_ahead:
        window.wait_for_debugger()
        window.type(keys)
    job = window.wait(3).job("main/job")
    assert (job["reason"], job["attempts"]) == ("the debugger was quit", 1)


def test_a_pass_is_not_cached_if_the_user_typed_into_it(project, terminal):
    project.jobs(SCRIPT % "cache: true")
    project.commit()
    window = terminal("run")
    window.answer("(Pdb) ", "c\r")
    assert "not cached: it was given input from the keyboard" in window.wait(0).job("main/job")["notes"]


@in_both_modes
def test_a_breakpoint_works_in_one_of_several_workers(project, terminal, mode):
    project.write("test_a.py", BREAKS)
    project.write("test_b.py", "def test_b(): pass\n")
    project.jobs(f"job: {{run: [pytest], suite: pytest, workers: 2, worker_mode: {mode}}}")
    window = terminal("run")
    window.answer("(Pdb) ", "p n * 1111\r")
    window.answer("6666\n(Pdb) ", "c\r")
    run = window.wait(0)
    assert run.job("main/job")["tests"]["passed"] == 2
    is_labelled = mode == "command"
    assert ("[1] " in window.text, "[2] " in window.text) == (is_labelled, is_labelled)
    assert ("] 6666\n" if is_labelled else "6666\n") in run.log("main/job")


@pytest.mark.parametrize("way", ["nox job", "nox -s main", "tox", "uv run"])
def test_ctrl_c_at_the_prompt_reaches_only_the_debugger(project, terminal, way):
    project.write("test_a.py", BREAKS)
    if way == "tox":
        project.write("tox.ini", "[testenv:job]\nskip_install = true\nallowlist_externals = *\n")
        with (project / "tox.ini").open("a") as file:
            file.write(f"commands = {tool('pytest')}\n")
        project.jobs("job: {tox: job, suite: pytest}")
    elif way == "uv run":
        project.jobs(f"job: {{run: [{tool('uv')}, run, --no-project, pytest], suite: pytest}}")
    else:
        project.write("noxfile.py", NOXFILE)
    env = {"UV_PYTHON_DOWNLOADS": "never"}
    window = terminal("-s", "main", program=NOX) if way == "nox -s main" else terminal("run", "main/job", env=env)
    window.wait_for_debugger()
    window.type("half a command\x03")
    window.expect("KeyboardInterrupt")
    window.answer("(Pdb) ", "p n * 1111\r")
    window.answer("6666", "c\r")
    assert window.wait(0).outcomes == {"main/job": "passed"}
    assert ("interactive: True" in window.text) == way.startswith("nox")


def test_ctrl_c_stops_the_run_again_once_the_program_continues(project, terminal):
    project.write("job.py", "import time\nbreakpoint()\nprint('went' + ' on')\ntime.sleep(600)\n")
    project.jobs("job: {run: [python, job.py]}")
    window = terminal("run")
    window.wait_for_debugger()
    window.type("c\r")
    window.expect("went on")
    window.wait_until(lambda: b"\x03" in window.modes[6])
    window.type("\x03")
    window.expect("Press it again")
    time.sleep(0.1)  # Two signals in quick succession count as one.
    window.type("\x03")
    assert window.wait(130).outcomes == {"main/job": "cancelled"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_the_terminal_is_restored_when_lanes_is_ended_at_the_prompt(project, terminal, number):
    project.write("job.py", "import os\nprint(os.getpid(), file=open('pid', 'w'), flush=True)\nbreakpoint()\npass\n")
    project.jobs("job: {run: [python, job.py]}")
    window = terminal("run", "--out", "out")
    window.wait_for_debugger()
    window.command.process.send_signal(number)
    window.wait_until(lambda: window.modes == window.first_modes, "the modes")
    assert window.command.wait_for_guardian().outcomes == {"main/job": "cancelled"}
    wait_until(lambda: not is_running((project / "pid").read_text()))


def test_ctrl_z_gives_the_terminal_back_and_fg_returns_to_the_prompt(project, terminal):
    project.jobs(SCRIPT % "timeout: 1m")
    window = terminal(program=[tool("dash"), "-i"], env={"PS1": "shell> ", "ENV": None})  # dash resets no modes.
    window.answer("shell> ", "python -m lanes run\r")
    window.wait_for_debugger()
    window.type("\x1a")
    window.expect("shell> ")
    assert window.modes == window.first_modes
    window.type("fg\r")
    window.wait_until(lambda: window.modes != window.first_modes)
    window.type("p 6 * 1111\r")
    window.answer("6666", "c\r")
    window.answer("shell> ", "exit\r")
    window.wait(0)
