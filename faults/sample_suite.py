"""Writes the pytest suite of a round: three test files, and the library and data files on which their tests depend."""

from collections.abc import Mapping
from pathlib import Path

TESTS = [f"test_{number}" for number in range(6)]
FAILING_TEST = TESTS[3]  # This test fails if the suite's ending is "failed test".
BREAKS = ("function", "constant", "data file")  # An edit to any one of these can make a test fail.

# A marker is written anew each time. Appending would make its earlier content an input of the test.
_MARKERS = """
import os, time

begun = []

def mark(name, text=""):
    with open(os.path.join(os.environ["MARKS"], name), "w") as file:
        print(text, file=file)

def work(name, pause, holds):
    begun.append(name)
    mark(f"worker.{os.getpid()}", " ".join(begun))
    mark("suite.start")
    time.sleep(pause)
    assert holds()
    mark(f"{name}.passed")
"""
_CONFTEST = """
import os
from markers import mark

def pytest_sessionstart():
    mark(f"controller.{os.getpid()}")

def pytest_sessionfinish():
    mark("suite.end")
"""
_LIBRARY_PART = """
CONSTANT_{name} = {constant}

def holds_{name}():
    with open("data/{name}") as file:
        return CONSTANT_{name} and int(file.read()) and {value}
"""


def write_tests(root: Path, pause: float) -> None:
    (root / "markers.py").write_text(_MARKERS)
    (root / "conftest.py").write_text(_CONFTEST)
    for first in range(0, len(TESTS), 2):
        tests = (f"def {name}(): work({name!r}, {pause}, library.holds_{name})\n" for name in TESTS[first : first + 2])
        (root / f"test_suite_{first}.py").write_text("".join(["import library\nfrom markers import work\n", *tests]))


def write_library(root: Path, broken: Mapping[str, str], revision: int = 1) -> None:
    """Write what the tests depend on. `broken` maps each test that must fail to one of `BREAKS`.

    Another `revision` is a harmless edit to the function of `FAILING_TEST`. No edit changes a file's size.
    """
    (root / "data").mkdir(exist_ok=True)
    parts = []
    for name in TESTS:
        value, constant, data = (int(broken.get(name) != each) for each in BREAKS)
        parts.append(
            _LIBRARY_PART.format(name=name, constant=constant, value=value * (name != FAILING_TEST or revision))
        )
        _update(root / "data" / name, str(data))
    _update(root / "library.py", "".join(parts))


def _update(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
