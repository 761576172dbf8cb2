"""Writes a JUnit file suite by suite, with true totals on every suite, in constant memory."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct, field
from msgspec.structs import replace

from lanes.junit.markup import case_markup, decimal, labelled, legal_xml_text, start_tag, uncoloured
from lanes.outcome import Finding, FindingKind, findings_of
from lanes.results import Case, Counts, Status
from lanes.system.filesystem import atomic_write

ROOT_NAME = "lanes"
MAX_FAILURES = 20
MAX_TEXT_LENGTH = 8000

_BEGIN = f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="{ROOT_NAME}"'.encode()
_END = b"</testsuites>\n"
_TOTALS = re.compile(rb' tests="(\d+)" failures="(\d+)" errors="(\d+)" skipped="(\d+)" time="([\d.]+)" *>\n')
# Totals are known only at a suite's end, so its start tag leaves room for them.
_ROOM = 100
_BLOCK = 1 << 20


class Summary(Struct, kw_only=True):
    counts: Counts = field(default_factory=Counts)
    failures: list[Case] = []  # the first few, with long texts cut
    unreadable: list[str] = []  # each names a file and the cause
    unshown_failures: list[str] = []  # each names a file that claims a failure which none of its cases shows
    warnings: list[str] = []

    def findings(self) -> list[Finding]:
        """Return what is wrong with the files, apart from the cases that failed."""
        claimed = [Finding(FindingKind.COMMAND_FAILED, sentence, retry=True) for sentence in self.unshown_failures]
        return [*claimed, *findings_of(FindingKind.MISSING_EVIDENCE, self.unreadable)]

    def remember(self, failure: Case) -> None:
        if len(self.failures) < MAX_FAILURES:
            texts = {name: _cut(getattr(failure, name)) for name in ("message", "details", "output")}
            self.failures.append(replace(failure, **texts))


def _cut(text: str) -> str:
    half = MAX_TEXT_LENGTH // 2
    return uncoloured(legal_xml_text(text if len(text) <= MAX_TEXT_LENGTH else f"{text[:half]}\n[...]\n{text[-half:]}"))


class _OpenSuite(Struct):
    room_at: int
    seconds_stated: float | None = None
    seconds: float = 0.0
    counts: Counts = field(default_factory=Counts)


class JUnitWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._open: list[_OpenSuite] = []
        self._start(_BEGIN, None)

    @property
    def counts(self) -> Counts:
        """Of the suites that have ended."""
        return self._open[0].counts

    def start_suite(self, values: Mapping[str, str], seconds: float | None = None) -> None:
        """Without `seconds`, the suite took as long as its cases together."""
        self._start(legal_xml_text(start_tag("testsuite", values)).encode(), seconds)

    def end_suite(self) -> None:
        self._file.write(b"</testsuite>\n")
        suite = self._open.pop()
        self._credit(suite.counts, self._fill_in_totals(suite))

    def add_case(self, markup: str, status: Status, flaky: bool, seconds: float | None, expected_failure: bool) -> None:
        self._file.write(markup.encode())
        suite = self._open[-1]
        if status == "passed" and not flaky:  # nearly every case, and worth the shortcut
            suite.counts.total += 1
            suite.counts.passed += 1
        else:
            suite.counts.add(status, flaky, expected_failure)
        if seconds:
            suite.seconds += seconds

    def add_other(self, markup: str) -> None:
        self._file.write(markup.encode())

    def add_suite(self, name: str, cases: Iterable[Case]) -> None:
        self.start_suite({"name": name})
        for case in cases:
            flaky = case.flaky and case.status == "passed"
            self.add_case(case_markup(case), case.status, flaky, case.seconds, case.expected_failure)
        self.end_suite()

    def append(self, path: Path) -> bool:
        """Copy in the suites of a whole file that this class wrote, unparsed. False for any other file."""
        with path.open("rb") as source:
            totals = source.read(len(_BEGIN)) == _BEGIN and _TOTALS.fullmatch(source.read(_ROOM + 2))
            if not totals:
                return False
            start = source.tell()
            end = source.seek(-len(_END), os.SEEK_END)
            if source.read() != _END:
                return False
            source.seek(start)
            for position in range(start, end, _BLOCK):
                self._file.write(source.read(min(_BLOCK, end - position)))
        total, failed, errors, skipped = map(int, totals.groups()[:4])
        passed = total - failed - errors - skipped
        counts = Counts(total=total, passed=passed, failed=failed, errors=errors, skipped=skipped)
        self._credit(counts, float(totals[5]))
        return True

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Takes back the top-level suites written inside, if that fails."""
        position, root = self._file.tell(), replace(self._open[0])
        try:
            yield
        except Exception:
            self._file.seek(position)
            self._file.truncate()
            self._open = [root]
            raise

    def finish(self) -> None:
        self._file.write(_END)
        self._fill_in_totals(self._open[0])

    def _start(self, tag: bytes, seconds: float | None) -> None:
        self._file.write(tag)
        self._open.append(_OpenSuite(self._file.tell(), seconds))
        self._file.write(b" " * _ROOM + b">\n")

    def _credit(self, counts: Counts, seconds: float) -> None:
        parent = self._open[-1]
        parent.counts = Counts.sum((parent.counts, counts))
        parent.seconds += seconds

    def _fill_in_totals(self, suite: _OpenSuite) -> float:
        seconds = suite.seconds if suite.seconds_stated is None else suite.seconds_stated
        counts = suite.counts
        totals = (
            f' tests="{counts.total}" failures="{counts.failed}" errors="{counts.errors}"'
            f' skipped="{counts.skipped}" time="{decimal(seconds)}"'
        )
        self._file.seek(suite.room_at)
        self._file.write(totals.encode())
        self._file.seek(0, os.SEEK_END)
        return seconds


@contextmanager
def open_junit_writer(target: Path) -> Iterator[JUnitWriter]:
    """The file appears whole or not at all."""
    with atomic_write(target) as file:
        document = JUnitWriter(file)
        yield document
        document.finish()


def write_cases(cases: Iterable[Case], target: Path, *, job: str, label: str) -> Summary:
    """Write a job's `junit.xml` from cases that are already masked and not yet labelled."""
    summary = Summary()

    def named() -> Iterator[Case]:
        for case in cases:
            case = replace(case, name=labelled(case.name, label))
            if case.status in ("failed", "error"):
                summary.remember(case)
            yield case

    with open_junit_writer(target) as document:
        document.add_suite(job, named())
    summary.counts = document.counts
    return summary
