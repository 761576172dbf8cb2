"""What went wrong with one pytest worker, beyond tests that failed."""

from msgspec.structs import replace

from lanes.engine.protocols import ExitStatus
from lanes.outcome import Finding, FindingKind
from lanes.runners.pytest.worker_events import Call, Worker
from lanes.text import list_briefly

_PYTEST_FAILED, _PYTEST_INTERRUPTED, _PYTEST_NO_TESTS = 1, 2, 5
_EXITS_FOR_A_FAILED_TEST = (0, 1, 2)  # of a script that goes on, of pytest and Nox, of make
_COVERAGE_FAILURES = ("is less than fail-under", "FAIL Required test coverage")


def trouble(worker: Worker, exit: ExitStatus, judged: Finding | None, log_end: str, partial: bool) -> Finding | None:
    """`judged` is what the exit alone says. `partial`: the worker ran less than the whole suite."""
    calls = worker.calls.values()
    running = sorted(test for call in calls for test in call.running)
    during = f" while {list_briefly(running, 3)} {'was' if len(running) == 1 else 'were'} running" if running else ""
    if judged and judged.kind in (FindingKind.STOPPED, FindingKind.CUT_SHORT):
        # After the last test, a retry would have nothing to run, and would pass for that reason alone.
        unfinished = not calls or any(call.ended is None and call.due != set() for call in calls)
        broken = any(call.broken for call in calls)
        return replace(judged, reason=judged.reason + during, retry=judged.retry and unfinished and not broken)
    if judged and (judged.kind == FindingKind.UNTRUSTWORTHY or (judged.kind == FindingKind.SKIPPED and not calls)):
        return judged
    if not calls and worker.has_listed:
        reason = "pytest only listed its tests, as with --collect-only, so no test is known to have run"
        return judged or Finding(FindingKind.NO_TESTS, reason)
    if not calls:
        return Finding(FindingKind.UNTRUSTWORTHY, _why_silent(judged, log_end))
    for call in calls:
        if found := _trouble_in(call, judged, during):
            return found
    if judged and judged.kind == FindingKind.SKIPPED:
        return judged
    if all(call.ended and call.ended.code == _PYTEST_NO_TESTS for call in calls):
        return Finding(FindingKind.NO_TESTS, "pytest collected no tests", advice="To allow that, set min_tests to 0.")
    if judged is None:
        return None
    # One call's failed test does not explain the exit of another, in which a retry would run nothing.
    explained = all(call.failed or (call.ended and call.ended.code in (0, _PYTEST_NO_TESTS)) for call in calls)
    if explained and any(call.failed for call in calls) and exit.code in _EXITS_FOR_A_FAILED_TEST:
        return None
    if partial and any(text in log_end for text in _COVERAGE_FAILURES):
        reason = (
            "a coverage threshold failed, but each process sees only its part of the suite. Move the threshold to an "
            "'after' job that combines the data, and run pytest with --cov-fail-under=0."
        )
        return Finding(FindingKind.COMMAND_FAILED, reason)
    if any(call.ended and call.ended.code == _PYTEST_NO_TESTS for call in calls):
        return Finding(FindingKind.COMMAND_FAILED, "pytest collected no tests")
    return Finding(FindingKind.COMMAND_FAILED, f"{judged.reason}, which no test explains")


def _trouble_in(call: Call, judged: Finding | None, during: str) -> Finding | None:
    failed = judged is not None and judged.kind == FindingKind.COMMAND_FAILED
    kind = FindingKind.COMMAND_FAILED if failed else FindingKind.UNTRUSTWORTHY
    ended = call.ended
    if call.broken:
        return Finding(FindingKind.TEST_FAILED, f"pytest could not collect {list_briefly(call.broken, 3)}")
    if ended is None:
        reason = f"pytest died{during} ({judged.reason if judged else 'exit code 0'})"
        return Finding(kind, reason, retry=failed and bool(call.running))
    if ended.at_failure_limit and ended.code in (_PYTEST_FAILED, _PYTEST_INTERRUPTED):
        return None
    if ended.interruption or call.due is None:
        when = during if call.due is not None else " before it had collected the tests"
        reason = f"pytest ended with exit code {ended.code}{when}: {ended.interruption or 'see the log'}"
        return Finding(kind, reason)
    if call.failed and ended.code > _PYTEST_FAILED:
        return Finding(FindingKind.COMMAND_FAILED, f"pytest ended with exit code {ended.code}, which no test explains")
    return None


def _why_silent(judged: Finding | None, log_end: str) -> str:
    if "No module named 'lanes_injected'" in log_end:
        return (
            "pytest could not import Lanes' plugin, because a script or Makefile that the job calls replaces "
            "PYTHONPATH, or because of python -I or -E. Add to the variable instead: PYTHONPATH=src:$PYTHONPATH."
        )
    if "lanes_injected" in log_end:
        return "Lanes' plugin did not load. It needs Python 3.9 or later and pytest 7 or later."
    if judged:
        return f"the command ended before pytest reported to Lanes' plugin ({judged.reason})"
    return (
        "no word from Lanes' pytest plugin, so no test is known to have run. The command has to run the tests with "
        "pytest, and pass PYTEST_PLUGINS, PYTHONPATH and LANES_PYTEST on to it (python -I, env -i and tox drop them)."
    )
