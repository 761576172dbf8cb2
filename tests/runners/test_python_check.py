import sys

import pytest

from lanes.config.model.job import Job
from lanes.plan.job_python import JobPython
from lanes.plan.request import PlannedJob
from lanes.runners.python_check import wrong_python
from tests.pythons import OWN, other_python


def test_a_suite_that_ran_on_another_python_is_an_error(project):
    other, _ = other_python()
    project.write("test_a.py", "def test_a(): pass")
    project.jobs(f"a: {{python: [{OWN}, {other}], suite: pytest, run: [{sys.executable}, -m, pytest]}}")
    run = project.run(expect=1)
    assert list(run.outcomes.values()) == ["passed", "error"]
    reason = run.job(f"main/a[python={other}]")["reason"]
    assert f"ran on Python {OWN}." in reason
    assert f"the job is for Python {other}" in reason


def test_a_session_is_an_error_only_if_it_ends_up_on_another_python_by_accident(project):
    other, _ = other_python()
    project.write("test_a.py", "def test_a(): pass")
    project.write(
        "noxfile.py",
        f"""
        import sys
        import lanes, nox

        @lanes.job(suite="pytest")
        @nox.session(python="{other}")
        def accident(session):
            session.run("pytest", external=True)

        @lanes.job(suite="pytest")
        @nox.session(python="{other}")
        def on_purpose(session):
            session.run(sys.executable, "-m", "pytest", external=True)

        @lanes.job(suite="pytest")
        @nox.session(python="{other}", venv_backend="none")
        def no_environment(session):
            session.run("pytest")
        """,
    )
    run = project.run("--python", "available", expect=1)
    assert run.outcomes == {"main/accident": "error", "main/on_purpose": "passed", "main/no_environment": "passed"}


@pytest.mark.parametrize(
    ("source", "wanted", "actual", "is_wrong"),
    [
        ("key", "3.13", {}, False),
        ("key", "3.13.1", {}, True),
        ("key", "3.13", {"free_threaded": True}, True),
        ("key", "3.13", {"implementation": "pypy"}, True),
        ("nox", "3", {}, False),
        ("nox", "3.13.1", {}, False),
        ("nox", "3.13", {"free_threaded": True, "implementation": "pypy"}, False),
        ("nox", "3.13t", {}, True),
        ("nox", "/opt/python", {}, False),
        ("tox", "pypy3", {}, True),
        ("tox", "3.1", {}, True),
    ],
)
def test_the_key_is_held_to_more_than_what_nox_and_tox_look_for(tmp_path, source, wanted, actual, is_wrong):
    assert is_wrong_python(tmp_path, Job(run="pytest"), JobPython(wanted, source), **actual) is is_wrong


@pytest.mark.parametrize(
    ("call", "on_purpose"),
    [
        ('"pytest", "tests/unit"', False),
        ('"uv", "run", "python", "-m", "pytest", "-p", "no:cacheprovider"', False),
        ('"coverage", "run", "-m", "pytest"', False),
        ('"uv", "run", "--python=3.13", "pytest"', True),
        ('"uv", "run", "pytest", env={"UV_PYTHON": "3.13"}', True),
        ('"python3.13", "run_tests.py"', True),
        ('"bash", "-c", "python3.13 -m pytest"', True),
        ('"/opt/env/bin/pytest"', True),
        ('find_python(), "-m", "pytest"', True),
    ],
)
def test_only_a_command_that_chooses_an_interpreter_excuses_another_version(project, call, on_purpose):
    project.write(
        "noxfile.py",
        f"""
        @nox.session(python=["python3.12", "3.13"])
        def tests(session):
            session.install("-r", "requirements/pytest.txt")
            session.run({call})
        """,
    )
    assert is_wrong_python(project.root, Job(nox="tests-python3.12"), JobPython("3.12", "nox")) is not on_purpose


def is_wrong_python(root, definition, python, **changes):
    """Return whether the job is an error if its suite ran on CPython 3.13.2, with `changes` to that."""
    names = dict.fromkeys(("id", "lane", "name", "family", "label", "folder"), "")
    job = PlannedJob(**names, matrix={}, definition=definition, python=python)
    interpreter = {"version": (3, 13, 2), "implementation": "cpython", "free_threaded": False, "executable": "python"}
    return bool(wrong_python(job, root, **interpreter | changes))
