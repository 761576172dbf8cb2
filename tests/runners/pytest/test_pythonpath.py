"""The plugin and the import guard survive commands that replace PYTHONPATH, which otherwise behave as usual."""

import os
import sys

import pytest

from tests.executors.docker.conftest import api, daemon, python  # noqa: F401 - These are fixtures.
from tests.runners.support import configure, notes, pytest_job, run_scenarios, write_tests

BIN = os.path.dirname(sys.executable)
TEST = """
import library
def test_a(): note(os.environ["PYTHONPATH"])
"""
TEST_WITHOUT_A_PATH = "def test_a(): note(os.environ.get('PYTHONPATH'))"
TEST_OF_ARGUMENTS = "def test_a(pytestconfig): note(pytestconfig.option.text)"
CONFTEST = "def pytest_addoption(parser): parser.addoption('--text', nargs='+')"
ARGUMENTS = ["env", "A=b", "pytest", "--text", "PYTHONPATH=src", "two words", ""]
# Lanes does not look into the script file, so the second call of pytest has no plugin.
LOSES_THE_PLUGIN = "PYTHONPATH=src pytest; sh replaces.sh"
FILES = {
    "src/library.py": "",
    "Makefile": f"test:\n\tPYTHONPATH=src:$$PYTHONPATH pytest\nby-path:\n\t{BIN}/pytest\n",
    "keeps.sh": "export PYTHONPATH=src:$PYTHONPATH\npython -m pytest\n",
    "replaces.sh": "PYTHONPATH=src pytest\n",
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
    "script-file": "sh keeps.sh",
    "activated": ". ./activate; (PYTHONPATH=src pytest | cat)",
    "by-path": f"PYTHONPATH=src {BIN}/python -m pytest",
    "by-variable": f'set -u; bin={BIN}; run() {{ PYTHONPATH=src "$bin/pytest" "$@"; }}; run -q',
    "exported-by-path": f"export PYTHONPATH=src; exec {BIN}/pytest",
    "through-another-program": f"PYTHONPATH=src nice {BIN}/pytest",
    "env-by-path": f"/usr/bin/env -u HOME PYTHONPATH=src {BIN}/pytest",
    "env-after-another-program": f"if true; then nice /usr/bin/env A=b PYTHONPATH=src {BIN}/pytest; fi",
    "by-default-value": "PYTHONPATH=src ${INTERPRETER:-python} -m pytest",
    "by-array": f'command=({BIN}/python -m pytest); PYTHONPATH=src "${{command[@]}}"',
    "by-arguments": f'run() {{ PYTHONPATH=src "$@"; }}; run {BIN}/pytest',
    "by-look-up": "PYTHONPATH=src $(command -v python) -m pytest",
    "by-computed-path": 'PYTHONPATH=src "$(dirname "$(command -v python)")/pytest"',
    "with-exec": "PYTHONPATH=src exec pytest",
    "read-only": "declare -rx PYTHONPATH=src; pytest",
    "argv-with-env-by-path": ["/usr/bin/env", "PYTHONPATH=src", f"{BIN}/pytest"],
    "argv-with-a-make-variable": ["make", "by-path", "PYTHONPATH=src"],
    "sh-by-path": ["/bin/sh", "-ec", f"A=b PYTHONPATH=src {BIN}/pytest"],
    "sh-activated": ["sh", "-c", ". ./activate && PYTHONPATH=src timeout 600 pytest"],
    "sh-exported": ["sh", "-c", f"export PYTHONPATH=src; exec {BIN}/pytest"],
    "sh-with-a-function": ["sh", "-c", 'pytest() { python -m pytest "$@"; }\nPYTHONPATH=src; pytest'],
    "sh-in-bash": f"sh -c 'cd . && PYTHONPATH=src {BIN}/pytest'",
}
TEST_THAT_IS_KILLED = "def test_a(): os.kill(os.getpid(), 9)"
# Each line prints the id that bash has for a background command, and the id that the program has for itself.
BACKGROUND = f"""
echo 'import os; print(os.getpid())' > own_id.py
PYTHONPATH=src python own_id.py > id & wait $!; echo "$! $(cat id)" >> "$LANES_JOB_DIR/notes"
PYTHONPATH=src {BIN}/python own_id.py > id & wait $!; echo "$! $(cat id)" >> "$LANES_JOB_DIR/notes"
(PYTHONPATH=src {BIN}/python -c pass; echo "not-cut-short not-cut-short" >> "$LANES_JOB_DIR/notes") & wait $!
. ./activate
PYTHONPATH=src python own_id.py > id & wait $!; echo "$! $(cat id)" >> "$LANES_JOB_DIR/notes"
PYTHONPATH=src pytest
"""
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
    scenarios["background"] = (TEST, pytest_job(run=BACKGROUND), FILES)
    scenarios["killed"] = (TEST_THAT_IS_KILLED, pytest_job(run="PYTHONPATH=src pytest"))
    scenarios["empty"] = (TEST_WITHOUT_A_PATH, pytest_job(run="PYTHONPATH= pytest"))
    scenarios["arguments"] = (TEST_OF_ARGUMENTS, pytest_job(run=ARGUMENTS), {"conftest.py": CONFTEST})
    scenarios["lost"] = (TEST, pytest_job(run=["sh", "-c", LOSES_THE_PLUGIN]), FILES)
    scenarios["lost-and-ignored"] = (TEST, pytest_job(run=["sh", "-c", f"{LOSES_THE_PLUGIN} || true"]), FILES)
    return run_scenarios(module_project, scenarios)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_plugin_loads_and_tests_see_only_the_users_value(run, name):
    assert run.outcomes[f"main/{name}"] == "passed", run.log(f"main/{name}")
    assert notes(run, f"main/{name}") == ["src"]


@pytest.mark.parametrize("name", ["lost", "lost-and-ignored"])
def test_a_later_call_that_loses_the_plugin_is_an_error(run, name):
    job = run.job(f"main/{name}")
    assert job["outcome"] == "error"
    assert "PYTHONPATH=src:$PYTHONPATH" in job["reason"]


def test_a_script_gets_the_process_id_of_its_background_program(run):
    *lines, last = notes(run, "main/background")
    assert (len(lines), last) == (4, "src")
    for line in lines:
        seen_by_bash, own = line.split()
        assert seen_by_bash == own, lines


def test_a_killed_pytest_is_inconclusive(run):
    job = run.job("main/killed")
    assert job["outcome"] == "inconclusive"
    assert "SIGKILL" in job["reason"]


def test_an_empty_value_adds_no_entry_for_the_current_folder(run):
    assert notes(run, "main/empty") == ["None"]


def test_an_argument_that_only_looks_like_an_assignment_stays_as_it_is(run):
    assert notes(run, "main/arguments") == [str(ARGUMENTS[-3:])]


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


def test_the_plugin_loads_in_a_container_with_or_without_bash(project, python):  # noqa: F811
    commands = {
        "prefix": "PYTHONPATH=src pytest",
        "env": "env PYTHONPATH=src python -m pytest",
        "export": "export PYTHONPATH=src; pytest",
        "by-path": "PYTHONPATH=src /usr/local/bin/python -m pytest",
        "activated": "export PATH=/usr/local/bin:$PATH; PYTHONPATH=src pytest",
    }
    # Each subshell is one call of pytest, so that two containers are enough.
    script = "\n".join(f"({command})" for command in commands.values())
    job = pytest_job(run=script, container={"image": python, "user": "root"})
    scenarios = {"bash": (TEST, job, FILES), "busybox": (TEST, job | {"setup": "rm /bin/bash"}, FILES)}

    run = run_scenarios(project, scenarios)

    for name in scenarios:
        assert run.outcomes[f"main/{name}"] == "passed", run.log(f"main/{name}")
        assert notes(run, f"main/{name}") == ["src"] * len(commands)


def test_the_import_guard_survives_or_its_loss_is_an_error(project):
    project.write("src/library.py", "")
    project.write("hiding/sitecustomize.py", "")
    project.write("pytest.ini", "")
    write_tests(project, "test_it.py", TEST)
    project.write("hide.sh", f"PYTHONPATH=hiding:{project / 'src'}:$PYTHONPATH pytest")
    commands = {"script": f"PYTHONPATH={project / 'src'} pytest", "hidden": "sh hide.sh"}
    configure(project, {"main": {name: pytest_job(run=run, workspace="copy") for name, run in commands.items()}})

    run = project.run(expect=1)

    assert set(run.outcomes.values()) == {"error"}
    assert "from the checkout instead of its copy" in run.job("main/script")["reason"]
    assert "without the check against imports from the checkout" in run.job("main/hidden")["reason"]
