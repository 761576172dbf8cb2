"""Converts every test case of a run into a compact row for `report.html`."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.junit.markup import ID, REUSED
from lanes.report.sanitize import one_line
from lanes.results import Case, JobResult

if TYPE_CHECKING:
    from lanes.report.html.failure_fields import FailureFields

ROWS_PER_BATCH = 1000
MAX_TITLE_LENGTH = 1000
MAX_SKIP_REASON_LENGTH = 160

# A "plain pass" is a passed case with no child elements and only printable ASCII in its names. Nearly every case is
# one, and this pattern finds them in a fraction of the XML parser's time. That is safe only because Lanes wrote the
# file, so it has no comments or CDATA in which the pattern could match.
_ASCII_VALUE = "([ !#-%'-~]{0,400}+)"
_PLAIN_PASS = (
    rf'<testcase(?: classname="{_ASCII_VALUE}"| name="{_ASCII_VALUE}"| {ID}="{_ASCII_VALUE}"'
    r'| time="(\d{1,8}(?:\.\d+)?)"| file="[^"]*"| line="\d+")+'
    rf'( {REUSED}="true")?/>\n'
)

# A row holds a test's title, its outcome, its seconds, and 1 if its result was reused or else 0. A skipped test adds
# its message. A failed or flaky test adds its message, details, output and location, and a failed test also the id and
# the origin of its cause.
# assets/data.js reads the fields in this order.
Row = tuple[str | float | None, ...]


def case_batches(jobs: Sequence[JobResult], folder: Path, max_seconds: float) -> Iterator[tuple[str, list[Row]]]:
    """Yield a row of the HTML report for each test, in batches that are each paired with the id of their job.

    Once `max_seconds` have passed, no more JUnit XML is read. The remaining jobs then get rows only for the few failed
    or flaky tests that their results list.
    """
    deadline = time.monotonic() + max_seconds
    builder = _RowBuilder(jobs)
    for job in jobs:
        rows = _job_rows(job, folder, builder, deadline)
        while batch := list(islice(rows, ROWS_PER_BATCH)):
            yield job.id, batch


def _job_rows(job: JobResult, folder: Path, builder: "_RowBuilder", deadline: float) -> Iterator[Row]:
    """Yield a row for each case in the job's `junit.xml`.

    If the file is unreadable or the deadline passes, the failures that were not reached come from `job.failures`.
    """
    unlisted_failures = {(case.classname, case.name): case for case in (*job.failures, *job.flaky_tests)}
    if job.tests.total and time.monotonic() < deadline:
        from lanes.junit.reader import Unreadable, read_cases

        prefilter = _PlainPassFilter()
        with suppress(Unreadable):  # The page itself says how many tests it could not list.
            for case in read_cases(folder / job.dir / "junit.xml", prefilter.remove_plain_passes):
                yield from prefilter.take_rows()
                unlisted_failures.pop((case.classname, case.name), None)
                yield builder.row(case)
                if time.monotonic() > deadline:
                    break
            else:
                unlisted_failures.clear()
        yield from prefilter.take_rows()
    for case in unlisted_failures.values():
        yield builder.row(case)


class _PlainPassFilter:
    """Extracts simple passed test cases from JUnit XML with a regex, which is much faster than the XML parser."""

    def __init__(self) -> None:
        self._rows: list[Row] = []

    def remove_plain_passes(self, chunk: str) -> str:
        """Store a row for each passed case that matches `_PLAIN_PASS`, and return the XML without those cases.

        A case that is split between two chunks does not match, so the parser reads it as usual.
        """
        # After the first piece, each match gives its five groups and then the XML up to the next match.
        pieces = iter(re.split(_PLAIN_PASS, chunk))
        rest = [next(pieces)]
        for classname, name, test_id, time_text, reused, following in zip(*[pieces] * 6, strict=True):
            title = test_id or Case(classname=classname, name=name or "", status="passed").title
            seconds = round(float(time_text), 3) if time_text else None
            self._rows.append((title, "passed", seconds, 1 if reused else 0))
            rest.append(following)
        return "".join(rest)

    def take_rows(self) -> list[Row]:
        """Return the rows that were stored since the last call."""
        rows, self._rows = self._rows, []
        return rows


class _RowBuilder:
    """Builds the rows of one page."""

    def __init__(self, jobs: Sequence[JobResult]) -> None:
        self._jobs = jobs

    def row(self, case: Case) -> Row:
        title = one_line(case.title, MAX_TITLE_LENGTH)
        outcome = "flaky" if case.flaky else case.status
        seconds = None if case.seconds is None else round(case.seconds, 3)
        start = (title, outcome, seconds, int(case.reused))
        if outcome == "passed":
            return start
        if outcome == "skipped":
            return *start, one_line(case.message or case.details, MAX_SKIP_REASON_LENGTH)
        return *start, *self._failure_fields.of(case)

    @cached_property
    def _failure_fields(self) -> "FailureFields":
        from lanes.report.html.failure_fields import FailureFields  # A green run need not import this.

        return FailureFields(self._jobs)
