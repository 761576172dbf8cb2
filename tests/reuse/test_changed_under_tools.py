"""`--changed` for a project that Nox, tox or uv installs. These tests get pytest and flit from the package index."""

import pytest

from tests.cache.support import INTERRUPTED_AND_WRITING
from tests.injected.every_python import every_python, find_python
from tests.reuse.support import OBSERVERS, both_observers, changed, edit, make_suite, reasons, record
from tests.support import tool

FILES = {
    "pyproject.toml": """
        [build-system]
        requires = ["flit_core"]
        build-backend = "flit_core.buildapi"
        [project]
        name = "shop"
        version = "1"
        description = ""
        requires-python = ">=3.9"
        [dependency-groups]
        dev = ["pytest"]
    """,
    ".gitignore": ".lanes\n.nox\n.tox\n.venv\n__pycache__\n",
    "src/shop/__init__.py": "def price():\n    return 1\n\n\ndef tax():\n    return 2\n",
    "src/shop/rates.txt": "3",
    "tests/test_price.py": "import shop\ndef test_price(): assert shop.price() == 1\n",
    "tests/test_tax.py": "import shop\ndef test_tax(): assert shop.tax() == 2\n",
    "tests/test_rates.py": """
        import pathlib, shop
        def test_rates(): assert pathlib.Path(shop.__file__).with_name("rates.txt").stat().st_size == 1
    """,
}
NOXFILE = """
    import nox
    @nox.session(python={python!r}, venv_backend='uv')
    def tests(session):
        session.install(".", {pytest!r})
        session.run("pytest")
"""


def check_that_edits_are_followed(project, job):
    for name, content in FILES.items():
        project.write(name, content)
    project.jobs(f"unit:\n  suite: pytest\n  {job}\n")
    record(project)
    edit(project, "src/shop/__init__.py", "return 1", "return 4")
    [(file, reason)] = reasons(changed(project, expect=1)).items()
    assert (file, reason.partition(" in ")[0]) == ("test_price.py", "function price")
    edit(project, "src/shop/__init__.py", "return 4", "return 1")
    edit(project, "src/shop/rates.txt", "3", "33")
    assert sorted(reasons(changed(project, expect=1))) == ["test_price.py", "test_rates.py"]


@every_python
@both_observers
def test_a_nox_session_on_each_python(project, minor, observer):
    requirement = "pytest==7.0.0" if minor == 9 else "pytest"
    project.write("noxfile.py", NOXFILE.format(python=find_python(minor), pytest=requirement))
    check_that_edits_are_followed(project, f"nox: tests\n  {OBSERVERS[observer]}")


def test_a_tox_environment(project):
    tool("tox")
    project.write("tox.ini", "[testenv:unit]\npackage = wheel\ndeps = pytest\ncommands = pytest\n")
    check_that_edits_are_followed(project, "tox: unit")


@pytest.mark.parametrize("option", ["--exact", "--no-editable --reinstall-package shop"])
def test_uv_run(project, option):
    check_that_edits_are_followed(project, f"run: {tool('uv')} run {option} pytest")


def test_an_environment_at_a_new_path_and_pytest_benchmark_do_not_prevent_reuse(project):
    """`uv run --with` makes an environment for each run, and pytest-benchmark asks git about every file."""
    for name, content in FILES.items():
        project.write(name, content)
    project.jobs(f"unit:\n  suite: pytest\n  run: {tool('uv')} run --with pytest-benchmark pytest $FLAGS\n")
    project.write("tests/test_speed.py", "def test_speed(benchmark): benchmark.pedantic(int)\n")
    project.write("README.md", "one")
    project.commit()
    changed(project)  # Once it has made `.venv`, uv links to the interpreter by another name.
    record(project)
    project.write("README.md", "two")
    project.commit()
    run = changed(project)
    assert (reasons(run).keys() - {"test_speed.py"}, run.job("main/unit")["notes"]) == (set(), [])

    changed(project, env={"FLAGS": "--benchmark-autosave"})
    [saved] = (project / ".benchmarks").rglob("*.json")
    assert project.git("rev-parse", "HEAD").strip() in saved.name


def test_a_failure_that_observing_has_caused_is_run_again_unobserved_and_remembered(project):
    test = """
        import os, signal
        def test_it():
            signal.signal(signal.SIGALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.0001)
            try:
                for _ in range(100_000):
                    os.stat(".")  # Python does not repeat this call if a signal interrupts it.
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
    """
    make_suite(project, {"tests/test_it.py": test})
    run = changed(project)
    assert (run.job("main/unit")["outcome"], run.job("main/unit")["attempts"]) == ("passed", 1)
    assert "pytest now runs unobserved" in run.log("main/unit")
    run = changed(project)
    assert reasons(run) == {}
    assert "because a signal interrupted a system call" in run.job("main/unit")["notes"][0]


@pytest.mark.parametrize("search", ['os.path.exists("golden.txt")', '"golden.txt" in os.listdir()'])
def test_a_test_that_has_failed_and_written_its_input_does_not_run_again(project, search):
    make_suite(project, {"tests/test_it.py": INTERRUPTED_AND_WRITING.replace('os.path.exists("golden.txt")', search)})
    assert "because it had changed golden.txt" in "".join(changed(project, expect=1).job("main/unit")["notes"])
