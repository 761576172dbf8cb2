"""The plugin and the import guard survive commands that replace PYTHONPATH, and the commands stay as they are."""

import os
import sys

import pytest

from tests.runners.support import configure, notes, pytest_job, run_scenarios, write_tests

BIN = os.path.dirname(sys.executable)
TEST = """
import library
def test_a(): note(os.environ["PYTHONPATH"])
"""
FILES = {
    "src/library.py": "",
    "Makefile": "test:\n\tPYTHONPATH=src pytest\n",
    "posix.sh": "PYTHONPATH=src; export PYTHONPATH\npython -m pytest\n",
    "activate": f"PATH={BIN}:$PATH\n",
}
COMMANDS = {
    "prefix": "A='b c' PYTHONPATH=src pytest",
    "export": "set -u; export PYTHONPATH=src\npytest",
    "env": "env A=b PYTHONPATH=src pytest",
    "argv": ["env", "PYTHONPATH=src", "pytest"],
    "argv-with-a-path": ["env", "PYTHONPATH=src", f"{BIN}/pytest"],
    "argv-with-dash": ["sh", "-c", "PYTHONPATH=src pytest"],
    "make": ["make", "test"],
    "script-file": "sh posix.sh",
    "activated": ". ./activate; (PYTHONPATH=src pytest | cat)",
    "by-path": f"PYTHONPATH=src {BIN}/python -m pytest",
    "by-variable": f'set -u; bin={BIN}; run() {{ PYTHONPATH=src "$bin/pytest" "$@"; }}; run -q',
    "exported-by-path": f"export PYTHONPATH=src; exec {BIN}/pytest",
    "through-another-program": f"PYTHONPATH=src nice {BIN}/pytest",
}
TEXT = """
cat > "$LANES_JOB_DIR/notes" <<END
PYTHONPATH=in-a-here-document
END
echo "a; PYTHONPATH=in-a-string" >> "$LANES_JOB_DIR/notes"
true last-argument; echo "$_" >> "$LANES_JOB_DIR/notes"
false | true || echo "$? ${PIPESTATUS[*]}" >> "$LANES_JOB_DIR/notes"
PYTHONPATH=src printenv HOME $(echo substituted >> "$LANES_JOB_DIR/notes")
echo "$GREETING" >> "$LANES_JOB_DIR/notes"
set -x
PYTHONPATH=src pytest
"""


@pytest.fixture(scope="module")
def run(module_project):
    scenarios = {name: (TEST, pytest_job(run=command), FILES) for name, command in COMMANDS.items()}
    with_bash_env = pytest_job(run=TEXT, env={"BASH_ENV": "./greet"})
    scenarios["text"] = (TEST, with_bash_env, FILES | {"greet": "GREETING=hello"})
    return run_scenarios(module_project, scenarios)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_plugin_loads_and_tests_see_only_the_users_value(run, name):
    assert run.outcomes[f"main/{name}"] == "passed", run.log(f"main/{name}")
    assert notes(run, f"main/{name}") == ["src"]


def test_a_script_keeps_its_text_and_its_behaviour(run):
    assert notes(run, "main/text") == [
        "PYTHONPATH=in-a-here-document",
        "a; PYTHONPATH=in-a-string",
        "last-argument",
        "1 1 0",
        "substituted",
        "hello",
        "src",
    ]


def test_the_import_guard_survives_or_its_loss_is_an_error(project):
    project.write("src/library.py", "")
    project.write("hiding/sitecustomize.py", "")
    project.write("Makefile", f"test:\n\tPYTHONPATH={project / 'src'} pytest\n".encode())
    project.write("pytest.ini", "")
    write_tests(project, "test_it.py", TEST)
    hidden = f"PYTHONPATH=hiding:{project / 'src'}:$PYTHONPATH {sys.executable} -m pytest"
    commands = {"script": f"PYTHONPATH={project / 'src'} pytest", "make": "make", "hidden": ["sh", "-c", hidden]}
    configure(project, {"main": {name: pytest_job(run=run, workspace="copy") for name, run in commands.items()}})

    run = project.run(expect=1)

    assert set(run.outcomes.values()) == {"error"}
    assert "from the checkout instead of its copy" in run.job("main/script")["reason"]
    assert "from the checkout instead of its copy" in run.job("main/make")["reason"]
    assert "without the check against imports from the checkout" in run.job("main/hidden")["reason"]
