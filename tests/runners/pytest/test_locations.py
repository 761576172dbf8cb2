"""Where a test failed, and where it hung."""

import re

import pytest

from tests.runners.support import configure, counts, job_cases, pytest_job

TESTS = """
import json, unittest
import pytest
import library
from base import Inherited

def helper():
    assert 1 == 2  # helper
def hidden_helper():
    __tracebackhide__ = True
    pytest.fail("hidden")
@pytest.fixture
def two_teardowns(request):
    request.addfinalizer(lambda: 1 / 0)  # teardowns
    request.addfinalizer(lambda: 1 / 0)  # teardowns

def test_plain():
    value = 1
    assert value == 2  # plain
def test_helper():
    helper()
def test_hidden():
    hidden_helper()  # hidden
def test_project():
    library.divide()  # project
def test_installed():
    json.loads("{")  # installed
def test_fixture(database):
    pass
def test_teardowns(two_teardowns):
    pass
def test_unknown(no_such_fixture):  # unknown
    pass
class TestUnit(unittest.TestCase):
    def test_unit(self):
        value = 1
        self.assertEqual(value, 2)  # unit
    def test_subtest(self):
        with self.subTest():
            self.fail()  # subtest
class TestChild(Inherited):
    pass
"""
FILES = {
    "test_it.py": TESTS,
    "base.py": "class Inherited:\n    def test_inherited(self):\n        raise OSError  # inherited\n",
    "library.py": 'def divide():\n    """\n    >>> 1\n    1\n    >>> 2  # divide\n    3\n    """\n    1 / 0\n',
    "conftest.py": """
        import sys, pytest
        sys.path.append("env/lib/python3.9/site-packages")
        import driver
        @pytest.fixture
        def database():
            driver.connect()  # fixture
    """,
    "env/lib/python3.9/site-packages/driver.py": "def connect(): raise ConnectionError",
    "broken/test_import.py": "import os\nimport no_such_module  # import\n",
    "broken/test_syntax.py": "import os\n\ndef test(:  # syntax\n",
    "broken/test_raises.py": "import library\nlibrary.divide()  # raises\n",
    "pytest.ini": "[pytest]\npythonpath = .",
}
ARGUMENTS = ("--doctest-modules", "--continue-on-collection-errors", "test_it.py", "library.py", "broken")
HANGS = """
import multiprocessing, threading, time
import pytest
from bibliothèque import wait

def test_passes(): pass
def test_waits():
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    multiprocessing.get_context("fork").Process(target=time.sleep, args=[600]).start()
    wait()
@pytest.fixture
def server():
    time.sleep(600)
def test_served(server): pass
"""


@pytest.fixture(scope="module")
def run(module_project):
    for name, text in FILES.items():
        module_project.write(name, text)
    options = {"long": [], "none": ["--tb=no"], "xdist": ["-pxdist.plugin", "-n1"]}
    configure(module_project, {"main": {name: pytest_job(*ARGUMENTS, *more) for name, more in options.items()}})
    return module_project.run(expect=1, env={"GITHUB_ACTIONS": "true"})


@pytest.mark.parametrize("job", ["long", "none", "xdist"])
def test_a_failed_case_has_the_failing_line(run, module_project, job):
    cases = job_cases(run, f"main/{job}")
    assert len(cases) == 15
    for case in cases:
        line = (module_project / case.file).read_text().splitlines()[case.line - 1]
        assert line.endswith("# " + case.id.removesuffix(".py").replace(".", "_").rpartition("_")[2]), case.id


def test_an_unknown_fixture_is_named_in_the_message(run):
    [case] = [case for case in job_cases(run, "main/long") if case.name == "test_unknown"]
    assert case.message == "in setup: fixture 'no_such_fixture' not found"


def test_the_annotations_are_on_the_failing_lines(run, module_project):
    places = re.findall(r"^::error file=(.+?),line=(\d+),", run.stdout, re.MULTILINE)
    assert places
    for file, line in places:
        assert "  # " in (module_project / file).read_text().splitlines()[int(line) - 1]


def test_a_hung_test_has_its_stack_and_is_not_missing(project):
    project.write("test_it.py", HANGS)
    project.write("bibliothèque.py", "import threading\ndef wait():\n    threading.Event().wait()\n")
    xdist = pytest_job("-pxdist.plugin", "-n2", "-k", "waits or served", timeout="15s")
    configure(project, {"main": {"one": pytest_job(timeout="15s"), "xdist": xdist}})
    run = project.run("-j", "2", expect=3)

    job = run.job("main/one")
    [hung] = job["hung_tests"]
    assert (hung["id"], hung["file"], hung["line"]) == ("test_it.py::test_waits", "bibliothèque.py", 3)
    assert hung["stack"][:2] == ["test_it.py:9 in test_waits", "bibliothèque.py:3 in wait"]
    assert "threading.py" in hung["stack"][-1]
    assert "in test_waits" in (run.job_folder("main/one") / hung["dump"]).read_text()
    assert (counts(job), job["audit"]["missing"]) == ({"passed": 1}, ["test_it.py::test_served"])

    job = run.job("main/xdist")
    places = [(hung["id"], hung["file"], hung["line"]) for hung in job["hung_tests"]]
    assert places == [("test_it.py::test_served", "test_it.py", 12), ("test_it.py::test_waits", "bibliothèque.py", 3)]
    assert "did not run" not in job["reason"]


def test_a_failed_test_may_have_replaced_the_functions_of_os_path(project):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef broken(): 1 / 0\n")
    project.write(
        "test_it.py",
        """
        from unittest import mock
        import pytest
        @pytest.fixture(autouse=True, params=["join", "normpath", "relpath", "abspath"])
        def mocked(request):
            with mock.patch("os.path." + request.param):
                yield
        def test_own(): assert 0
        def test_other(broken): pass
        """.lstrip("\n"),
    )
    configure(project, {"main": {"unit": pytest_job()}})
    places = [(case.file, case.line) for case in job_cases(project.run(expect=1), "main/unit")]
    assert sorted(places) == [("conftest.py", 3)] * 4 + [("test_it.py", 7)] * 4
