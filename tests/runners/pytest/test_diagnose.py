"""A pytest that does not reach its end is never green."""

import sys

import pytest

from tests.runners.support import counts, for_both_modes, in_both_modes, passing, pytest_job, run_scenarios


def halfway(statement):
    return f"import ctypes, signal, time\n{passing('a')}def test_b(): {statement}\n{passing('c')}"


FAILING = "def test_a(): assert 0\n"
LEAK_CHECK = """
def pytest_sessionfinish(session):
    session.exitstatus |= any(item.name == "test_b" for item in session.items)
"""
KILLED_AT_THE_END = "import os\ndef pytest_sessionfinish(session): session.items and os.kill(os.getpid(), 9)"
# Forked workers share one collection. Reading this variable at import makes the pool start fresh processes.
FRESH_WORKERS = "os.environ.get('PYTEST_XDIST_WORKER')\n"
SCENARIOS = {
    "exit": (halfway("os._exit(0)"), pytest_job(retries=1)),
    "segfault": (halfway("ctypes.string_at(0)"), pytest_job()),
    "hidden-segfault": (halfway("ctypes.string_at(0)"), pytest_job(run="pytest || true")),
    "pytest-exit": (halfway("pytest.exit('enough', returncode=0)"), pytest_job(retries=1)),
    "killed": (halfway("os.kill(os.getpid(), signal.SIGKILL)"), pytest_job()),
    "hidden-failure": (FAILING, pytest_job(run="pytest || true")),
    "broken": (passing("a"), pytest_job(retries=1, workers=2), {"test_broken.py": "import no_such_module"}),
    "unexplained": (passing("a"), pytest_job(run="pytest; exit 7", retries=1)),
    "failure-and-unexplained": (
        "def test_a(): assert not first_time('a')",
        pytest_job(retries=1),
        {"conftest.py": "def pytest_sessionfinish(session):\n    session.exitstatus *= 3"},
    ),
    "exit-before-the-session": (
        passing("a"),
        pytest_job(run="pytest; python -m pytest -p early"),
        {"early.py": "import pytest\ndef pytest_configure(): pytest.exit('no database', returncode=0)"},
    ),
    "no-pytest": ("", pytest_job(run=["true"])),
    "isolated": (passing("a"), pytest_job(run=["python", "-I", "-m", "pytest"])),
    "own-path": (
        passing("a"),
        pytest_job(run=["env", f"REAL={sys.executable}", "sh", "test.sh"]),
        {"test.sh": 'PYTHONPATH=src "$REAL" -m pytest'},
    ),
    "failure-in-another-call": (
        "def test_a(): assert not first_time('a')\ndef test_b(): pass",
        pytest_job(run="pytest -k test_a || true; pytest -k test_b", retries=1),
        {"conftest.py": LEAK_CHECK},
    ),
    "killed-after-the-tests": (passing("a"), pytest_job(retries=1), {"conftest.py": KILLED_AT_THE_END}),
    "collect-only": (passing("a"), pytest_job("--collect-only")),
    "no-tests": ("", pytest_job()),
    "hidden-no-tests": ("", pytest_job(run="pytest || true")),
    "bad-path": (passing("a"), pytest_job(run="pytest nowhere.py || true")),
    "dropped": (
        passing("a", "b"),
        pytest_job(),
        {"conftest.py": "def pytest_collection_finish(session):\n    session.items.pop()"},
    ),
    "repeated": (
        passing("a", "b"),
        pytest_job(),
        {"conftest.py": "def pytest_collection_finish(session):\n    session.items.append(session.items[0])"},
    ),
    "unstable-ids": (
        FRESH_WORKERS + "@pytest.mark.parametrize('n', [os.getpid(), 0])\ndef test_a(n): pass",
        pytest_job(workers=2),
    ),
    "own-seed": (passing("a", "b"), pytest_job(run="PYTHONHASHSEED=random pytest", workers=2, worker_mode="command")),
    "threshold": (
        passing("a", "b"),
        pytest_job("-ppytest_cov.plugin", "--cov=.", "--cov-fail-under=100", workers=2, worker_mode="command"),
    ),
}


@pytest.fixture(scope="module")
def run(module_project):
    return run_scenarios(module_project, for_both_modes(SCENARIOS))


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("exit", "error"),
        ("segfault", "failed"),
        ("hidden-segfault", "error"),
        ("pytest-exit", "error"),
        ("killed", "inconclusive"),
    ],
)
def test_an_end_halfway_keeps_the_earlier_results_and_names_the_running_test(run, name, outcome):
    job = run.job(f"main/{name}")
    assert (job["outcome"], job["attempts"], counts(job)) == (outcome, 1, {"passed": 1})
    assert "while test_it.py::test_b was running" in job["reason"]
    assert job["audit"]["missing"] == ["test_it.py::test_b", "test_it.py::test_c"]


@pytest.mark.parametrize(
    ("name", "outcome", "cause"),
    [
        ("hidden-failure", "failed", "1 test failed"),
        ("broken-pytest", "failed", "could not collect test_broken.py"),
        ("broken-command", "failed", "could not collect test_broken.py"),
        ("unexplained", "failed", "exit code 7, which no test explains"),
        ("failure-and-unexplained", "failed", "exit code 3, which no test explains"),
        ("failure-in-another-call", "failed", "exit code 1, which no test explains"),
        ("killed-after-the-tests", "inconclusive", "killed by SIGKILL"),
        ("exit-before-the-session", "error", "exit code 0 before it had collected"),
        ("no-pytest", "error", "no word from Lanes' pytest plugin"),
        ("isolated", "error", "python -I"),
        ("own-path", "error", "PYTHONPATH=src:$PYTHONPATH"),
        ("collect-only", "error", "no test is known to have run"),
        ("no-tests", "error", "pytest collected no tests"),
        ("hidden-no-tests", "error", "pytest collected no tests"),
        ("bad-path", "error", "exit code 4 before it had collected"),
        ("dropped", "error", "1 test did not run: test_it.py::test_b. Likely cause: a plugin or hook"),
        ("repeated", "error", "test_it.py::test_a. Likely cause: a plugin or hook repeats"),
        ("unstable-ids-pytest", "error", "collected different tests"),
        ("unstable-ids-command", "error", "collected different tests"),
        ("own-seed", "error", "PYTHONHASHSEED"),
        ("threshold", "failed", "the coverage of all its workers together is"),
    ],
)
def test_the_cause_is_named_and_no_retry_clears_it(run, name, outcome, cause):
    job = run.job(f"main/{name}")
    assert (job["outcome"], job["attempts"]) == (outcome, 1)
    assert cause in job["reason"]


@in_both_modes
def test_a_collection_error_counts_once_over_all_workers(run, mode):
    job = run.job(f"main/broken-{mode}")
    assert counts(job) == {"errors": 1}
    assert "no_such_module" in job["failures"][0]["message"]


def test_the_run_lists_a_repeated_test(run):
    assert run.job("main/repeated")["audit"]["duplicated"] == ["test_it.py::test_a"]
    assert "test_it.py::test_a" in run.result["audit"]["duplicated"]


def test_a_hang_is_inconclusive_and_its_stack_is_in_dumps(project):
    run = run_scenarios(project, {"hang": (halfway("time.sleep(600)"), pytest_job(timeout="10s"))})
    job = run.job("main/hang")
    assert (run.code, job["outcome"], counts(job)) == (3, "inconclusive", {"passed": 1})
    assert "while test_it.py::test_b was running" in job["reason"]
    assert "in test_b" in (run.job_folder("main/hang") / "dumps" / "pytest-1.txt").read_text()
