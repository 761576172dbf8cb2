"""Folds pytest's reports, which repeat an id for phases, subtests and reruns, into one result for each test."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Generator, Mapping
from importlib.machinery import SourceFileLoader
from typing import Any

import pytest

_LAST_PHASES = ("teardown", "???")  # the second is the report of xdist and pytest-forked for a crashed process
_PLAIN_PASS = [("setup", "passed"), ("call", "passed"), ("teardown", "passed")]


def next_number(prefix: str) -> int:
    """Return the next number, from 1, of a count that processes share through folders with this prefix."""
    for number in itertools.count(1):
        try:
            os.mkdir(f"{prefix}-{number}")
        except FileExistsError:
            continue
        break
    return number


class Stream:
    """One JSON record a line, each in a single unbuffered write, so that a crash loses nothing."""

    def __init__(self, path: str, call: int) -> None:
        self.call = call
        # Bound now, because tests replace `open`, `os.write` and `json.dumps`.
        self._file = open(path, "ab", buffering=0)  # noqa: SIM115
        self._encode = json.JSONEncoder(ensure_ascii=False).encode

    def write(self, kind: str, **fields: object) -> None:
        self._line(self._encode({"type": kind, "call": self.call, **fields}))

    # Nearly all records are these two, and the encoder takes longer to set up for a dict than to write one.

    def running(self, id: str) -> None:
        self._line(f'{{"type":"running","call":{self.call},"id":{self._encode(id)}}}')

    def passed(self, id: str, seconds: float, file: str, line: int) -> None:
        self._line(
            f'{{"type":"finished","call":{self.call},"id":{self._encode(id)},"status":"passed",'
            f'"seconds":{seconds:f},"file":{self._encode(file)},"line":{line}}}'
        )

    def _line(self, record: str) -> None:
        self._file.write(f"{record}\n".encode(errors="replace"))

    def close(self) -> None:
        self._file.close()


class SharedTeardowns:
    """pytest blames the teardown of a shared fixture on the test at hand, which would pass on a retry without it."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._process = os.getpid()  # xdist workers share the stream
        self._unwinding = self._failed = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, None, None]:
        yield
        if request.scope != "function":
            request.addfinalizer(self._begin)  # added last, so it runs before the fixture's own

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if self._unwinding:
            self._failed |= call.excinfo is not None and not call.excinfo.errisinstance(pytest.skip.Exception)
            self._end()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        self._end()

    def _begin(self) -> None:
        if not self._unwinding:
            self._unwinding = True
            self._stream.write("unwinding", process=self._process)

    def _end(self) -> None:
        if self._unwinding and not self._failed:
            self._unwinding = False
            self._stream.write("unwound", process=self._process)


class DistinctIds:
    """Adds Lanes' id to the reports of each test that shares pytest's id with another. xdist carries it along."""

    def __init__(self, ids: Mapping[pytest.Item, str]) -> None:
        self._ids = ids

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        if item in self._ids:
            outcome.get_result().lanes_id = self._ids[item]


class Results:
    def __init__(self, session: pytest.Session, stream: Stream, needs_import_guard: bool) -> None:
        self._session = session
        self._stream = stream
        self._reports: dict[tuple[str, int], list[pytest.TestReport]] = {}
        self._rerun: dict[tuple[str, int], pytest.TestReport] = {}
        self._interruption = ""
        self._failures = 0
        self._finished = False
        junit = session.config.getoption("xmlpath", None)
        stream.write(
            "started",
            hash_seed=os.environ.get("PYTHONHASHSEED", ""),
            junit=os.path.abspath(junit) if junit else None,
            lost_import_guard=needs_import_guard and not hasattr(SourceFileLoader, "lanes_import_guard"),
        )

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failures += 1
            details = report.longreprtext
            last = details.rstrip().rpartition("\n")[2]
            message = "collection failed: " + last.removeprefix("E ").strip()
            self._stream.write("broken", id=report.nodeid, message=message, details=details)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._stream.running(nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._failures += report.failed
        key = report.nodeid, id(getattr(report, "node", None))
        if report.outcome not in ("passed", "failed", "skipped"):  # a plugin is going to run it again
            self._reports.pop(key, None)
            self._rerun.setdefault(key, report)
            return
        self._reports.setdefault(key, []).append(report)
        if report.when in _LAST_PHASES:
            reports = self._reports.pop(key)
            file, line, _ = report.location
            test = getattr(report, "lanes_id", report.nodeid)
            is_unusual = key in self._rerun or _was_rerun(report) or test != report.nodeid
            if [(each.when, each.outcome) for each in reports] == _PLAIN_PASS and line and not is_unusual:
                self._stream.passed(test, sum([each.duration for each in reports]), file, line + 1)
            elif any(map(_gives_verdict, reports)):
                result = _result(reports, self._rerun.pop(key, None))
                self._stream.write("finished", id=test, pytest_id=report.nodeid, **result)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interruption = excinfo.exconly().rpartition("outcomes.")[2]

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interruption = excinfo.exconly()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """The exit code moves to the class, so that a hook that sets it shows even if it sets the same one."""
        type(session).exitstatus = vars(session).pop("exitstatus")
        self._finished = True
        yield

    def end(self) -> None:
        session = self._session
        assigned = self._finished and "exitstatus" in vars(session)
        if self._finished:
            vars(session).setdefault("exitstatus", session.exitstatus)
        limit = session.config.getoption("maxfail", 0)
        self._stream.write(
            "ended",
            code=int(session.exitstatus),
            at_failure_limit=bool(limit) and session.testsfailed >= limit,
            interruption=self._interruption,
            failed_by_a_hook=bool(session.exitstatus) and (assigned or session.testsfailed > self._failures),
        )


def _gives_verdict(report: pytest.TestReport) -> bool:
    return report.when != "teardown" and (report.when == "call" or not report.passed)


def _was_rerun(report: pytest.TestReport) -> bool:
    """Tell whether pytest-rerunfailures ran the test again. In a worker without xdist, it reports no earlier run."""
    return bool(getattr(report, "rerun", 0))


def _is_subtest(report: pytest.TestReport) -> bool:
    return hasattr(report, "context")


def _result(reports: list[pytest.TestReport], rerun: pytest.TestReport | None) -> dict[str, Any]:
    own = [report for report in reports if not _is_subtest(report)]
    file, line, _ = reports[0].location
    result = {
        "status": "passed",
        "seconds": sum(report.duration for report in own),
        "file": file,
        "line": None if line is None else line + 1,
    }
    # A unittest parent reports "passed" although a subtest has failed.
    if failures := [report for report in reports if report.failed]:
        result.update(_failure(failures), status="error" if failures[0].when in ("setup", "teardown") else "failed")
        result["output"] = "\n".join(f"--- {title} ---\n{text}" for title, text in reports[-1].sections)
    elif skips := [report for report in own if report.skipped]:
        result.update(status="skipped", message=skip_reason(skips[0]), expected_failure=_failed_as_expected(skips[0]))
    elif rerun is not None:
        result.update(_failure([rerun]), flaky=True)
    elif _was_rerun(reports[-1]):
        result.update(message="it passed when pytest-rerunfailures ran it again", flaky=True)
    return result


def _failed_as_expected(report: pytest.TestReport) -> bool:
    """Tell whether the test executed and failed as expected. With `xfail(run=False)`, it does not execute."""
    return hasattr(report, "wasxfail") and "[NOTRUN]" not in report.wasxfail


def _failure(reports: list[pytest.TestReport]) -> dict[str, str]:
    first = reports[0]
    crash = getattr(first.longrepr, "reprcrash", None)
    message = crash.message if crash else first.longreprtext.strip().partition("\n")[0]
    if first.when in ("setup", "teardown"):
        message = f"in {first.when}: {message}"
    texts = [f"{report.head_line}\n" * _is_subtest(report) + report.longreprtext for report in reports]
    return {"message": message, "details": "\n\n".join(texts)}


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected failure: {report.wasxfail}".rstrip(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, (tuple, list)) else report.longreprtext
    return reason.removeprefix("Skipped: ")
