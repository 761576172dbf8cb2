"""A pytest suite over machines, from the shards to the merge."""

import json
import signal

from tests.runners.support import configure, counts, notes, passing, pytest_job, write_tests
from tests.support import wait_until

LIBRARY = "def even(): return 0\ndef odd():\n    return 1\n"
TESTS = """
import library

@pytest.mark.parametrize("number", range(10))
def test_number(number):
    note(number)
    (library.odd if number % 2 else library.even)()
"""


def test_shards_in_random_order_merge_to_the_whole_and_an_after_job_sees_all_coverage(project, tmp_path):
    project.write("library.py", LIBRARY)
    project.write("pytest.ini", "")
    project.write(".gitignore", ".coverage*\n__pycache__")
    write_tests(project, "test_numbers.py", TESTS)
    project.write("test_skipped.py", "import pytest\npytest.importorskip('no_such_module')")
    unit = pytest_job("-ppytest_randomly", "-ppytest_cov.plugin", "--cov", artifacts=".coverage*")
    # The first report fails if the plugin was measured, because its files are gone by then.
    threshold = 'coverage combine "$LANES_NEEDS"/unit; coverage report; coverage report --fail-under=100 library.py'
    configure(project, {"main": {"unit": unit, "coverage": {"run": threshold, "after": "unit"}}})
    project.commit()
    shards = [
        project.run("--shard", f"{index}/2", "--out", tmp_path / "shards" / str(index), expect=0) for index in (1, 2)
    ]
    assert sorted(number for shard in shards for number in notes(shard, "main/unit")) == list("0123456789")

    part = project.lanes("merge", shards[0].folder, "--out", tmp_path / "part", expect=1)
    assert len(part.result["audit"]["missing"]) == shards[1].result["tests"]["total"]

    whole = project.lanes(
        "merge", tmp_path / "shards", "--out", tmp_path / "whole", "--finish", "--save-timings", expect=0
    )
    assert (counts(whole.result), whole.outcomes["main/coverage"]) == ({"passed": 10, "skipped": 1}, "passed")
    assert len(json.loads((project / "lanes-timings.json").read_text())["tests"]["pytest"]) == 11


def test_results_are_reported_while_the_suite_runs_and_kept_when_it_is_stopped(project):
    write_tests(
        project, "test_it.py", f"import time\n{passing('a')}def test_b(): assert 0\ndef test_c(): time.sleep(600)"
    )
    configure(project, {"main": {"unit": pytest_job()}})
    run = project.start("run", "--ci", "teamcity")
    wait_until(lambda: "##teamcity[testFailed" in run.stdout)
    run.signal(signal.SIGTERM)
    job = run.wait(expect=143).job("main/unit")
    assert (job["outcome"], counts(job)) == ("cancelled", {"passed": 1, "failed": 1})
    assert sum("testStarted" in line and "test_a" in line for line in run.stdout.splitlines()) == 1
