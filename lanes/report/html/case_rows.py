"""Every test case, as the page's rows."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from lanes.junit.markup import ID
from lanes.report.html.size_budget import SizeBudget
from lanes.report.sanitize import one_line
from lanes.results import Case, JobResult

BATCH = 1000
ROOM = 8_000_000
MAX_TITLE_LENGTH = 1000
MAX_MESSAGE_LENGTH = 2000
MAX_DETAILS_LENGTH = 20_000
SHORT_MESSAGE = 160

# Nearly every case is a pass with nothing inside it and only printable ASCII in its names. In a file that Lanes wrote,
# which has no comments or CDATA, a pattern finds those in a fraction of the parser's time.
_NAME = "([ !#-%'-~]{0,400}+)"
_PLAIN_PASS = (
    rf'<testcase(?: classname="{_NAME}"| name="{_NAME}"| {ID}="{_NAME}"| time="(\d{{1,8}}(?:\.\d+)?)"'
    r'| file="[^"]*"| line="\d+")+/>\n'
)

# Title, outcome and seconds; then, unless it simply passed: message, details, output and location.
Row = tuple[str | float | None, ...]


def case_batches(jobs: Sequence[JobResult], folder: Path, seconds: float) -> Iterator[tuple[str, list[Row]]]:
    """Job ids, each with some of that job's rows. After `seconds`, only the failures that the results hold."""
    deadline = time.monotonic() + seconds
    room = SizeBudget(ROOM)
    for job in jobs:
        rows = _rows(job, folder, room, deadline)
        while batch := list(islice(rows, BATCH)):
            yield job.id, batch


def _rows(job: JobResult, folder: Path, room: SizeBudget, deadline: float) -> Iterator[Row]:
    unlisted = {(case.classname, case.name): case for case in job.failures}
    if job.tests.total and time.monotonic() < deadline:
        from lanes.junit.reader import Unreadable, read_cases

        passes = _PlainPasses()
        with suppress(Unreadable):  # the page says how many tests it lacks
            for case in read_cases(folder / job.dir / "junit.xml", passes.take_out):
                yield from passes.hand_over()
                unlisted.pop((case.classname, case.name), None)
                yield _row(case, room)
                if time.monotonic() > deadline:
                    break
            else:
                unlisted.clear()
        yield from passes.hand_over()
    yield from (_row(case, room) for case in unlisted.values())


class _PlainPasses:
    def __init__(self) -> None:
        self._rows: list[Row] = []

    def take_out(self, piece: str) -> str:
        """Returns the rest for the parser, which includes a case that the piece cuts in two."""
        found = re.split(_PLAIN_PASS, piece)
        self._rows += [
            (
                Case(classname=classname, name=name or "", id=id, status="passed").title,
                "passed",
                seconds and round(float(seconds), 3),
            )
            for classname, name, id, seconds in zip(*(found[group::5] for group in range(1, 5)), strict=True)
        ]
        return "".join(found[::5])

    def hand_over(self) -> list[Row]:
        rows, self._rows = self._rows, []
        return rows


def _row(case: Case, room: SizeBudget) -> Row:
    seconds = None if case.seconds is None else round(case.seconds, 3)
    outcome = "flaky" if case.flaky else case.status
    start = (one_line(case.title, MAX_TITLE_LENGTH), outcome, seconds)
    if outcome == "passed":
        return start
    if outcome == "skipped":
        return (*start, one_line(case.message or case.details, SHORT_MESSAGE))
    return (
        *start,
        room.fit(case.message, MAX_MESSAGE_LENGTH, least=SHORT_MESSAGE),
        room.fit(case.details, MAX_DETAILS_LENGTH),
        room.fit(case.output, MAX_DETAILS_LENGTH),
        one_line(f"{case.file}:{case.line}" if case.line else case.file, MAX_TITLE_LENGTH),
    )
