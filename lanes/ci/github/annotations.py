"""Turns a run's problems, failed jobs, and failed, hung or flaky tests into GitHub annotations."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from lanes.ci.github.source_locations import SourceLocator
from lanes.junit.failure_causes import find_cause
from lanes.junit.failure_groups import pattern_of
from lanes.junit.writer import shortened
from lanes.report.causes import count_unlisted, job_causes, run_causes
from lanes.report.coverage_text import coverage_failures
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
    annotator = _Annotator(result, folder, SourceLocator(root, workspace))
    annotations = [Annotation("error", "Lanes", _format_message(problem)) for problem in result.problems]
    annotations += [Annotation("error", "Coverage", failure) for failure in coverage_failures(result)]
    annotations_by_job = [annotator.job_annotations(job) for job in result.jobs]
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


class _Annotator:
    """Makes the annotations of a run's jobs. A cause gets one annotation, however many tests and jobs have it."""

    def __init__(self, result: RunResult, folder: Path, locator: SourceLocator) -> None:
        self._folder = folder
        self._locator = locator
        self._causes = {shared.cause.id: shared for shared in run_causes(result.jobs)}
        self._annotated: set[tuple[Level, str]] = set()

    def job_annotations(self, job: JobResult) -> Iterator[Annotation]:
        """Yield an annotation for each new cause of the job's failed tests, and for each hung or flaky test.

        An annotation for the job itself comes first if the job failed, erred, was inconclusive or was flaky, and its
        test results do not show why. A job that passed although some of its trials did not gets a warning.
        """
        level: Level = "warning" if job.allow_failure or job.outcome in GREEN else "error"
        unexplained_failure = job.outcome in ("failed", "error", "inconclusive") and not job.explained_by_tests
        unexplained_flake = job.outcome == "flaky" and not job.tests.flaky
        has_excused_trials = job.outcome == "passed" and job.trials and job.trials.passed < job.trials.total
        if unexplained_failure or unexplained_flake or has_excused_trials:
            title = one_line(f"{job.id}: {job.outcome}", MAX_TITLE_LENGTH)
            yield Annotation(level, title, _format_message(job.reason or job.outcome))
        for test in job.hung_tests:
            stack = "\n".join(test.stack) or "The test was still running when the job timed out."
            case = Case(name=test.id, status="error", message=stack, file=test.file, line=test.line)
            yield self._annotation(level, f"Hung: {test.id} ({job.id})", case)
        for case in _failed_and_flaky_cases(job, self._folder):
            if case.flaky:
                yield self._annotation("warning", f"Flaky: {case.title} ({job.id})", case)
            elif annotation := self._cause_annotation(level, job, case):
                yield annotation

    def _cause_annotation(self, level: Level, job: JobResult, case: Case) -> Annotation | None:
        """Return the annotation for a failed test, or None if its cause has one already."""
        cause_id = (case.cause or find_cause(shortened(case))).id
        shared = self._causes.get(cause_id) or self._causes.get(pattern_of(cause_id))
        key = (level, shared.cause.id if shared else cause_id)
        if key in self._annotated:
            return None
        self._annotated.add(key)
        footer = f"{shared.describe_extent()} have this cause." if shared and shared.cause.count > 1 else ""
        return self._annotation(level, f"{case.title} ({job.id})", case, footer)

    def _annotation(self, level: Level, title: str, case: Case, footer: str = "") -> Annotation:
        message = "\n\n".join(filter(None, [case.message, case.details, footer])).strip() or case.status
        file, line = self._locator.locate(case)
        return Annotation(level, one_line(title, MAX_TITLE_LENGTH), _format_message(message), file, line)


def _failed_and_flaky_cases(job: JobResult, folder: Path) -> Iterator[Case]:
    """Yield a test for each cause that the job's result lists, then any failed tests of other causes, then flaky ones.

    The result lists only a few tests, so the job's `junit.xml` is read if they do not account for all.
    """
    causes = job_causes(job)
    for case, cause in causes:
        yield replace(case, cause=cause)
    if count_unlisted(job, causes) > 0:
        yield from (case for case in _read_job_cases(job, folder) if case.status in ("failed", "error"))
    if job.tests.flaky > len(job.flaky_tests):
        yield from (case for case in _read_job_cases(job, folder) if case.flaky)
    else:
        yield from job.flaky_tests


def _read_job_cases(job: JobResult, folder: Path) -> Iterator[Case]:
    from lanes.junit.reader import Unreadable, read_cases

    with suppress(Unreadable):
        yield from read_cases(folder / job.dir / "junit.xml")


def _format_message(text: str) -> str:
    """Return the text in printable form, without its middle if it is too long for an annotation."""
    return abridged("\n".join(printable_lines(text)), MAX_MESSAGE_LENGTH)
