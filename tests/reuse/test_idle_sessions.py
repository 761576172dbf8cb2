"""A job whose command is pytest alone does not start it while nothing that pytest uses has changed."""

import random
import sys
import time

import pytest

from tests.reuse.support import JOB, both_observers, changed, counts, edit, make_suite
from tests.support import wait_until

FILES = {
    "app.py": "def f():\n    return 1\n",
    "data/a.txt": "1",
    "tests/sub/helper.txt": "",
    "conftest.py": """
        import os
        def pytest_terminal_summary(terminalreporter):
            if not terminalreporter.stats.get("passed") and os.path.exists("data/forbidden"):
                raise ValueError
    """,
    "tests/test_it.py": """
        import colorsys, os, app
        def test_it():
            assert app.f() == 1 and open("data/a.txt").read() == "1" and not os.path.exists("data/flag")
            assert colorsys.ONE_THIRD and "BROKEN" not in os.environ
    """,
}
FAILING = "def test_new(): assert 0\n"
BREAKS = {
    "function": ("app.py", "def f():\n    return 2\n"),
    "data": ("data/a.txt", "2"),
    "absent file": ("data/flag", ""),
    "input of a hook": ("data/forbidden", ""),
    "test file": ("tests/sub/test_new.py", FAILING),
    "test in an empty folder": ("tests/empty/test_new.py", FAILING),
    "target of a link": ("data/later/linked.py", FAILING),
    "test folder": ("more/test_new.py", FAILING),
    "conftest.py": ("tests/sub/conftest.py", "raise ValueError\n"),
    "configuration": ("pytest.ini", "[pytest]\naddopts = --no-such-option\n"),
    "module": ("colorsys.py", ""),
    "module that pytest imports": ("iniconfig.py", "raise ValueError\n"),
}


def is_idle(run):
    return "so it does not start" in run.log(JOB)


def settle(project):
    """Run until pytest no longer starts. Files count as settled only two seconds after their last change."""
    changed(project)
    wait_until(lambda: time.sleep(0.5) or is_idle(changed(project)), seconds=30)


@pytest.mark.parametrize("change", BREAKS)
def test_a_change_starts_pytest_again(project, change):
    make_suite(project, FILES, random.Random(change).choice(["system-calls", "python-calls"]))
    for folder in ("tests/empty", "data/later"):
        (project / folder).mkdir()
    (project / "tests/test_linked.py").symlink_to("../data/later/linked.py")
    settle(project)
    project.write(*BREAKS[change])
    changed(project, expect=1)


@both_observers
def test_an_idle_run_has_all_results_and_holds_only_for_the_same_request(project, observer):
    make_suite(project, FILES, observer, command="pytest -q -o pythonpath=.")
    settle(project)
    run = changed(project)
    assert (is_idle(run), counts(run), run.job(JOB)["outcome"]) == (True, (2, 2), "passed")
    assert counts(changed(project, "--filter", "*test_other")) == (1, 1)
    changed(project, env={"BROKEN": 1}, expect=1)
    assert counts(changed(project, "--force")) == (2, 0)


def test_a_damaged_idle_session_only_costs_time(project):
    make_suite(project, FILES)
    settle(project)
    [path] = (project / ".lanes/test-records").rglob("*.idle")
    path.write_bytes(path.read_bytes().replace(b"passed", b"failed"))
    assert not is_idle(changed(project))


@pytest.mark.parametrize("command", ["python -m pytest --junitxml=report.xml", "python -m pytest && true", "./pytest"])
def test_a_command_that_does_more_than_run_the_tests_always_starts(project, command):
    make_suite(project, FILES, command=command)
    project.write("pytest", f'#!/bin/sh\nexec {sys.executable} -m pytest "$@"\n', executable=True)
    changed(project)
    time.sleep(2.1)
    assert [is_idle(changed(project)) for _ in range(2)] == [False, False]


def test_a_failure_in_a_run_without_the_flag_ends_it(project):
    make_suite(project, FILES)
    settle(project)
    edit(project, "lanes.yaml", "env: {", "env: {BROKEN: yes, ")
    project.run("main", expect=1)
    edit(project, "lanes.yaml", "BROKEN: yes, ", "")
    assert counts(changed(project)) == (2, 1)
