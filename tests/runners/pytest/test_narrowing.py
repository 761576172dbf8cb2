"""What pytest leaves out by itself, and whether that selection comes from the committed files."""

import pytest

from tests.runners.support import configure, counts, in_both_modes, passing, pytest_job, run_scenarios, write_tests

THREE = passing("a", "b", "c")
DROPS_LAST = """
def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true")
def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        items.pop()
"""
EXPECTED_FAILURES = """
import unittest

@pytest.mark.xfail
def test_marked(): assert 0
@pytest.mark.xfail(run=False)
def test_never_run(): assert 0
def test_skips(): pytest.skip()
class Unit(unittest.TestCase):
    @unittest.expectedFailure
    def test_unit(self): assert 0
"""
FLAKY = "def test_flaky(): assert not first_time('flaky')\n"
SKIPPED_MODULE = "pytest.importorskip('no_such_module')"


def test_counts_and_the_sources_of_a_selection(project):
    scenarios = {
        "inherits": (THREE + FLAKY, pytest_job(workers=2, retries=1)),
        "commands": (THREE + FLAKY, pytest_job(workers=2, worker_mode="command", retries=1)),
        "xdist": (THREE, pytest_job("-pxdist.plugin", "-n2")),
        "own-env": (THREE, pytest_job(env={"PYTEST_ADDOPTS": "-k test_a"})),
        "own-script": (THREE, pytest_job(run="PYTEST_ADDOPTS='-k test_a' pytest")),
        "adds": (THREE, pytest_job(run='PYTEST_ADDOPTS="$PYTEST_ADDOPTS --deselect=test_it.py::test_a" pytest')),
        "overrides": (THREE, pytest_job("-k", "test_a")),
        "expected": (EXPECTED_FAILURES, pytest_job("-k", "")),
    }
    run = run_scenarios(project, scenarios, env={"PYTEST_ADDOPTS": "--color no -qk 'not test_c'"}, expect=0)
    inherited = ["$PYTEST_ADDOPTS (-k not test_c)"]
    jobs = {name: run.job(f"main/{name}") for name in scenarios}
    assert {name: (counts(job), job["narrowed"]) for name, job in jobs.items()} == {
        "inherits": ({"passed": 3, "flaky": 1, "deselected": 1}, inherited),
        "commands": ({"passed": 3, "flaky": 1, "deselected": 1}, inherited),
        "xdist": ({"passed": 2, "deselected": 1}, inherited),
        "own-env": ({"passed": 1, "deselected": 2}, []),
        "own-script": ({"passed": 1, "deselected": 2}, []),
        "adds": ({"passed": 1, "deselected": 2}, inherited),
        "overrides": ({"passed": 1, "deselected": 2}, []),
        "expected": ({"skipped": 4, "expected_failures": 2}, []),
    }


@pytest.mark.parametrize(
    ("addopts", "expected"),
    [
        ("-q --color=yes --tb short -o xfail_strict=true -p no:warnings", None),
        (
            "-v test_it.py --ignore other -o python_functions=test_a",
            "--ignore other test_it.py -o python_functions=test_a",
        ),
        ("--quick --lf", "--lf --quick"),
    ],
)
def test_only_options_that_select_tests_narrow_the_run(project, addopts, expected):
    run = run_scenarios(
        project, {"unit": (THREE, pytest_job(), {"conftest.py": DROPS_LAST})}, env={"PYTEST_ADDOPTS": addopts}, expect=0
    )
    assert run.job("main/unit")["narrowed"] == ([f"$PYTEST_ADDOPTS ({expected})"] if expected else [])


def test_pytests_cache_narrows_the_run_once_it_holds_a_failure(project):
    source = passing("a") + "def test_b(): assert os.path.exists('../fixed')\n"
    scenarios = {
        "lf": (source, pytest_job("--lf")),
        "sw": (source, pytest_job(), {"pytest.ini": "[pytest]\naddopts = --sw"}),
    }
    first = run_scenarios(project, scenarios, expect=1)
    assert [job["narrowed"] for job in first.result["jobs"]] == [[], []]
    project.write("fixed", "")
    second = project.run(expect=0)
    assert [job["narrowed"] for job in second.result["jobs"]] == [["pytest's --lf cache"], ["pytest's --sw cache"]]


def test_a_secret_in_the_selection_is_masked(project):
    write_tests(project, "test_it.py", THREE)
    configure(project, {"main": {"unit": pytest_job(secrets=["TOKEN"])}})
    run = project.run(env={"TOKEN": "hunter2hunter2", "PYTEST_ADDOPTS": "-k 'not hunter2hunter2'"}, expect=0)
    assert run.job("main/unit")["narrowed"] == ["$PYTEST_ADDOPTS (-k not ***)"]


@in_both_modes
def test_a_suite_without_tests_goes_on_only_where_min_tests_allows_it(project, mode):
    script = "pytest; touch went-on"
    scenarios = {
        "allowed": ("", pytest_job(run=script, min_tests=0, workers=2, worker_mode=mode)),
        "empty": ("", pytest_job(run=script, workers=2, worker_mode=mode)),
        "skipped": (SKIPPED_MODULE, pytest_job(run=script, workers=2, worker_mode=mode)),
    }
    run = run_scenarios(project, scenarios, expect=1)
    assert run.outcomes == {"main/allowed": "passed", "main/empty": "error", "main/skipped": "error"}
    assert [path.parent.name for path in project.root.glob("*/went-on")] == ["allowed"]
