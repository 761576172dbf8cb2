"""Beside a plugin that reuses results, each test file is collected and run by a process of its own."""

import json

import pytest

from tests.runners.support import HELPERS, configure, counts, notes, passing, pytest_job, write_tests

# It keeps the inventory of each clean unit in record.json, and reports all tests of a recorded file as passed.
STAND_IN = f"""{HELPERS}
import contextlib, json, sys
from lanes_injected.pytest_reuse_protocol import REUSE_PLUGIN, FileInventory

RECORD = pathlib.Path("record.json").absolute()

class Reuse:
    run_first = os.environ.get("FIRST", "").split()
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {{}}
    walking = staticmethod(contextlib.nullcontext)

    def files_found(self, files):
        assert not any(name.rpartition(".")[2].startswith("test_") for name in sys.modules)
        note("found " + " ".join(sorted(file.nodeid for file in files)))
        if json.loads(pathlib.Path(CONFIG).read_text())[4]:  # Lanes has started again, to collect all files.
            self.record = {{}}
        return {{file: FileInventory(*fields) for file, fields in self.record.items()}}

    def tests_span_files(self):
        note("span")

    def reuse(self, shares, stream):
        reused = [file for file in shares if file in self.record]
        for file in reused:
            for test in shares[file]:
                stream.write("finished", id=test, status="passed", reused=True)
        return reused

    def unit_started(self, basetemp):
        self.before = set(sys.modules)

    def unit_ending(self):
        return sorted(name for name in set(sys.modules) - self.before if name.startswith(("test_", "late")))

    def unit_ended(self, unit):
        results = [record["status"] for record in unit.records if record["type"] == "finished"]
        note("unit " + json.dumps([unit.files, unit.is_clean, results, unit.dependencies]))
        if unit.is_clean and "failed" not in results:
            self.record.update(unit.inventories)
            RECORD.write_text(json.dumps(self.record))

CONFIG = os.environ["LANES_PYTEST"]

def pytest_addoption(pluginmanager):
    pluginmanager.register(Reuse(), REUSE_PLUGIN)
"""
THREAD = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()\n"


class Suite:
    def __init__(self, project, *args, conftest="", **keys):
        self.project = project
        project.write("../site-packages/stand_in.py", STAND_IN)  # A plugin of the project would prevent forking.
        project.write("pytest.ini", "")
        project.write("conftest.py", conftest)
        keys["env"] = {"PYTHONPATH": str(project.root.parent / "site-packages"), **keys.get("env", {})}
        job = pytest_job(**keys) | {"run": ["python", "-m", "pytest", "-p", "stand_in", *args]}
        configure(project, {"main": {"t": job}})

    def run(self, expect, **options):
        self.command = self.project.run(expect=expect, **options)
        self.job = self.command.job("main/t")
        self.notes = notes(self.command, "main/t")
        units = [json.loads(line.removeprefix("unit ")) for line in self.notes if line.startswith("unit ")]
        self.units = {" ".join(files): tuple(rest) for files, *rest in units}
        return counts(self.job)


@pytest.mark.parametrize(
    ("workers", "conftest"), [(1, ""), (2, ""), (1, THREAD), (2, THREAD)], ids=["1", "2", "fresh-1", "fresh-2"]
)
def test_each_file_runs_alone_and_is_then_reused(project, workers, conftest):
    suite = Suite(project, "-k", "not unwanted", conftest=conftest, workers=workers)
    alone = f"""
        import atexit, sys
        atexit.register(__import__, "late")
        def test_alone(request):
            assert [name for name in sys.modules if name.startswith("test_")] == [__name__]
            assert hasattr(request.config, "workerinput") == {workers > 1}
            assert "below" in sys.modules
        def test_unwanted(): assert 0
        """
    project.write("late.py", "")
    project.write("below.py", "")
    write_tests(project, "test_a.py", alone)
    write_tests(project, "sub/test_b.py", alone + "def test_fixture(inner): pass")
    project.write("sub/conftest.py", "import below, pytest\n@pytest.fixture\ndef inner(): pass")
    write_tests(project, "test_skipped.py", "pytest.skip('no', allow_module_level=True)")
    write_tests(project, "test_without.py", passing("unwanted"))

    assert suite.run(expect=0) == {"passed": 3, "skipped": 1, "deselected": 3}
    assert suite.notes[0] == "found sub/test_b.py test_a.py test_skipped.py test_without.py"
    assert suite.units == {
        "test_a.py": (True, ["passed"], ["late", "test_a"]),
        "sub/test_b.py": (True, ["passed", "passed"], ["late", "test_b"]),
        "test_skipped.py": (True, [], []),
        "test_without.py": (True, [], ["test_without"]),
    }
    assert any("fresh processes" in note for note in suite.job["notes"]) == bool(conftest)

    write_tests(project, "test_a.py", "raise ImportError('a recorded file is not imported')")
    assert suite.run(expect=0) == {"passed": 3, "skipped": 1, "deselected": 3, "reused": 3}
    assert suite.units == {}
    write_tests(project, "test_new.py", "def test_new(): assert 0")
    assert suite.run(expect=1) == {"passed": 3, "failed": 1, "skipped": 1, "deselected": 3, "reused": 3}
    assert suite.units == {"test_new.py": (True, ["failed"], ["test_new"])}


def test_a_unit_that_goes_wrong_is_not_clean_and_the_others_run(project):
    hook = "import sys\ndef pytest_sessionfinish(session):\n    if hasattr(sys, 'leak'): session.exitstatus = 1"
    suite = Suite(project, conftest=hook)
    write_tests(project, "test_a.py", "import sys; sys.shared = 1\n" + passing("a"))
    write_tests(project, "test_crash.py", "def test_crash(): os._exit(0)\n" + passing("after"))
    write_tests(project, "test_leak.py", "import sys\ndef test_leak(): sys.leak = 1")
    write_tests(project, "test_needs_a.py", "import sys; sys.shared\n" + passing("lost"))
    write_tests(project, "test_needs_a_in_vain.py", "import sys; sys.shared")
    assert suite.run(expect=1) == {"passed": 3, "failed": 1, "errors": 1}
    assert {files: unit[:2] for files, unit in suite.units.items()} == {
        "test_a.py": (True, ["passed"]),
        "test_crash.py": (False, ["failed", "passed"]),
        "test_leak.py": (False, ["passed"]),
        "test_needs_a.py": (False, []),
        "test_needs_a_in_vain.py": (False, []),
    }


def test_a_collection_error_in_the_controller_stops_the_run(project):
    suite = Suite(project)
    write_tests(project, "test_a.py", passing("a"))
    write_tests(project, "test_broken.py", "import absent")
    project.write("sub/conftest.py", "import absent")
    write_tests(project, "sub/test_b.py", passing("b"))
    assert suite.run(expect=1) == {"errors": 2}
    assert suite.units == {}


def test_a_group_that_spans_files_has_all_files_collected_and_is_one_unit(project):
    suite = Suite(project)
    grouped = "@pytest.mark.xdist_group('g')\n"
    write_tests(project, "test_a.py", passing("a"))
    suite.run(expect=0)
    write_tests(project, "test_b.py", grouped + passing("b"))
    write_tests(project, "test_c.py", grouped + passing("c"))
    assert suite.run(expect=0) == {"passed": 3}
    assert suite.notes.count("span") == 2
    assert suite.units["test_b.py test_c.py"] == (True, ["passed", "passed"], ["test_b", "test_c"])


def test_files_that_failed_start_first_and_then_the_longest(project):
    suite = Suite(project, "test_a.py", "test_b.py", "test_c.py", env={"FIRST": "test_b.py"})
    write_tests(project, "test_a.py", passing("a"))
    write_tests(project, "test_b.py", passing("b"))
    write_tests(project, "test_c.py", passing("c1", "c2"))
    suite.run(expect=0)
    assert list(suite.units) == ["test_b.py", "test_c.py", "test_a.py"]


def test_the_number_of_xdist_becomes_that_of_the_processes(project):
    suite = Suite(project, "-p", "xdist", "-n", "2")
    for name in "ab":
        write_tests(project, f"test_{name}.py", "def test_it(worker_id): note(worker_id)")
    assert suite.run(expect=0) == {"passed": 2}
    assert {"gw0", "gw1"} <= set(suite.notes)
    assert len(suite.units) == 2


def test_an_argument_that_names_a_test_turns_isolation_off(project):
    suite = Suite(project, "test_a.py::test_a")
    write_tests(project, "test_a.py", passing("a", "b"))
    assert suite.run(expect=0) == {"passed": 1}
    assert suite.notes == ["a"]
