"""`lanes shell` for a job on the host."""

import sys

import pytest

from tests.support import is_running, tool
from tests.terminal_support import Terminal

PREFIX = "python -c 'import sys; print(sys.prefix)'\n"
THIS_PYTHON = f"3.{sys.version_info.minor}"
OFFLINE = {"UV_PYTHON_DOWNLOADS": "never", "UV_OFFLINE": "1", "UV_PYTHON": sys.executable, "VIRTUAL_ENV": None}
PROJECTS = {
    "nox": {
        "noxfile.py": "import nox\n@nox.session\ndef job(session):\n    session.run('python', 'record.py')\n",
        "lanes.yaml": "lanes: {main: {jobs: {job: {nox: job}}}}",
    },
    "tox": {
        "tox.ini": "[testenv:job]\nskip_install = true\ncommands = python record.py\n",
        "lanes.yaml": "lanes: {main: {jobs: {job: {tox: job}}}}",
    },
    "tox with its own work_dir": {
        "tox.ini": "[tox]\nwork_dir = {tox_root}/build\n[testenv:job]\npackage = skip\ncommands = python record.py\n",
        "lanes.yaml": "lanes: {main: {jobs: {job: {tox: job}}}}",
    },
    "uv": {
        "pyproject.toml": "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\n",
        "lanes.yaml": "lanes: {main: {jobs: {job: {run: uv run python record.py}}}}",
    },
    "uv with the python key": {
        "pyproject.toml": "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\n",
        "lanes.yaml": "lanes: {main: {jobs: {job: {run: uv run python record.py, python: '" + THIS_PYTHON + "'}}}}",
    },
}


def shell(project, script, job="main/job", expect=0, env=None):
    with project.write("../typed", script).open() as typed:
        return project.lanes("shell", job, stdin=typed, expect=expect, env={"SHELL": "/bin/sh"} | (env or {}))


def test_a_shell_has_the_workspace_the_folder_and_the_variables_of_the_job(project):
    project.write("sub/version.txt", "old\n")
    project.jobs(
        """
        first: {run: 'touch ran'}
        job:
          needs: [first]
          cwd: sub
          env: {COLOUR: red}
          patches: [{file: sub/version.txt, find: old, to: new}]
          run: exit 1
        """
    )
    opened = shell(project, "cat version.txt; echo $COLOUR; sleep 600 & echo $! >&2; exit 5\n", expect=5)
    assert opened.stdout == "new\nred\n"
    assert not is_running(opened.stderr)
    assert not (project / "ran").exists()
    assert "is 2 jobs. Name one" in shell(project, "", job="main", expect=2).stderr


@pytest.mark.parametrize("kind", PROJECTS)
def test_a_shell_activates_the_environment_that_the_job_ran_in(project, kind):
    project.write("record.py", "import sys\nprint(sys.prefix, file=open('prefix', 'w'))\n")
    for name, text in PROJECTS[kind].items():
        project.write(name, text)
    assert "Run the job once to build it: lanes run main/job" in shell(project, "", expect=2, env=OFFLINE).stderr
    project.run("main/job", expect=0, env=OFFLINE)
    assert shell(project, PREFIX, env=OFFLINE).stdout == (project / "prefix").read_text()


def test_the_job_can_be_run_from_within_its_shell(project):
    project.jobs("job: {run: 'touch out.txt', artifacts: [out.txt], locks: [database]}")
    assert "passed" in shell(project, "python -m lanes run main/job\n").stdout


@pytest.mark.parametrize("name", ["bash", "zsh"])
def test_an_interactive_shell_keeps_the_variables_of_the_job_and_has_job_control(project, name):
    project.jobs("job: {run: 'true', env: {COLOUR: red}}")
    project.write(f"home/.{name}rc", "export COLOUR=blue PATH=/nowhere MINE=kept; PS1='ready> '\n")
    env = {"SHELL": tool(name), "HOME": project / "home", "ZDOTDIR": None}
    window = Terminal(project, "shell", "main/job", env=env)
    window.answer("(main/job) ready> ", "sh -c 'echo $COLOUR $MINE; stty size; exec sleep 600'\r")
    window.answer("red kept\n40 120", "\x03")
    window.answer("ready> ", "exit 7\r")
    window.wait(7)
    window.close()
