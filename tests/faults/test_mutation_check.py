"""Runs a few seeds of the mutation check, and tests the parts on which its verdicts rest."""

import subprocess
import sys

import pytest

from benchmarks.source_packages import PYTEST, fetch_source, kept_environment
from faults.mutation_check import watchdog
from faults.mutation_check.projects import project_of
from faults.mutation_check.verdicts import HUNG, Oracle, Verdict, difference
from tests.support import REPOSITORY, unavailable

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the check's fallback needs seccomp")

# These break tests of sqlparse: by a function, a data file, a constant, a fixture, and a package that hides a module.
SEEDS = ["3", "27", "36", "78", "114"]
GREEN = Verdict(is_green=True, tests=4)
RED = Verdict(is_green=False, tests=4, failed=frozenset({"a.py::one", "b.py::two"}))
UNCOLLECTED = Verdict(is_green=False, failed=frozenset({"a.py"}))
PARTLY_COLLECTED = Verdict(is_green=False, tests=2, failed=frozenset({"a.py", "b.py::two"}))


@pytest.mark.parametrize("options", [[], ["--fallback"]], ids=["system calls", "Python's calls"])
def test_changed_agrees_with_plain_pytest_on_a_real_project(tmp_path, options):
    project = project_of(int(SEEDS[0]))
    try:
        kept_environment(PYTEST)
        fetch_source(project.name, project.version, tmp_path)
    except subprocess.CalledProcessError:
        unavailable("PyPI cannot be reached")
    argv = [sys.executable, "-m", "faults.mutation_check", *SEEDS, "--tools", "lanes", *options]
    done = subprocess.run(argv, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    [row] = [line for line in done.stdout.splitlines() if line.startswith("| all |")]
    _, mutations, red, false_greens, differences, files_run = row.strip("| ").split(" | ")
    assert (mutations, red, false_greens, differences) == (str(len(SEEDS)), str(len(SEEDS)), "0", "0")
    assert files_run != "100%"


@pytest.mark.parametrize(
    ("verdict", "full", "per_file", "expected"),
    [
        (GREEN, GREEN, GREEN, None),
        (RED, RED, RED, None),
        (UNCOLLECTED, UNCOLLECTED, PARTLY_COLLECTED, None),
        (PARTLY_COLLECTED, UNCOLLECTED, PARTLY_COLLECTED, None),
        (RED, HUNG, HUNG, None),
        (GREEN, HUNG, HUNG, "it is green"),
        (GREEN, RED, RED, "it misses 2 failures"),
        (GREEN, UNCOLLECTED, PARTLY_COLLECTED, "it misses 2 failures"),
        (Verdict(is_green=False, tests=4, failed=frozenset({"a.py::one"})), RED, RED, "it misses 1 failures"),
        (Verdict(is_green=False, tests=4), GREEN, GREEN, "it is red"),
        (Verdict(is_green=True, tests=3), GREEN, GREEN, "it reports 3 tests"),
        (HUNG, RED, RED, "it hangs"),
    ],
)
def test_a_run_is_compared_with_plain_pytest(verdict, full, per_file, expected):
    found = difference(verdict, Oracle(full, per_file), reports_every_test=True)
    assert found is None if expected is None else found.startswith(expected)


@pytest.mark.parametrize(
    ("program", "code"), [("exit(3)", 3), ("while True: pass", None), ("import time; time.sleep(600)", None)]
)
def test_the_watchdog_ends_an_endless_loop_and_a_deadlock(tmp_path, monkeypatch, program, code):
    monkeypatch.setattr(watchdog, "MAX_CPU_SECONDS", 0.5)
    monkeypatch.setattr(watchdog, "MAX_IDLE_SECONDS", 0.5)
    assert watchdog.run_watched([sys.executable, "-c", program], tmp_path, {}, tmp_path / "log") == code
