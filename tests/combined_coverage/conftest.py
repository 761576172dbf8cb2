import pytest

# Twelve statements, of which each test adds two to the four that the import executes.
LIBRARY = "".join(f"def {name}():\n    x = 1\n    return x\n" for name in "abcd")
TESTS = """
import os, pytest, lib

@pytest.mark.parametrize("name", os.environ.get("PARTS", "abcd"))
def test_it(name):
    if os.path.exists(marker := f"fail-{name}{os.environ.get('MARK', '')}"):
        os.remove(marker)
        assert False
    if os.environ.get("CRASH") == name:
        os._exit(0)
    getattr(lib, name)()
"""


@pytest.fixture
def measured(project, monkeypatch):
    """A project in which only all four tests together cover `lib.py`."""
    monkeypatch.setattr(project, "start", _with_few_plugins(project.start))
    project.write("lib.py", LIBRARY)
    project.write("test_it.py", TESTS)
    project.write("use.py", "import sys, lib\nfor name in sys.argv[1]:\n    getattr(lib, name)()\n")
    project.write("pytest.ini", "[pytest]\naddopts = -p pytest_cov.plugin -p no:cacheprovider\n")
    project.write(".coveragerc", "[run]\ninclude = */lib.py\n")
    return project


def _with_few_plugins(start):
    def start_quickly(*args, env=None, **options):
        return start(*args, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **(env or {})}, **options)

    return start_quickly
