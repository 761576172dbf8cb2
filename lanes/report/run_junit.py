"""The run's `junit.xml`. Whoever reads only this file never sees green for a red run."""

import os
from pathlib import Path

from lanes.junit.writer import JUnitWriter, Summary, open_junit_writer
from lanes.results import GREEN, PASSING, Case, JobResult, RunResult, Status


def write_junit(result: RunResult, folder: Path) -> None:
    problems = list(result.problems)
    with open_junit_writer(folder / "junit.xml") as document:
        for job in result.jobs:
            path = f"{folder}/{job.dir}/junit.xml"
            if job.dir and (job.tests.total or os.path.isfile(path)):
                problems += _copy(document, job, Path(path))
            if case := job_case(job):
                document.add_suite(job.id, [case])
        if not problems and result.outcome not in GREEN and not document.counts.failed + document.counts.errors:
            problems.append(f"The run ended as {result.outcome}, with exit code {result.exit_code}.")
        if problems:
            document.add_suite("lanes", problem_cases(problems))


def _copy(document: JUnitWriter, job: JobResult, path: Path) -> list[str]:
    if path.is_file() and document.append(path):
        return []
    # It is gone, or something other than Lanes wrote it.
    from lanes.junit.normalize import Normalizer

    summary = Summary()
    Normalizer(document, summary, f"{job.dir}/junit.xml", job=job.id).copy(path)
    return summary.unreadable


def job_case(job: JobResult) -> Case | None:
    """The case that stands for a job whose outcome none of its tests shows."""
    if job.explained_by_tests and job.tests.total:
        return None
    status: Status = "error"
    if job.outcome in PASSING:
        status = "passed"
    elif job.outcome in ("skipped", "failed"):
        status = job.outcome
    allowed = " (allowed to fail)" if job.allow_failure and job.outcome not in GREEN else ""
    return Case(
        classname="lanes.job",
        name=job.id,
        status=status,
        flaky=job.outcome == "flaky",
        seconds=job.seconds,
        message=": ".join(filter(None, (job.outcome + allowed, job.reason))),
        details="\n".join([*job.notes, *([f"To run it again: {job.rerun}"] if job.rerun else [])]),
    )


def problem_cases(problems: list[str]) -> list[Case]:
    return [
        Case(classname="lanes.run", name=f"problem {number}", status="error", message=problem)
        for number, problem in enumerate(problems, 1)
    ]
