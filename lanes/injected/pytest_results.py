"""Streams one result for each test, although pytest reports each phase, subtest and rerun of a test separately."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Generator
from importlib.machinery import SourceFileLoader
from os import getpid  # It is bound now, because a test may replace it.
from typing import Any

import pytest

from .pytest_stream import Stream

# xdist and pytest-forked report a crashed process with the phase "???". See `handle_crashitem` in
# https://github.com/pytest-dev/pytest-xdist/blob/260211603eaf4e4eb1ee80dc8e2e7060203fafe3/src/xdist/dsession.py
_LAST_PHASES = ("teardown", "???")
_PLAIN_PASS = [("setup", "passed"), ("call", "passed"), ("teardown", "passed")]

_TestKey = tuple[str, int]  # This is pytest's id of a test, and the identity of the xdist node that runs it.


class SharedTeardownWatch:
    """A pytest plugin that reports when the teardown of a fixture that tests share begins, and when it succeeds.

    pytest blames a failure of that teardown on whichever test ran last, which would pass if it were retried alone:
    https://github.com/pytest-dev/pytest/issues/12734. With these records, Lanes retries all of the worker's tests.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._in_teardown = False
        self._has_failed = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, None, None]:
        yield
        if request.scope != "function":
            request.addfinalizer(self._report_start)  # The finalizer that is added last runs first.

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if not self._in_teardown:
            return
        if call.excinfo is not None and not call.excinfo.errisinstance(pytest.skip.Exception):
            self._has_failed = True
        self._report_any_success()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        self._report_any_success()

    def _report_start(self) -> None:
        if not self._in_teardown:
            self._in_teardown = True
            self._stream.write("unwinding", process=getpid())  # Several processes may share the stream.

    def _report_any_success(self) -> None:
        if self._in_teardown and not self._has_failed:
            self._in_teardown = False
            self._stream.write("unwound", process=getpid())


class ResultReporter:
    """A pytest plugin that streams the start of a session, its collection errors, its tests' results and its end."""

    def __init__(self, session: pytest.Session, stream: Stream) -> None:
        self._session = session
        self._stream = stream
        self._reports: dict[_TestKey, list[pytest.TestReport]] = {}  # These belong to the tests that are running.
        self._failure_before_rerun: dict[_TestKey, pytest.TestReport] = {}
        self._interruption = ""
        self._failed_reports = 0
        self._has_finished = False
        self._runs_tests = True
        self._tell_controller: Callable[[dict[str, Any]], None] | None = None

    def become_controller(self) -> None:
        """Leave the results to the workers of a pool, which write them without delay."""
        self._runs_tests = False

    def become_worker(self, tell_controller: Callable[[dict[str, Any]], None]) -> None:
        """Leave collection errors and the end of the session to a pool's controller, which gets that end's fields."""
        self._tell_controller = tell_controller

    def report_start(self, needs_import_guard: bool) -> None:
        """Write the record that starts this call of pytest."""
        session = self._session
        junit = session.config.getoption("xmlpath", None)
        self._stream.write(
            "started",
            hash_seed=os.environ.get("PYTHONHASHSEED", ""),
            junit=os.path.abspath(junit) if junit else None,
            root=str(session.config.rootpath),
            interpreter={
                "implementation": sys.implementation.name,
                "version": sys.version_info[:3],
                "free_threaded": "t" in getattr(sys, "abiflags", ""),
                "executable": sys.executable or "",
            },
            lost_import_guard=needs_import_guard and not hasattr(SourceFileLoader, "lanes_import_guard"),
        )

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._failed_reports += report.failed
        if report.failed and self._tell_controller is None:
            details = report.longreprtext
            last_line = details.rstrip().rpartition("\n")[2]
            message = "collection failed: " + last_line.removeprefix("E ").strip()
            file, line = getattr(report, "lanes_location", None) or (report.nodeid.partition("::")[0], None)
            self._stream.write("broken", id=report.nodeid, message=message, details=details, file=file, line=line)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if self._runs_tests:
            self._stream.write_running(nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Keep the report, and write the test's result if this is its last one."""
        key = (report.nodeid, id(getattr(report, "node", None)))
        self._failed_reports += report.outcome == "failed"
        if not self._runs_tests:
            return
        if report.outcome not in ("passed", "skipped", "failed"):  # A plugin is going to run the test again.
            self._reports.pop(key, None)
            self._failure_before_rerun.setdefault(key, report)
            return
        self._reports.setdefault(key, []).append(report)
        if report.when in _LAST_PHASES:
            self._write_result(key, self._reports.pop(key))

    def _write_result(self, key: _TestKey, reports: list[pytest.TestReport]) -> None:
        last = reports[-1]
        file, line, _ = last.location
        pytest_id, _ = key
        test = getattr(last, "lanes_id", pytest_id)  # `pytest_selection.UniqueIds` sets this attribute.
        phases = [(report.when, report.outcome) for report in reports]
        needs_more_fields = key in self._failure_before_rerun or _was_rerun(last) or test != pytest_id
        if phases == _PLAIN_PASS and line and not needs_more_fields:
            setup, call, teardown = reports
            self._stream.write_passed(test, setup.duration + call.duration + teardown.duration, file, line + 1)
        elif any(map(_decides_result, reports)):
            fields = _result_fields(reports, self._failure_before_rerun.pop(key, None))
            self._stream.write("finished", id=test, pytest_id=pytest_id, **fields)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interruption = excinfo.exconly().rpartition("outcomes.")[2]

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interruption = excinfo.exconly()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """Move the exit status from the session to its class, before the other hooks run.

        A hook that assigns `session.exitstatus` then creates the instance's attribute again. So `report_end` can see
        the assignment even if a failed test had already caused the same status.
        """
        type(session).exitstatus = vars(session).pop("exitstatus")
        self._has_finished = True
        yield

    def report_end(self) -> None:
        """Write the record that ends this call of pytest, with its exit code and the cause of that code."""
        # A test that has failed keeps that result if pytest is quit before its teardown, as from a debugger.
        for key, reports in self._reports.items():
            if any(report.failed for report in reports):
                self._write_result(key, reports)
        session = self._session
        assigned_by_a_hook = self._has_finished and "exitstatus" in vars(session)
        if self._has_finished:
            vars(session).setdefault("exitstatus", session.exitstatus)
        counted_by_a_hook = session.testsfailed > self._failed_reports
        max_failures = session.config.getoption("maxfail", 0)
        fields = {
            "code": int(session.exitstatus),
            "at_failure_limit": bool(max_failures) and session.testsfailed >= max_failures,
            "interruption": self._interruption,
            "failed_by_a_hook": bool(session.exitstatus) and (assigned_by_a_hook or counted_by_a_hook),
        }
        if self._tell_controller:
            self._tell_controller(fields)
        else:
            self._stream.write("ended", **fields)


def _decides_result(report: pytest.TestReport) -> bool:
    """Return whether the report gives the test a result: it is of the test's body, or of a failed or skipped setup."""
    if report.when == "teardown":
        return False
    return report.when == "call" or not report.passed


def _was_rerun(report: pytest.TestReport) -> bool:
    """Return whether pytest-rerunfailures ran the test again.

    In a worker without xdist, that plugin sends no report for the earlier run, so only this attribute shows it.
    """
    return bool(getattr(report, "rerun", 0))


def _is_subtest(report: pytest.TestReport) -> bool:
    return hasattr(report, "context")


def _result_fields(reports: list[pytest.TestReport], failure_before_rerun: pytest.TestReport | None) -> dict[str, Any]:
    """Return the fields of a `Finished` record from all reports of one test's last run."""
    own_reports = [report for report in reports if not _is_subtest(report)]
    file, line, _ = reports[0].location
    fields = {
        "status": "passed",
        "seconds": sum(report.duration for report in own_reports),
        "file": file,
        "line": None if line is None else line + 1,
    }
    # Subtests count as failures too, because a unittest parent reports "passed" although a subtest has failed.
    failures = [report for report in reports if report.failed]
    skips = [report for report in own_reports if report.skipped]
    if failures:
        fields.update(_failure_fields(failures))
        fields["status"] = "error" if failures[0].when in ("setup", "teardown") else "failed"
        fields["output"] = "\n".join(f"--- {title} ---\n{text}" for title, text in reports[-1].sections)
    elif skips:
        fields.update(status="skipped", message=skip_reason(skips[0]), expected_failure=_failed_as_expected(skips[0]))
    elif failure_before_rerun is not None:
        fields.update(_failure_fields([failure_before_rerun]), flaky=True)
    elif _was_rerun(reports[-1]):
        fields.update(message="it passed when pytest-rerunfailures ran it again", flaky=True)
    return fields


def _failed_as_expected(report: pytest.TestReport) -> bool:
    """Return whether the test executed and failed as expected. With `xfail(run=False)`, it does not execute."""
    return hasattr(report, "wasxfail") and "[NOTRUN]" not in report.wasxfail


def _failure_fields(failures: list[pytest.TestReport]) -> dict[str, Any]:
    """Return the message and the failing line of the first failure, and the details of all."""
    first = failures[0]
    message = _message(first)
    if first.when in ("setup", "teardown"):
        message = f"in {first.when}: {message}"
    details = []
    for report in failures:
        if _is_subtest(report):
            details.append(f"{report.head_line}\n{report.longreprtext}")
        else:
            details.append(report.longreprtext)
    fields = {"message": message, "details": "\n\n".join(details)}
    if location := getattr(first, "lanes_location", None):  # `FailureLocator` sets this attribute.
        fields["file"], fields["line"] = location
    return fields


def _message(failure: pytest.TestReport) -> str:
    if crash := getattr(failure.longrepr, "reprcrash", None):
        return str(crash.message)
    # The report of a fixture that was not found starts with the test's source, and has the error further down.
    text = getattr(failure.longrepr, "errorstring", None) or failure.longreprtext
    return text.strip().partition("\n")[0]


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    """Return why a test or a module was skipped, or why a test was expected to fail."""
    if hasattr(report, "wasxfail"):
        return f"expected failure: {report.wasxfail}".rstrip(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, (tuple, list)) else report.longreprtext
    return reason.removeprefix("Skipped: ")
