"""Writes a JUnit file suite by suite, in constant memory, with correct totals on every suite."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec import Struct, field
from msgspec.structs import replace

from lanes.junit.markup import case_markup, format_seconds, labelled, legal_xml_text, start_tag, uncoloured
from lanes.outcome import Finding, FindingKind, findings_of
from lanes.results import Case, Counts, Status
from lanes.system.filesystem import atomic_write
from lanes.text import abridged

if TYPE_CHECKING:
    from lanes.junit.failure_groups import FailureGroups

ROOT_NAME = "lanes"
MAX_FLAKY_TESTS = 20
MAX_TEXT_LENGTH = 8000

_BEGIN = f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="{ROOT_NAME}"'.encode()
_END = b"</testsuites>\n"
_TOTALS = re.compile(rb' tests="(\d+)" failures="(\d+)" errors="(\d+)" skipped="(\d+)" time="([\d.]+)" *>\n')
# Totals are known only at a suite's end, so its start tag leaves room for them.
_TOTALS_WIDTH = 100
_BLOCK = 1 << 20


class Summary(Struct, kw_only=True):
    """The counts, failures and problems that were found while a job's `junit.xml` was written."""

    counts: Counts = field(default_factory=Counts)
    groups: "FailureGroups | None" = None  # The first failure creates this, so a green job need not import it.
    flaky_tests: list[Case] = []  # The first few, with long texts shortened.
    unreadable: list[str] = []  # A sentence about each file that could not be read.
    unshown_failures: list[str] = []  # A sentence about each file that claims a failure but has no failed case.
    warnings: list[str] = []

    @property
    def failures(self) -> list[Case]:
        """A few failed cases that show the different causes, with long texts shortened."""
        return self.groups.listed() if self.groups else []

    def findings(self) -> list[Finding]:
        """Return a finding for each file that is unreadable, or that states a failure but has no failed case."""
        claimed = [Finding(FindingKind.COMMAND_FAILED, sentence, retry=True) for sentence in self.unshown_failures]
        return [*claimed, *findings_of(FindingKind.MISSING_EVIDENCE, self.unreadable)]

    def add_case(self, case: Case) -> None:
        """Record a case if it failed or was flaky."""
        if case.status in ("failed", "error"):
            self._failure_groups().add(shortened(case))
        elif case.flaky and case.status == "passed" and len(self.flaky_tests) < MAX_FLAKY_TESTS:
            self.flaky_tests.append(shortened(case))

    def add_cases_of(self, other: "Summary") -> None:
        """Record the failed and flaky cases of another summary."""
        if other.groups:
            self._failure_groups().add_listed(other.failures)
        self.flaky_tests = [*self.flaky_tests, *other.flaky_tests][:MAX_FLAKY_TESTS]

    def _failure_groups(self) -> "FailureGroups":
        if self.groups is None:
            from lanes.junit.failure_groups import FailureGroups

            self.groups = FailureGroups()
        return self.groups


def shortened(case: Case) -> Case:
    """Return a copy of the case whose texts are short enough for `result.json`, and have no colour codes."""
    texts = {}
    for name in ("message", "details", "output"):
        texts[name] = uncoloured(legal_xml_text(abridged(getattr(case, name), MAX_TEXT_LENGTH)))
    return replace(case, **texts)


class _OpenSuite(Struct):
    """The running totals of a suite whose end tag has not been written yet."""

    totals_position: int
    seconds_stated: float | None = None
    seconds: float = 0.0
    counts: Counts = field(default_factory=Counts)


class JUnitWriter:
    """Writes suites and cases to a file, and goes back to fill in each suite's totals when the suite ends."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._open: list[_OpenSuite] = []
        self._start(_BEGIN, None)

    @property
    def counts(self) -> Counts:
        """The counts of the cases in all top-level suites that have ended."""
        return self._open[0].counts

    def start_suite(self, values: Mapping[str, str], seconds: float | None = None) -> None:
        """Begin a suite with these attributes. Without `seconds`, its time is the sum of its cases' times."""
        self._start(legal_xml_text(start_tag("testsuite", values)).encode(), seconds)

    def end_suite(self) -> None:
        """End the innermost open suite, and write its totals into its start tag."""
        self._file.write(b"</testsuite>\n")
        suite = self._open.pop()
        self._add_to_parent(suite.counts, self._fill_in_totals(suite))

    def add_case(
        self, markup: str, status: Status, flaky: bool, seconds: float | None, expected_failure: bool, reused: bool
    ) -> None:
        """Write a case that is already XML text, and count it in the innermost open suite."""
        self._file.write(markup.encode())
        suite = self._open[-1]
        suite.counts.add(status, flaky, expected_failure, reused)
        if seconds:
            suite.seconds += seconds

    def add_other(self, markup: str) -> None:
        """Write XML text that is neither a suite nor a case, such as `properties`."""
        self._file.write(markup.encode())

    def add_suite(self, name: str, cases: Iterable[Case]) -> None:
        """Write a whole suite that holds these cases."""
        self.start_suite({"name": name})
        for case in cases:
            flaky = case.flaky and case.status == "passed"
            self.add_case(case_markup(case), case.status, flaky, case.seconds, case.expected_failure, case.reused)
        self.end_suite()

    def append(self, path: Path) -> bool:
        """Copy the suites of a file that another `JUnitWriter` wrote, without parsing them.

        Return False, and copy nothing, if the file is incomplete or another program wrote it.
        """
        with path.open("rb") as source:
            if source.read(len(_BEGIN)) != _BEGIN:
                return False
            totals = _TOTALS.fullmatch(source.read(_TOTALS_WIDTH + 2))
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
        self._add_to_parent(counts, float(totals[5]))
        return True

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Remove whatever the `with` block wrote if the block raises. Use it only between top-level suites."""
        position = self._file.tell()
        root = replace(self._open[0])
        try:
            yield
        except Exception:
            self._file.seek(position)
            self._file.truncate()
            self._open = [root]
            raise

    def finish(self) -> None:
        """End the root element, and write the totals of the whole file."""
        self._file.write(_END)
        self._fill_in_totals(self._open[0])

    def _start(self, tag: bytes, seconds: float | None) -> None:
        self._file.write(tag)
        self._open.append(_OpenSuite(self._file.tell(), seconds))
        self._file.write(b" " * _TOTALS_WIDTH + b">\n")

    def _add_to_parent(self, counts: Counts, seconds: float) -> None:
        parent = self._open[-1]
        parent.counts = Counts.sum((parent.counts, counts))
        parent.seconds += seconds

    def _fill_in_totals(self, suite: _OpenSuite) -> float:
        """Write a suite's totals into the space left in its start tag, and return its time in seconds."""
        seconds = suite.seconds if suite.seconds_stated is None else suite.seconds_stated
        counts = suite.counts
        totals = (
            f' tests="{counts.total}" failures="{counts.failed}" errors="{counts.errors}"'
            f' skipped="{counts.skipped}" time="{format_seconds(seconds)}"'
        )
        self._file.seek(suite.totals_position)
        self._file.write(totals.encode())
        self._file.seek(0, os.SEEK_END)
        return seconds


@contextmanager
def open_junit_writer(target: Path) -> Iterator[JUnitWriter]:
    """Yield a writer for `target`. The file appears only when the `with` block ends without an error."""
    with atomic_write(target) as file:
        writer = JUnitWriter(file)
        yield writer
        writer.finish()


def write_cases(cases: Iterable[Case], target: Path, *, job: str, label: str) -> Summary:
    """Write a job's `junit.xml` from cases that are already masked, adding the job's label to their names."""
    summary = Summary()

    def labelled_cases() -> Iterator[Case]:
        for case in cases:
            if label or not case.name.isprintable():
                case = replace(case, name=labelled(case.name, label))
            if case.status != "passed" or case.flaky:
                summary.add_case(case)
            yield case

    with open_junit_writer(target) as writer:
        writer.add_suite(job, labelled_cases())
    summary.counts = writer.counts
    return summary
