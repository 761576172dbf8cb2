"""A job in which too few tests executed is not a pass."""

import pytest

from tests.runners.support import QUICK, configure, pytest_job, run_scenarios, write_tests
from tests.support import Project

SKIPS = "@pytest.mark.parametrize('n', range(4))\ndef test_skips(n): pytest.skip()\n"
ONE_PASSES = SKIPS + "def test_passes(): pass\n"
EXIT_5_IS_0 = {"conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 0"}
PLAIN = {"run": "pytest -q --junitxml=$LANES_JUNIT"}
XFAIL = "@pytest.mark.xfail\ndef test_known(): assert False\n"

ERRORS = {
    "all-skipped": (SKIPS, pytest_job()),
    "all-skipped-on-workers": (SKIPS, pytest_job(workers=2)),
    "all-skipped-in-commands": (SKIPS, pytest_job(workers=2, worker_mode="command")),
    "all-skipped-plain": (SKIPS, PLAIN),
    "module-skipped": ("pytest.importorskip('no_such_driver')", pytest_job()),
    "none-collected": ("", pytest_job()),
    "exit-5-hidden": ("", pytest_job(), EXIT_5_IS_0),
    "all-deselected": (ONE_PASSES, pytest_job("-k", "nothing"), EXIT_5_IS_0),
    "too-few": (ONE_PASSES, pytest_job(min_tests=2)),
    "no-junit": ("", {"run": "true", "min_tests": 1}),
    "xfail-not-run": (XFAIL.replace("xfail", "xfail(run=False)"), pytest_job()),
}
PASSES = {
    "one-passes-on-workers": (ONE_PASSES, pytest_job(workers=3)),
    "one-passes-in-commands": (ONE_PASSES, pytest_job(workers=3, worker_mode="command")),
    "xfail": (XFAIL, pytest_job()),
    "xfail-plain": (XFAIL, PLAIN),
    "skips-allowed": (SKIPS, pytest_job(min_tests=0)),
    "empty-allowed": ("", pytest_job(min_tests=0)),
    "empty-junit-allowed": ("", {"run": "echo '<testsuite/>' > $LANES_JUNIT", "min_tests": 0}),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    failing = {"empty-then-fails": ("", pytest_job(run="pytest -q; exit 5", min_tests=0))}
    yield run_scenarios(project, ERRORS | PASSES | failing, expect=1)
    project.close()


@pytest.mark.parametrize("name", ERRORS)
def test_too_few_executed_tests_are_an_error(run, name):
    assert run.outcomes[f"main/{name}"] == "error"
    assert "min_tests" in run.job(f"main/{name}")["reason"]


@pytest.mark.parametrize("name", PASSES)
def test_enough_executed_tests_pass(run, name):
    assert run.outcomes[f"main/{name}"] == "passed"


def test_allowing_an_empty_suite_excuses_no_other_failure(run):
    assert run.outcomes["main/empty-then-fails"] == "failed"


@pytest.mark.parametrize(("min_tests", "code"), [(1, 0), (2, 1)])
def test_shards_are_counted_together_by_the_merge(project, min_tests, code):
    write_tests(project, "test_it.py", ONE_PASSES + "def test_slow(): pass")
    configure(project, {"main": {"unit": pytest_job("-k", "not slow", min_tests=min_tests)}})
    for shard in (1, 2):
        project.run(f"--shard={shard}/2", "--out", f"shards/{shard}", expect=0)
    merged = project.lanes("merge", "shards", "--out", "merged", expect=code)
    assert merged.outcomes == {"main/unit": "error" if code else "passed"}
    assert (merged.result["tests"]["passed"], merged.result["tests"]["deselected"]) == (1, 1)


def test_a_narrowed_run_is_exempt_but_running_the_whole_job_again_is_not(project):
    write_tests(project, "test_it.py", ONE_PASSES)
    configure(project, {"main": {"unit": pytest_job(min_tests=2)}})
    project.run("--filter", "*skips*", expect=0)
    project.run("--", "-k", "passes", expect=0)
    project.run(expect=1)
    assert project.run("--failed", expect=1).outcomes == {"main/unit": "error"}


def test_arguments_exempt_only_the_job_that_gets_them(project):
    write_tests(project, "test_it.py", SKIPS)
    configure(project, {"main": {"unit": pytest_job(cache=True), "ship": {"run": "echo", "needs": "unit"}}})
    project.commit()
    assert project.run("main/ship", "--", "now", expect=1).outcomes["main/unit"] == "error"


def test_collect_only_passes_only_where_it_was_asked_for_after_the_dashes(project):
    write_tests(project, "test_it.py", ONE_PASSES)
    configure(project, {"main": {"unit": pytest_job(workers=2), "plain": PLAIN}})
    for job in ("main/unit", "main/plain"):
        run = project.run(job, "--", "--collect-only", expect=0)
        assert "test_it.py::test_passes" in run.log(job)
        assert run.result["scope"]["narrowed"] == ["-- --collect-only"]
    project.run("main/unit", "--", "--collect-only", "missing.py", expect=1)
    inherited = project.run("main/unit", env={"PYTEST_ADDOPTS": "--setup-plan"}, expect=1)
    assert "pytest only listed its tests" in inherited.job("main/unit")["reason"]


def test_a_listing_is_shown_although_the_run_has_several_jobs(project):
    write_tests(project, "test_it.py", ONE_PASSES)
    project.jobs(
        """
        build: {run: echo BUILDING}
        unit: {run: [pytest], suite: pytest, needs: [build], matrix: {v: [1, 2]}}
        """
    )
    shown = project.lanes("run", "main/unit", "--", "--collect-only", "-q", expect=0).stdout
    assert shown.count("test_it.py::test_passes") == 2
    assert "BUILDING" not in shown


def test_a_merge_of_plain_files_has_the_same_rule(project):
    project.write("skips.xml", "<testsuite><testcase name='a'><skipped/></testcase></testsuite>")
    project.write("passes.xml", "<testsuite><testcase name='b'/></testsuite>")
    for arguments, code in {
        "skips.xml": 1,
        "skips.xml --min-tests 0": 0,
        "skips.xml passes.xml": 0,
        "skips.xml passes.xml --min-tests 2": 1,
        "passes.xml --min-tests -1": 2,
    }.items():
        project.lanes("merge", *arguments.split(), "--out", "merged", expect=code)


@pytest.mark.parametrize(
    ("keys", "other", "ci", "code"),
    [
        ("", "", "true", 1),
        ("", "other: {run: pytest, suite: pytest, opt_in: true}", "true", 1),
        ("", "", None, 0),
        (", min_tests: 0", "", "true", 0),
        (", opt_in: true", "", "true", 0),
        ("", "other: {run: pytest, suite: pytest}", "true", 0),
    ],
)
def test_on_ci_some_suite_has_to_run(project, keys, other, ci, code):
    project.write("test_it.py", "def test_it(): pass")
    project.write("noxfile.py", "import nox\n@nox.session(python=False)\ndef tests(session): session.skip('no db')")
    project.jobs(f"lint: {{run: 'true'}}\ntests: {{nox: tests, suite: pytest{keys}}}\n{other}")
    run = project.run(env=QUICK | {"CI": ci}, expect=code)
    assert ("every job with a suite skipped itself (main/tests)" in run.output) == bool(code)
