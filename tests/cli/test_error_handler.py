"""Each test runs a real Lanes in which one function has been given a bug."""

import re
import signal
import sys
from pathlib import Path

import pytest

from lanes import __version__
from tests.secrets.leaks import SECRET, leaking_files, leaks
from tests.support import wait_until

MESSAGE = f"a bug in Lanes {__version__}: ValueError: it holds ***. Please report it, with the traceback in "
NOX = "import nox.__main__; sys.argv[1:] = ['-s', 'main']; nox.__main__.main()"
INVOKE = "import invoke.main; invoke.main.program.run(['invoke', 'doctor'])"


@pytest.fixture
def start_with_bug(project):
    def start(target, error="ValueError('it holds ' + os.environ['KEY'])", front="lanes.cli.console()", job="true"):
        owner, _, name = target.rpartition(".")
        project.jobs(f"a: {{run: '{job}', secrets: [KEY]}}")
        project.write(
            "buggy.py",
            f"""
            import os, pkgutil, sys, tempfile
            import lanes.cli, lanes.errors

            def bug(*args, **options):
                raise {error}

            tempfile.tempdir = {str(project.root.parent)!r}
            setattr(pkgutil.resolve_name({owner!r}), {name!r}, bug)
            {front}
            """,
        )
        return project.start("run", program=[sys.executable, "buggy.py"], env={"KEY": SECRET})

    return start


def assert_bug_is_reported(text):
    traceback = Path(re.search(re.escape(MESSAGE) + r"(\S+\.log)", text)[1]).read_text()
    assert "in bug" in traceback
    assert not leaks(f"{text}{traceback}".encode())
    assert "Traceback" not in text


@pytest.mark.parametrize(
    "target",
    [
        "lanes.preflight.checks.preflight",
        "lanes.engine.scheduler.Scheduler.take",
        "lanes.engine.job_lifecycle.JobLifecycle.run",
        "lanes.report.write_reports.write_html",
    ],
)
def test_a_bug_is_named_and_its_masked_traceback_is_saved(start_with_bug, project, target):
    run = start_with_bug(target)
    run.wait(expect=1)
    assert_bug_is_reported(run.output)
    assert leaking_files(project / ".lanes") == []


@pytest.mark.parametrize("front", [NOX, INVOKE], ids=["nox", "invoke"])
def test_nox_and_invoke_report_a_bug_in_the_same_way(start_with_bug, project, front):
    project.write("noxfile.py", "import lanes\nlanes.register()")
    project.write("tasks.py", "from lanes.tasks import namespace")
    run = start_with_bug("lanes.engine.scheduler.Scheduler.take", front=front)
    run.wait(expect=1)
    assert_bug_is_reported(run.output)


def test_a_bug_in_a_job_goes_to_its_log(start_with_bug):
    run = start_with_bug("lanes.runners.plain_runner.PlainRunner.attempt")
    run.wait(expect=1)
    assert run.job("main/a")["reason"] == MESSAGE + "the job's log"
    assert "ValueError: it holds ***" in run.log("main/a")


def test_a_bug_in_a_reporter_is_a_problem_of_the_run(start_with_bug):
    run = start_with_bug("lanes.report.terminal.terminal_reporter.TerminalReporter.handle")
    run.wait(expect=1)
    assert_bug_is_reported(run.result["problems"][0])


def test_a_bug_in_the_guardian_is_reported(start_with_bug, project):
    run = start_with_bug("lanes.teardown.recovery.recover_run.recover", job="echo yes > ready; sleep 60")
    project.wait_for("ready")
    run.signal(signal.SIGKILL)
    wait_until(lambda: ".log" in run.output)
    assert_bug_is_reported(run.output)


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("lanes.preflight.checks.preflight", "type('Odd', (lanes.errors.LanesError,), {'exit_code': 0})('odd')"),
        ("lanes.report.terminal.terminal_reporter.TerminalReporter.handle", "SystemExit(0)"),
        ("lanes.runners.plain_runner.PlainRunner.attempt", "SystemExit(0)"),
        ("lanes.preflight.checks.preflight", "SystemExit()"),
        ("lanes.engine.scheduler.Scheduler.take", "SystemExit(0)"),
        ("lanes.report.write_reports.write_html", "SystemExit(256)"),
    ],
)
def test_no_error_exits_with_zero(start_with_bug, target, error):
    assert start_with_bug(target, error).wait().process.returncode == 1


def test_an_ordinary_error_is_masked_too(start_with_bug):
    run = start_with_bug("lanes.preflight.checks.preflight", "lanes.errors.UsageError('no ' + os.environ['KEY'])")
    run.wait(expect=2)
    assert run.output == "lanes: no ***\n"


def test_a_signal_during_an_exit_handler_ends_lanes_without_a_traceback(project):
    script = "import atexit, signal; atexit.register(signal.raise_signal, 15); from lanes.cli import console; console()"
    command = project.lanes("--version", program=(sys.executable, "-P", "-c", script))
    assert (command.code, command.stderr) == (-15, "")
