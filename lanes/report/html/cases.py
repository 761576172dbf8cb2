"""Every test case, as the page's rows."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

from lanes.report.html.room import Room
from lanes.report.text import one_line
from lanes.results import Case, JobResult

BATCH = 1000
ROOM = 8_000_000
LONGEST_TITLE = 1000
LONGEST_MESSAGE = 2000
LONGEST_DETAILS = 20_000
SHORT_MESSAGE = 160

# Title, outcome and seconds; then, unless it simply passed: message, details, output and location.
Row = tuple[str | float | None, ...]


def case_batches(jobs: Sequence[JobResult], folder: Path, seconds: float) -> Iterator[tuple[str, list[Row]]]:
    """Job ids, each with some of that job's rows. After `seconds`, only the failures that the results hold."""
    deadline = time.monotonic() + seconds
    room = Room(ROOM)
    for job in jobs:
        rows = (_row(case, room) for case in _cases(job, folder, deadline))
        while batch := list(islice(rows, BATCH)):
            yield job.id, batch


def _cases(job: JobResult, folder: Path, deadline: float) -> Iterator[Case]:
    unlisted = {(case.classname, case.name): case for case in job.failures}
    if job.tests.total and time.monotonic() < deadline:
        from lanes.junit.reader import Unreadable, cases

        with suppress(Unreadable):  # the page says how many tests it lacks
            for case in takewhile(lambda _: time.monotonic() < deadline, cases(folder / job.dir / "junit.xml")):
                if unlisted:
                    unlisted.pop((case.classname, case.name), None)
                yield case
            if time.monotonic() < deadline:
                return
    yield from unlisted.values()


def _row(case: Case, room: Room) -> Row:
    seconds = None if case.seconds is None else round(case.seconds, 3)
    outcome = "flaky" if case.flaky else case.status
    start = (one_line(case.title, LONGEST_TITLE), outcome, seconds)
    if outcome == "passed":
        return start
    if outcome == "skipped":
        return (*start, one_line(case.message or case.details, SHORT_MESSAGE))
    return (
        *start,
        room.fit(case.message, LONGEST_MESSAGE, least=SHORT_MESSAGE),
        room.fit(case.details, LONGEST_DETAILS),
        room.fit(case.output, LONGEST_DETAILS),
        one_line(f"{case.file}:{case.line}" if case.line else case.file, LONGEST_TITLE),
    )
