import json

import pytest

from tests.support import tool


def test_from_a_noxfile_it_takes_the_default_sessions(project):
    project.write("test_it.py", "def test_one(): pass")
    project.write(
        "noxfile.py",
        """
        import nox

        @nox.session(python=False, name="unit")
        def run_tests(session):
            session.run("python", "-m", "pytest")

        @nox.session(python=False)
        def lint(session): ...

        @nox.session(default=False)
        def release(session): ...
        """,
    )
    assert "lanes.register()" in project.lanes("init", expect=0).stdout
    run = project.run(expect=0)
    assert run.outcomes == {"main/unit": "passed", "main/lint": "passed"}
    assert run.result["tests"]["passed"] == 1


def test_from_plain_tests_in_two_languages(project):
    tool("npm")
    project.write("tests/test_it.py", "def test_one(): pass")
    project.write("package.json", json.dumps({"scripts": {"test": "exit 1"}}))
    project.lanes("init", expect=0)
    assert project.run(expect=1).outcomes == {"main/tests": "passed", "main/npm": "failed"}


@pytest.mark.parametrize("sessions", ["", "@nox.session(default=False)\ndef release(session): ..."])
def test_a_noxfile_without_default_sessions_leaves_the_tests(project, sessions):
    project.write("noxfile.py", f"import nox\n{sessions}")
    project.write("test_it.py", "def test_one(): pass")
    project.lanes("init", expect=0)
    assert project.run(expect=0).outcomes == {"main/tests": "passed"}


def test_it_invents_no_job_and_overwrites_no_file(project):
    assert "no tests" in project.lanes("init", expect=2).stderr
    assert not (project / "lanes.yaml").exists()
    mine = project.write("lanes.yaml", "mine")
    assert "already exists" in project.lanes("init", expect=2).stderr
    assert mine.read_text() == "mine"
