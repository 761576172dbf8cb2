"""Explains what went wrong with one pytest worker, apart from tests that failed."""

import mmap
import re
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from lanes.engine.executor_protocol import ExitStatus
from lanes.outcome import Finding, FindingKind
from lanes.runners.pytest.worker_events import Call, Worker
from lanes.text import list_briefly

_PYTEST_FAILED = 1
_PYTEST_INTERRUPTED = 2
_PYTEST_NO_TESTS = 5
# After a failed test, a script that goes on exits with 0, pytest and Nox exit with 1, and make exits with 2.
_EXITS_FOR_A_FAILED_TEST = (0, 1, 2)
_COVERAGE_FAILURES = ("is less than fail-under", "FAIL Required test coverage")
_MODULE_NOT_FOUND = b"No module named 'lanes_injected'"
# pytest prints this line before it exits. The line may start with a worker's label, but not with a test's "E   ".
_PLUGIN_NOT_FOUND = re.compile(rb"^(?!E ).{0,40}Error importing plugin .*" + _MODULE_NOT_FOUND, re.MULTILINE)
_LOG_TAIL_BYTES = 1 << 16
_PLUGIN_NOT_FOUND_REASON = (
    "pytest could not import Lanes' plugin, because a script, a Makefile or an eval replaces PYTHONPATH, or "
    "because of python -I or -E. Add to the variable instead: PYTHONPATH=src:$PYTHONPATH."
)


class LogEvidence(Struct, frozen=True):
    """The end of the job's log, and whether the log shows that pytest could not import Lanes' plugin."""

    tail: str = ""
    lost_plugin: bool = False  # Some call of pytest could not import the plugin.


def read_log_evidence(path: Path) -> LogEvidence:
    """Read the end of the job's log, and search all of it for pytest's complaint about the missing plugin."""
    if not path.stat().st_size:  # An empty file cannot be mapped.
        return LogEvidence()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
        # `find` comes first because it is far quicker than the pattern on a large log.
        lost_plugin = log.find(_MODULE_NOT_FOUND) >= 0 and bool(_PLUGIN_NOT_FOUND.search(log))
        return LogEvidence(log[-_LOG_TAIL_BYTES:].decode(errors="replace"), lost_plugin)


def diagnose_worker(
    worker: Worker, exit: ExitStatus, exit_finding: Finding | None, log: LogEvidence, ran_a_part: bool
) -> Finding | None:
    """Return the worker's problem, or None if it succeeded or its failed tests explain its exit status.

    `exit_finding` is what the launcher made of the exit status. `ran_a_part` says that the worker ran less than the
    whole suite.
    """
    calls = list(worker.calls.values())
    exit_kind = exit_finding.kind if exit_finding else None
    while_running = _describe_running_tests(calls)
    if exit_finding and exit_kind in (FindingKind.STOPPED, FindingKind.CUT_SHORT):
        retry = exit_finding.retry and _has_tests_left(calls) and not any(call.collection_errors for call in calls)
        return replace(exit_finding, reason=exit_finding.reason + while_running, retry=retry)
    if exit_kind == FindingKind.UNTRUSTWORTHY:
        return exit_finding
    if not calls:
        return _diagnose_no_calls(worker, exit_finding, log.tail)
    if log.lost_plugin:
        # One call has lost the plugin and run no test. The results of the other calls must not hide that.
        return Finding(FindingKind.UNTRUSTWORTHY, _PLUGIN_NOT_FOUND_REASON)
    for call in calls:
        if finding := _diagnose_call(call, exit_finding, while_running):
            return finding
    if exit_kind == FindingKind.SKIPPED:
        return exit_finding
    if all(call.exit_code == _PYTEST_NO_TESTS for call in calls):
        return Finding(FindingKind.NO_TESTS, "pytest collected no tests", advice="To allow that, set min_tests to 0.")
    if exit_finding is None or _failed_tests_explain(calls, exit):
        return None
    if ran_a_part and any(text in log.tail for text in _COVERAGE_FAILURES):
        reason = (
            "a coverage threshold failed, but this process saw only its part of the suite. Move the threshold to the "
            "top-level 'coverage' key, which judges the data of all jobs together."
        )
        return Finding(FindingKind.COMMAND_FAILED, reason)
    if any(call.exit_code == _PYTEST_NO_TESTS for call in calls):
        return Finding(FindingKind.COMMAND_FAILED, "pytest collected no tests")
    return Finding(FindingKind.COMMAND_FAILED, f"{exit_finding.reason}, which no test explains")


def _describe_running_tests(calls: Collection[Call]) -> str:
    """Return a clause such as " while test_a was running", or an empty string if no test was running."""
    running: list[str] = []
    for call in calls:
        running += call.running
    if not running:
        return ""
    verb = "was" if len(running) == 1 else "were"
    return f" while {list_briefly(sorted(running), 3)} {verb} running"


def _has_tests_left(calls: Collection[Call]) -> bool:
    """Return whether a retry would have any test to run. Without one, it would pass and prove nothing."""
    return not calls or any(call.ended is None and call.pending != set() for call in calls)


def _failed_tests_explain(calls: Collection[Call], exit: ExitStatus) -> bool:
    """Return whether failed tests account for the command's exit status and for that of each call.

    A failed test in one call does not explain the failure of another call, in which a retry would run nothing.
    """
    if exit.code not in _EXITS_FOR_A_FAILED_TEST or not any(call.failed for call in calls):
        return False
    return all(call.failed or call.exit_code in (0, _PYTEST_NO_TESTS) for call in calls)


def _diagnose_call(call: Call, exit_finding: Finding | None, while_running: str) -> Finding | None:
    """Return a finding if one invocation of pytest had a collection error, crashed or was interrupted.

    An exit code that its failed tests do not explain is a finding too.
    """
    command_failed = exit_finding is not None and exit_finding.kind == FindingKind.COMMAND_FAILED
    kind = FindingKind.COMMAND_FAILED if command_failed else FindingKind.UNTRUSTWORTHY
    ended = call.ended
    if call.collection_errors:
        return Finding(FindingKind.TEST_FAILED, f"pytest could not collect {list_briefly(call.collection_errors, 3)}")
    if ended is None:
        cause = exit_finding.reason if exit_finding else "exit code 0"
        return Finding(kind, f"pytest died{while_running} ({cause})", retry=command_failed and bool(call.running))
    if ended.at_failure_limit and ended.code in (_PYTEST_FAILED, _PYTEST_INTERRUPTED):
        return None
    if ended.interruption or call.pending is None:
        when = " before it had collected the tests" if call.pending is None else while_running
        return Finding(kind, f"pytest ended with exit code {ended.code}{when}: {ended.interruption or 'see the log'}")
    if call.failed and ended.code > _PYTEST_FAILED:
        return Finding(FindingKind.COMMAND_FAILED, f"pytest ended with exit code {ended.code}, which no test explains")
    return None


def _diagnose_no_calls(worker: Worker, exit_finding: Finding | None, log_tail: str) -> Finding:
    """Return a finding that explains why no pytest in this worker reported the start of a test session."""
    if exit_finding and (exit_finding.kind == FindingKind.SKIPPED or worker.has_listed):
        return exit_finding
    if worker.has_listed:
        reason = "pytest only listed its tests or options, as with --collect-only, so no test is known to have run"
        return Finding(FindingKind.NO_TESTS, reason)
    if _MODULE_NOT_FOUND.decode() in log_tail:
        reason = _PLUGIN_NOT_FOUND_REASON
    elif "lanes_injected" in log_tail:
        reason = (
            "Lanes' plugin did not load. It needs Python 3.9 or later and pytest 7 or later. "
            "To test with older ones, remove the job's 'suite'."
        )
    elif exit_finding:
        reason = f"the command ended before pytest reported to Lanes' plugin ({exit_finding.reason})"
    else:
        reason = (
            "no word from Lanes' pytest plugin, so no test is known to have run. The command has to run the tests with "
            "pytest, and pass PYTEST_PLUGINS, PYTHONPATH and LANES_PYTEST on to it "
            "(python -I and env -i drop them)."
        )
    return Finding(FindingKind.UNTRUSTWORTHY, reason)
