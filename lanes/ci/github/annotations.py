"""What deserves an annotation, most important first."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Literal

from msgspec import Struct

from lanes.ci.github.source_locations import Checkout
from lanes.report.sanitize import one_line, printable_lines
from lanes.results import GREEN, Case, JobResult, RunResult
from lanes.text import abridged

MOST = 1000
MAX_IN_A_STEP = 10  # of each level; the runner drops the rest without a word
MAX_MESSAGE_LENGTH = 4000
MAX_TITLE_LENGTH = 255

Level = Literal["error", "warning"]


class Annotation(Struct, frozen=True):
    level: Level
    title: str
    message: str
    file: str = ""  # relative to the repository
    line: int = 0


def annotations(result: RunResult, folder: Path, root: Path, workspace: Path) -> list[Annotation]:
    """Jobs take turns, so that one with many failures does not crowd out the others."""
    checkout = Checkout(root, workspace)
    problems = (Annotation("error", "Lanes", _message(problem)) for problem in result.problems)
    turns = zip_longest(*(_of_job(job, folder, checkout) for job in result.jobs))
    return list(islice(chain(problems, filter(None, chain.from_iterable(turns))), MOST))


def within_step_limits(found: list[Annotation]) -> Iterator[Annotation]:
    levels: tuple[Level, ...] = ("error", "warning")
    for level in levels:
        shown = [one for one in found if one.level == level]
        if len(shown) > MAX_IN_A_STEP:
            shown[MAX_IN_A_STEP - 1 :] = [Annotation(level, "Lanes", "There are more. report.html has them all.")]
        yield from shown


def _of_job(job: JobResult, folder: Path, checkout: Checkout) -> Iterator[Annotation]:
    level: Level = "warning" if job.allow_failure or job.outcome in GREEN else "error"
    unexplained = job.outcome in ("failed", "error", "inconclusive") and not job.explained_by_tests
    if unexplained or (job.outcome == "flaky" and not job.tests.flaky):
        yield Annotation(
            level, one_line(f"{job.id}: {job.outcome}", MAX_TITLE_LENGTH), _message(job.reason or job.outcome)
        )
    for case in _troubled_cases(job, folder):
        title = one_line(f"{'Flaky: ' if case.flaky else ''}{case.title} ({job.id})", MAX_TITLE_LENGTH)
        message = _message(f"{case.message}\n\n{case.details}".strip() or case.status)
        yield Annotation("warning" if case.flaky else level, title, message, *checkout.locate(case))


def _troubled_cases(job: JobResult, folder: Path) -> list[Case]:
    number = job.tests.failed + job.tests.errors + job.tests.flaky
    if number > len(job.failures):
        from lanes.junit.reader import Unreadable, read_cases

        with suppress(Unreadable):
            every = read_cases(folder / job.dir / "junit.xml")
            troubled = (case for case in every if case.flaky or case.status in ("failed", "error"))
            return sorted(islice(troubled, min(number, MOST)), key=lambda case: case.flaky)
    return job.failures


def _message(text: str) -> str:
    return abridged("\n".join(printable_lines(text)), MAX_MESSAGE_LENGTH)
