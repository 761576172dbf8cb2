import os

import pytest

from lanes.config.load import load
from lanes.errors import UsageError
from lanes.plan.assign_pythons import assign_pythons
from lanes.plan.build import build
from lanes.plan.request import Request

NOXFILE = """
import lanes, nox

@nox.session(python=["3.11", "3.12"])
def tests(session): pass

@lanes.job(python=["3.9", "3.10"])
@nox.session
def free(session): pass
"""


def pythons(project):
    loaded = load(project.root)
    plan = assign_pythons(loaded, build(loaded, Request(), os.environ))
    return {job.id.removeprefix("main/"): job.python and job.python.text for job in plan.jobs.values()}


def test_a_list_is_a_matrix_axis_that_combines_with_the_others(project):
    project.jobs("""
        a:
          run: x
          python: [3.9, 3.10]
          matrix:
            db: [pg, lite]
            exclude: {python: 3.9, db: pg}
            include: {python: pypy3.11, db: pg}
          overrides: {only: {python: 3.10, db: lite}, python: /opt/python}
        """)
    assert pythons(project) == {
        "a[python=3.9,db=lite]": "3.9",
        "a[python=3.10,db=pg]": "3.10",
        "a[python=3.10,db=lite]": "/opt/python",
        "a[python=pypy3.11,db=pg]": "pypy3.11",
    }


def test_a_job_replaces_the_python_of_the_defaults(project):
    project.jobs(
        "all: {run: x}\none: {run: x, python: 3.13t}\nnone: {run: x, python: null}",
        top="defaults: {python: [3.9, 3.10]}",
    )
    assert pythons(project) == {"all[python=3.9]": "3.9", "all[python=3.10]": "3.10", "one": "3.13t", "none": None}


def test_a_hand_written_axis_is_plain_text_unless_the_key_names_it(project):
    project.jobs("""
        text: {run: x, matrix: {python: [snake]}}
        used: {run: x, matrix: {py: [3.9]}, python: "${{ matrix.py }}"}
        """)
    assert pythons(project) == {"text[python=snake]": None, "used[py=3.9]": "3.9"}


def test_a_session_or_tox_environment_keeps_its_own_python_against_the_defaults(project):
    project.write("noxfile.py", NOXFILE)
    project.write("tox.ini", "[tox]\nenv_list = py313, lint")
    project.jobs("tests: {nox: tests}\nnew: {tox: py313}\nlint: {tox: lint}", top="defaults: {python: [3.8]}")
    assert pythons(project) == {
        "tests-3.11": "3.11",
        "tests-3.12": "3.12",
        "new": "3.13",
        "lint[python=3.8]": "3.8",
        "free[python=3.9]": "3.9",
        "free[python=3.10]": "3.10",
    }


def test_a_list_may_choose_the_variants_of_a_session(project):
    project.write("noxfile.py", NOXFILE)
    project.jobs("a: {nox: 'tests-${{ matrix.python }}', python: [3.12]}")
    assert pythons(project)["a[python=3.12]"] == "3.12"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("run: x, python: latest", "'python' cannot be 'latest'. Write 3.12"),
        ("run: x, python: '3.11, 3.12'", "'python' cannot be"),
        ("run: x, python: []", "no value for 'python'"),
        ("run: x, python: [3.9, 3.9]", "twice"),
        ("run: x, python: [3.9], matrix: {python: [3.8]}", "is the matrix axis 'python' already"),
        ("run: x, python: [3.9], matrix: {db: [a], include: {db: b}}", "needs a value for 'python'"),
        ("run: x, matrix: {v: [1]}, overrides: {only: {v: 1}, python: [3.9]}", "an override takes one Python"),
        ("run: x, python: /usr/bin/python3, container: image", "must be a version and not a path"),
        ("nox: tests, python: 3.12", "the session tests-3.11 is defined with Python 3.11"),
        ("tox: py311, python: 3.12", "the tox environment py311 is defined with Python 3.11"),
    ],
)
def test_a_wrong_python_key_is_refused_with_its_line(project, keys, message):
    if "nox" in keys:
        project.write("noxfile.py", NOXFILE)
    project.jobs(f"a: {{{keys}}}")
    with pytest.raises(UsageError, match=rf"lanes\.yaml:4: .*{message}"):
        pythons(project)
