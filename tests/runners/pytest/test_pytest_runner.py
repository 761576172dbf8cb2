"""Workers, retries and other plugins."""

import pytest

from tests.runners.support import (
    MEET,
    configure,
    counts,
    for_both_modes,
    in_both_modes,
    job_cases,
    notes,
    passing,
    pytest_job,
    run_scenarios,
    write_tests,
)

MANY = "@pytest.mark.parametrize('n', range(24))\ndef test_n(n): note(n)\n"
ALL_OF_MANY = sorted(map(str, range(24)))
SKIPPED_MODULE = {"test_skipped.py": "import pytest\npytest.importorskip('no_such_module')"}
ODD_IDS = ["a b", "[x], y", "line\nbreak", "é漢😀", "a::b", "<&>\"'"]
FLAKY = "def test_b():\n    note('b')\n    assert not first_time('b'), 'unlucky'\n"
NOTES_WORKER = (
    MEET + "@pytest.mark.parametrize('n', range(8))\ndef test_n(n): meet(2); note(os.environ['LANES_WORKER'])"
)
SHARED_FIXTURE = """
@pytest.fixture(scope="module")
def shared():
    yield
    {}
def test_a(shared): note("a")
def test_z(): note("z")
"""
HOOKS = {
    "assigns": "def pytest_sessionfinish(session):\n    if ran_a(session): session.exitstatus = 1",
    "exits": "def pytest_sessionfinish(session):\n    if ran_a(session): pytest.exit('leak', 1)",
    "counts": "@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtestloop(session):\n"
    "    yield\n    session.testsfailed += ran_a(session)",
    "looks": "def pytest_sessionfinish(session):\n    assert session.exitstatus in (0, 1)",
}
RAN_A = "import pytest\ndef ran_a(session): return any(item.name == 'test_a' for item in session.items)\n"
IMPORTS = "import library\ndef test_a(): assert 'plugin' not in os.environ['PYTHONPATH']"
STATUSES = """
import unittest

@pytest.fixture
def bad_setup(): raise OSError("no database")
@pytest.fixture
def bad_teardown():
    yield
    raise OSError("still open")

class TestGroup:
    @pytest.mark.parametrize("text", ["a::b"])
    def test_passes(self, text): pass
def test_fails():
    print("some output")
    assert 1 == 2
def test_setup(bad_setup): pass
def test_teardown(bad_teardown): pass
def test_both(bad_teardown): assert 0
def test_skips(): pytest.skip("not today")
@pytest.mark.xfail(reason="known")
def test_xfails(): assert 0
class Unit(unittest.TestCase):
    def test_subtests(self):
        for number in range(3):
            with self.subTest(number=number):
                self.assertNotEqual(number, 1)
def test_skipped_subtest(subtests):
    with subtests.test():
        pytest.skip()
"""
SCENARIOS = {
    "statuses": (STATUSES, pytest_job()),
    "random": (MANY, pytest_job("-ppytest_randomly", workers=3), SKIPPED_MODULE),
    "xdist": (MANY, pytest_job("-pxdist.plugin", "-n2", workers=2), SKIPPED_MODULE),
    "xdist-crash": (
        f"{passing('a')}def test_b(): os._exit(0)\n{passing('c')}",
        pytest_job("-pxdist.plugin", "-n1"),
    ),
    "empty-part": (passing("a"), pytest_job("-pxdist.plugin", "-n1", workers=2)),
    "set": (
        "@pytest.mark.parametrize('v', {(c,) for c in 'abcdefgh'})\ndef test_v(v): note(v[0])",
        pytest_job(workers=2),
    ),
    "set-in-fresh-workers": (
        MEET + "os.environ.get('LANES_WORKER')\n"
        "@pytest.mark.parametrize('v', {(c,) for c in 'abcdefgh'})\ndef test_v(v): meet(2); note(v[0])",
        pytest_job(run="PYTHONHASHSEED=random pytest", workers=2, worker_mode="pytest"),
    ),
    "ids": (
        f"@pytest.mark.parametrize('v', {ODD_IDS!r})\ndef test_v(v): assert not first_time(v)",
        pytest_job(workers=2, retries=1),
        {"pytest.ini": "[pytest]\ndisable_test_id_escaping_and_forfeit_all_rights_to_community_support = true"},
    ),
    "retry": (passing("a") + FLAKY + passing("c"), pytest_job("-x", retries=2)),
    "retry-xdist": (passing("a") + FLAKY + passing("c"), pytest_job("-x", "-pxdist.plugin", "-n1", retries=1)),
    "retry-crash": (
        f"{passing('a')}def test_b(): first_time('b') and os.abort()\n{passing('c')}",
        pytest_job(retries=1),
    ),
    "retry-dependent": (
        passing("a") + FLAKY + "def test_c(request): request.session.testsfailed and pytest.skip()",
        pytest_job(retries=1),
    ),
    "shared-fails": (SHARED_FIXTURE.format("assert 0"), pytest_job(retries=1)),
    "shared-fails-xdist": (SHARED_FIXTURE.format("assert 0"), pytest_job("-pxdist.plugin", "-n1", retries=1)),
    "shared-crashes": (SHARED_FIXTURE.format("os.abort()"), pytest_job(retries=1)),
    "shared-params": (
        """
        @pytest.fixture(scope="module", params="az")
        def shared(request):
            yield request.param
            assert request.param == "z"
        def test_it(shared): pass
        """,
        pytest_job(retries=1),
    ),
    "shared-sound": (SHARED_FIXTURE.format("pass") + FLAKY, pytest_job("-x", retries=1)),
    "shared-flaky": (SHARED_FIXTURE.format("assert not first_time('shared')"), pytest_job(retries=1)),
    **{
        f"hook-{name}": (passing("a") + FLAKY, pytest_job(retries=1), {"conftest.py": RAN_A + hook})
        for name, hook in HOOKS.items()
    },
    "retry-skips": ("def test_a():\n    assert not first_time('a')\n    pytest.skip()", pytest_job(retries=1)),
    "retry-check": (passing("a"), pytest_job(retries=1, check='test "$LANES_ATTEMPT" = 2')),
    "retry-calls": (passing("a") + FLAKY, pytest_job(run="pytest -k 'test_a or test_b'; pytest -k test_a", retries=1)),
    "reruns": (passing("a") + FLAKY, pytest_job("-ppytest_rerunfailures", "--reruns=2")),
    "nested": (
        """
        import subprocess, sys
        def test_outer():
            assert not [value for value in os.environ.values() if "lanes_injected" in value]
            assert subprocess.run([sys.executable, "-m", "pytest", "inner.py"]).returncode == 1
            assert pytest.main(["inner.py"]) == 1
        """,
        pytest_job(),
        {"inner.py": "def test_inner(): assert 0"},
    ),
    "in-process": (
        passing("a", "b"),
        pytest_job(run=["python", "-c", "import pytest; pytest.main(['-k', 'test_a']); pytest.main(['-k', 'test_b'])"]),
    ),
    "one-file": (
        NOTES_WORKER,
        pytest_job(
            *("-ppytest_cov.plugin", "--cov=.", "--junitxml=report.xml"),
            workers=2,
            worker_mode="pytest",
            junit="one-file/report*.xml",
            artifacts=["one-file/.coverage*", "one-file/*.xml"],
        ),
    ),
    "files": (
        NOTES_WORKER,
        pytest_job(
            *("-ppytest_cov.plugin", "--cov=.", "--junitxml=report.xml"),
            workers=2,
            worker_mode="command",
            junit="files/report*.xml",
            artifacts=["files/.coverage*", "files/*.xml"],
        ),
        dict.fromkeys([".coverage.main-files-s1w3a1", ".coverage.main-files-s2w1a2.host.7", ".coverage.other"], ""),
    ),
    "coverage-run": (passing("a"), pytest_job(run="coverage run --branch -m pytest; coverage report")),
    "other-junit": (
        passing("a"),
        pytest_job(run='pytest; cp other.xml "$LANES_JUNIT"'),
        {"other.xml": "<testsuite><testcase name='js'><failure/></testcase></testsuite>"},
    ),
    "other-junit-retry": (
        passing("a") + FLAKY,
        pytest_job(
            run='cp "$LANES_WORKER.in" "$LANES_WORKER.xml"; pytest',
            workers=2,
            worker_mode="command",
            retries=1,
            junit="other-junit-retry/*.xml",
        ),
        {
            "1.in": "<testsuite><testcase name='one'><failure/></testcase></testsuite>",
            "2.in": "<testsuite><testcase name='two'/></testsuite>",
        },
    ),
    "path-in-script": (IMPORTS, pytest_job(run="pytest --markers; PYTHONPATH=src pytest"), {"src/library.py": ""}),
    "path-in-argv": (IMPORTS, pytest_job(run=["env", "PYTHONPATH=src", "pytest"]), {"src/library.py": ""}),
    "mocks": (
        """
        def test_a(monkeypatch):
            for name in ("json.dumps", "os.write", "builtins.open"):
                monkeypatch.setattr(name, None)
        def test_b(): raise ValueError("\\udcff\\x00")
        """,
        pytest_job(),
    ),
    "cells": (passing("a"), pytest_job(matrix={"db": ["x", "y"]})),
}


@pytest.fixture(scope="module")
def run(module_project):
    return run_scenarios(module_project, for_both_modes(SCENARIOS))


def summary(run, name):
    job = run.job(f"main/{name}")
    return job["outcome"], counts(job)


def test_each_test_is_one_case_whatever_its_phases_and_subtests(run):
    cases = {case.name: case for case in job_cases(run, "main/statuses")}
    assert {name: case.status for name, case in cases.items()} == {
        "test_passes[a::b]": "passed",
        "test_fails": "failed",
        "test_setup": "error",
        "test_teardown": "error",
        "test_both": "failed",
        "test_skips": "skipped",
        "test_xfails": "skipped",
        "test_subtests": "failed",
        "test_skipped_subtest": "passed",
    }
    assert cases["test_passes[a::b]"].classname == "test_it.TestGroup"
    assert (cases["test_fails"].message, cases["test_fails"].file) == ("assert 1 == 2", "test_it.py")
    assert "some output" in cases["test_fails"].output
    assert "still open" in cases["test_both"].details
    assert "number=1" in cases["test_subtests"].details
    assert cases["test_skips"].message == "not today"


@pytest.mark.parametrize("name", ["random", "xdist"])
@in_both_modes
def test_workers_run_each_test_once_and_report_a_skipped_module_once(run, name, mode):
    assert summary(run, f"{name}-{mode}") == ("passed", {"passed": 24, "skipped": 1})
    assert sorted(notes(run, f"main/{name}-{mode}")) == ALL_OF_MANY


def test_a_crashed_xdist_worker_fails_its_test_and_its_successor_keeps_to_the_share(run):
    assert summary(run, "xdist-crash") == ("failed", {"passed": 2, "failed": 1})
    assert run.job("main/xdist-crash")["audit"] == {"missing": [], "duplicated": []}


@in_both_modes
def test_a_worker_with_nothing_to_run_passes(run, mode):
    assert summary(run, f"empty-part-{mode}") == ("passed", {"passed": 1})


@in_both_modes
def test_workers_agree_on_the_order_of_a_set(run, mode):
    assert sorted(notes(run, f"main/set-{mode}")) == list("abcdefgh")


def test_fresh_workers_agree_on_it_even_if_the_command_asks_for_a_random_seed(run):
    assert sorted(notes(run, "main/set-in-fresh-workers")) == list("abcdefgh")


@in_both_modes
def test_odd_ids_arrive_unchanged_also_in_a_retry(run, mode):
    assert summary(run, f"ids-{mode}") == ("flaky", {"passed": 6, "flaky": 6})
    assert {case.id for case in job_cases(run, f"main/ids-{mode}")} == {
        f"test_it.py::test_v[{text}]" for text in ODD_IDS
    }


def test_a_retry_runs_the_failed_and_the_unreached_tests(run):
    assert summary(run, "retry") == ("flaky", {"passed": 3, "flaky": 1})
    assert notes(run, "main/retry") == ["a", "b", "b", "c"]
    assert "test_it.py::test_b passed alone" in run.job("main/retry")["reason"]
    assert [case.message.splitlines()[0] for case in job_cases(run, "main/retry") if case.flaky] == [
        "AssertionError: unlucky"
    ]


@pytest.mark.parametrize("name", ["retry-xdist", "retry-crash", "retry-calls", "retry-dependent"])
def test_a_retry_goes_on_from_where_pytest_stopped(run, name):
    deselected = {"deselected": 1} if name == "retry-calls" else {}
    assert summary(run, name) == ("flaky", {"passed": 3, "flaky": 1} | deselected)


@pytest.mark.parametrize("name", ["shared-fails", "shared-fails-xdist", "shared-crashes"])
def test_a_retry_of_the_last_test_alone_does_not_clear_the_teardown_of_a_shared_fixture(run, name):
    assert (summary(run, name)[0], notes(run, f"main/{name}")) == ("failed", ["a", "z", "a", "z"])


def test_nor_that_of_one_value_of_a_fixture_which_is_blamed_on_the_next(run):
    assert summary(run, "shared-params") == ("failed", {"passed": 1, "errors": 1})


def test_a_sound_shared_fixture_does_not_widen_the_retry(run):
    assert notes(run, "main/shared-sound") == ["a", "z", "b", "b"]


@pytest.mark.parametrize("name", ["hook-assigns", "hook-exits", "hook-counts"])
def test_a_flaky_test_does_not_hide_a_hook_that_fails_the_session_for_another(run, name):
    assert (summary(run, name)[0], notes(run, f"main/{name}")) == ("failed", ["a", "b", "a", "b"])


def test_a_hook_that_only_looks_at_the_exit_code_changes_no_retry(run):
    assert (summary(run, "hook-looks")[0], notes(run, "main/hook-looks")) == ("flaky", ["a", "b", "b"])


def test_a_shared_fixture_that_then_ends_well_is_flaky(run):
    assert summary(run, "shared-flaky") == ("flaky", {"passed": 2, "flaky": 1})
    assert "alone" not in run.job("main/shared-flaky")["reason"]


def test_a_test_in_two_calls_has_two_names(run):
    assert [case.name for case in job_cases(run, "main/retry-calls")] == ["test_a", "test_b", "test_a (call 2)"]


def test_a_skip_does_not_clear_a_failure(run):
    assert summary(run, "retry-skips") == ("failed", {"failed": 1})


def test_after_a_failed_check_the_whole_share_runs_again(run):
    assert summary(run, "retry-check") == ("flaky", {"passed": 1})
    assert notes(run, "main/retry-check") == ["a", "a"]


def test_a_rerun_by_a_plugin_is_flaky_and_no_repeat(run):
    assert summary(run, "reruns") == ("flaky", {"passed": 2, "flaky": 1})


def test_a_pytest_that_a_test_starts_is_no_part_of_the_suite(run):
    assert summary(run, "nested") == ("passed", {"passed": 1})


def test_each_call_of_pytest_main_counts(run):
    assert summary(run, "in-process") == ("passed", {"passed": 2, "deselected": 2})


def test_the_workers_of_one_pytest_leave_the_files_that_plain_pytest_would(run):
    assert summary(run, "one-file") == ("passed", {"passed": 8})
    assert set(notes(run, "main/one-file")) == {"1", "2"}
    artifacts = sorted(artifact["path"] for artifact in run.job("main/one-file")["artifacts"])
    assert artifacts == ["one-file/.coverage", "one-file/report.xml"]


def test_workers_with_a_command_each_keep_their_files_apart(run):
    assert summary(run, "files") == ("passed", {"passed": 8})
    assert set(notes(run, "main/files")) == {"1", "2"}
    assert sorted(artifact["path"] for artifact in run.job("main/files")["artifacts"]) == [
        "files/.coverage.main-files-s1w1a1",
        "files/.coverage.main-files-s1w2a1",
        "files/report-2.xml",
        "files/report.xml",
    ]


def test_coverage_data_of_the_jobs_earlier_runs_is_erased(run, module_project):
    assert sorted(path.name for path in (module_project / "files").glob(".coverage*")) == [
        ".coverage.main-files-s1w1a1",
        ".coverage.main-files-s1w2a1",
        ".coverage.other",
    ]


@pytest.mark.parametrize("name", ["path-in-script", "path-in-argv"])
def test_the_command_may_set_pythonpath(run, name):
    assert summary(run, name) == ("passed", {"passed": 1})


def test_coverage_does_not_measure_the_plugin(run):
    measured = [line.split()[0] for line in run.log("main/coverage-run").splitlines() if line.endswith("%")]
    assert measured == ["test_it.py", "TOTAL"]


def test_the_junit_of_another_tool_counts_too(run):
    assert summary(run, "other-junit") == ("failed", {"passed": 1, "failed": 1})


def test_one_workers_retry_does_not_drop_what_another_tool_reported_in_another(run):
    assert summary(run, "other-junit-retry") == ("failed", {"passed": 3, "failed": 1, "flaky": 1})


def test_mocks_and_broken_text_do_not_reach_the_stream(run):
    assert summary(run, "mocks") == ("failed", {"passed": 1, "failed": 1})


def test_cells_have_distinct_names(run):
    names = [case.name for db in "xy" for case in job_cases(run, f"main/cells[db={db}]")]
    assert names == ["test_a [db=x]", "test_a [db=y]"]


@in_both_modes
def test_a_secret_in_an_id_or_a_failure_is_in_no_file(project, mode):
    secret = "hunter2-hunter2-hunter2"
    source = "@pytest.mark.parametrize('v', [os.environ['KEY'], 0])\ndef test_v(v):\n    print(v)\n    raise OSError(v)"
    job = pytest_job(workers=2, worker_mode=mode, secrets=["KEY"])
    run = run_scenarios(project, {"leak": (source, job)}, env={"KEY": secret})
    assert summary(run, "leak") == ("failed", {"failed": 2})
    files = [path for path in (project / ".lanes").rglob("*") if path.is_file()]
    assert [path for path in files if secret.encode() in path.read_bytes()] == []
    assert secret not in run.output


def test_a_secret_at_the_end_of_a_reason_stays_masked_when_reasons_are_joined(project):
    secret = "zq9-private-value-7731."
    scenarios = {}
    for name, ending in {"whole": "os.environ['KEY']", "truncated": "os.environ['KEY'][:16] + '...'"}.items():
        source = f"def test_a(): pytest.exit('login refused with ' + {ending})\ndef test_b(): pass"
        scenarios[name] = (source, pytest_job(secrets=["KEY"]))
    run = run_scenarios(project, scenarios, env={"KEY": secret})
    for name in scenarios:
        assert "login refused with ***" in run.job(f"main/{name}")["reason"]
    files = [path for path in (project / ".lanes").rglob("*") if path.is_file()]
    assert [path for path in files if secret[:16].encode() in path.read_bytes()] == []
    assert secret[:16] not in run.output


def test_a_retry_without_the_first_worker_does_not_miss_its_report(project):
    check = "assert (os.environ['LANES_WORKER'], os.environ['LANES_ATTEMPT']) != ('2', '1')"
    write_tests(project, "test_it.py", f"def test_a(): {check}\ndef test_b(): {check}")
    configure(
        project,
        {"main": {"unit": pytest_job("--junitxml=r.xml", junit="r.xml", workers=2, worker_mode="command", retries=1)}},
    )
    job = project.run(expect=0).job("main/unit")
    assert (job["outcome"], job["tests"]["total"]) == ("flaky", 2)
