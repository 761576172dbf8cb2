"""A pytest job's command runs once, unless the job asks for one for each worker or uses the worker's number."""

import os

import pytest

from lanes.config.load import load
from lanes.plan.build import build
from lanes.plan.request import Request
from tests.runners.support import configure, notes, passing, pytest_job, write_tests

NOXFILE = "import nox, os\n@nox.session\ndef t(session):\n    session.env['DB'] = os.environ['{name}']\n"

USES = {
    "script": ("run: 'createdb db${name}; pytest'", {}),
    "argument": ("run: [sh, -c, 'pytest --db=${name}']", {}),
    "env": ("run: eval $START, env: {{START: 'pytest --db=${name}'}}", {}),
    "shell file": ("run: ./a.sh", {"a.sh": "sh b.sh", "b.sh": "pytest --db=${{{name}}}"}),
    "python file": ("run: [python, ci.py]", {"ci.py": "import os\nnumber = os.getenv('{name}')"}),
    "makefile": ("run: make test", {"Makefile": "DB = db$({name})\ntest:\n\tpytest --db=$(DB)\n"}),
    "exported by make": ("run: make test", {"Makefile": "export DB = db$({name})\ntest:\n\tpytest\n"}),
    "noxfile": ("nox: t", {"noxfile.py": NOXFILE}),
    "nox in a command": ("run: nox -s t", {"noxfile.py": NOXFILE}),
    "tox file": ("tox: py", {"tox.ini": "[testenv]\nset_env = DB=db{{env:{name}:0}}\ncommands = pytest\n"}),
    "tox in a command": ("run: tox -e py", {"tox.ini": "[testenv]\ncommands = pytest --db={{env:{name}:0}}\n"}),
}


def planned(project, keys):
    project.jobs(f"unit: {{suite: pytest, workers: 3, {keys}}}")
    return build(load(project.root), Request(), os.environ).jobs["main/unit"]


@pytest.mark.parametrize(("keys", "files"), USES.values(), ids=USES)
@pytest.mark.parametrize(("name", "numbers"), [("LANES_WORKER", (3, 1)), ("MY_LANES_WORKERS", (1, 3))])
def test_the_default_depends_on_whether_the_job_uses_the_workers_number(project, keys, files, name, numbers):
    for path, text in files.items():
        project.write(path, text.format(name=name))
    job = planned(project, keys.format(name=name))
    assert (job.command_count, job.processes_per_command) == numbers


def test_the_key_overrides_the_default(new_project):
    assert planned(new_project("a"), "run: pytest --db=$LANES_WORKER, worker_mode: pytest").command_count == 1
    assert planned(new_project("b"), "run: pytest, worker_mode: command").command_count == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("suite: files, worker_mode: pytest", "'worker_mode: pytest' needs a suite that pytest runs"),
        ("worker_mode: pytest", "'worker_mode: pytest' needs a suite that pytest runs"),
        ("suite: pytest, worker_mode: comand", "'worker_mode' cannot be 'comand'"),
        ("workers: auto", "has no 'suite'"),
        ("suite: pytest, workers: 0", "'workers' must be"),
        ("suite: pytest, workers: atuo", "or auto"),
    ],
)
def test_a_key_that_cannot_work_is_a_config_error(project, keys, message):
    project.jobs(f"unit: {{run: x, {keys}}}", top="suites: {files: {files: '*.t'}}")
    assert message in project.lanes("plan", expect=2).stderr


@pytest.mark.parametrize(("mode", "commands"), [("pytest", 1), ("command", 2)])
def test_the_mode_decides_how_often_the_command_runs(project, mode, commands):
    write_tests(project, "test_it.py", passing("a", "b"))
    job = pytest_job(run='echo started >> "$LANES_JOB_DIR/notes"; pytest', workers=2, worker_mode=mode)
    configure(project, {"main": {"unit": job}})
    assert sorted(notes(project.run(expect=0), "main/unit")) == ["a", "b", *commands * ["started"]]
    assert "test_it.py::test_a" in (project / ".lanes/test-times/main-unit.json").read_text()
