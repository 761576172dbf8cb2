"""Turns a run's problems, failed jobs, and failed or flaky tests into GitHub annotations."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from lanes.ci.github.source_locations import SourceLocator
from lanes.report.sanitize import one_line, printable_lines
from lanes.results import GREEN, Case, JobResult, RunResult
from lanes.text import abridged

MAX_ANNOTATIONS = 1000

# For each step, GitHub's runner keeps 10 annotations of each level and silently drops the rest. It also cuts a message
# at 4,096 characters. See `_maxCountPerIssueType` and `_maxIssueMessageLength` in
# https://github.com/actions/runner/blob/main/src/Runner.Worker/ExecutionContext.cs
MAX_PER_LEVEL_IN_STEP = 10
MAX_MESSAGE_LENGTH = 4000

# The Checks API limits an annotation's title: https://docs.github.com/en/rest/checks/runs#create-a-check-run
MAX_TITLE_LENGTH = 255

Level = Literal["error", "warning"]


class Annotation(Struct, frozen=True):
    """A message that GitHub shows on the run's page, and next to the source line if `file` is set."""

    level: Level
    title: str
    message: str
    file: str = ""  # This is relative to the top of the repository.
    line: int = 0


def build_annotations(result: RunResult, folder: Path, root: Path, workspace: Path) -> list[Annotation]:
    """Return up to `MAX_ANNOTATIONS` annotations for the run, the most important first.

    The run's own problems come first. Then the jobs take turns, so that one with many failures does not crowd out the
    others. `root` is the project's root, and `workspace` is the top of the repository.
    """
    locator = SourceLocator(root, workspace)
    annotations = [Annotation("error", "Lanes", _format_message(problem)) for problem in result.problems]
    annotations_by_job = [_job_annotations(job, folder, locator) for job in result.jobs]
    for next_of_each_job in zip_longest(*annotations_by_job):
        annotations += [annotation for annotation in next_of_each_job if annotation is not None]
        if len(annotations) >= MAX_ANNOTATIONS:
            break
    return annotations[:MAX_ANNOTATIONS]


def within_step_limits(annotations: list[Annotation]) -> Iterator[Annotation]:
    """Yield at most 10 errors and 10 warnings, which is all that GitHub shows for one step.

    If a level has more than 10, its first 9 are followed by an annotation that points to `report.html`.
    """
    for level in get_args(Level):
        of_level = [annotation for annotation in annotations if annotation.level == level]
        if len(of_level) <= MAX_PER_LEVEL_IN_STEP:
            yield from of_level
        else:
            yield from of_level[: MAX_PER_LEVEL_IN_STEP - 1]
            yield Annotation(level, "Lanes", "There are more. report.html has them all.")


def _job_annotations(job: JobResult, folder: Path, locator: SourceLocator) -> Iterator[Annotation]:
    """Yield an annotation for each of the job's failed or flaky tests.

    An annotation for the job itself comes first if the job failed, erred, was inconclusive or was flaky, and its test
    results do not show why.
    """
    level: Level = "warning" if job.allow_failure or job.outcome in GREEN else "error"
    unexplained_failure = job.outcome in ("failed", "error", "inconclusive") and not job.explained_by_tests
    unexplained_flake = job.outcome == "flaky" and not job.tests.flaky
    if unexplained_failure or unexplained_flake:
        title = one_line(f"{job.id}: {job.outcome}", MAX_TITLE_LENGTH)
        yield Annotation(level, title, _format_message(job.reason or job.outcome))
    for case in _failed_and_flaky_cases(job, folder):
        title = f"{case.title} ({job.id})"
        case_level = level
        if case.flaky:
            title = f"Flaky: {title}"
            case_level = "warning"
        message = _format_message(f"{case.message}\n\n{case.details}".strip() or case.status)
        file, line = locator.locate(case)
        yield Annotation(case_level, one_line(title, MAX_TITLE_LENGTH), message, file, line)


def _failed_and_flaky_cases(job: JobResult, folder: Path) -> list[Case]:
    """Return the job's failed tests, then its flaky ones.

    `job.failures` holds only the first few, so the job's `junit.xml` is read if there are more.
    """
    total = job.tests.failed + job.tests.errors + job.tests.flaky
    if total > len(job.failures):
        from lanes.junit.reader import Unreadable, read_cases

        with suppress(Unreadable):
            all_cases = read_cases(folder / job.dir / "junit.xml")
            cases = (case for case in all_cases if case.flaky or case.status in ("failed", "error"))
            return sorted(islice(cases, min(total, MAX_ANNOTATIONS)), key=lambda case: case.flaky)
    return job.failures


def _format_message(text: str) -> str:
    """Return the text in printable form, without its middle if it is too long for an annotation."""
    return abridged("\n".join(printable_lines(text)), MAX_MESSAGE_LENGTH)
