"""Writes the run's `junit.xml`, which combines the test cases of all jobs.

A red run always has a failed or errored case in this file, so a tool that reads nothing else cannot show it as green.
"""

import os
from pathlib import Path

from lanes.junit.writer import JUnitWriter, Summary, open_junit_writer
from lanes.report.coverage_text import coverage_failures
from lanes.results import GREEN, PASSING, Case, JobResult, RunResult, Status


def write_junit(result: RunResult, folder: Path) -> None:
    """Write `junit.xml` in the run folder, with each job's tests and a case for each problem of the run."""
    problems = list(result.problems)
    with open_junit_writer(folder / "junit.xml") as document:
        for job in result.jobs:
            path = f"{folder}/{job.dir}/junit.xml"
            if job.dir and (job.tests.total or os.path.isfile(path)):
                problems += _copy_job_tests(document, job, Path(path))
            if case := job_case(job):
                document.add_suite(job.id, [case])
        if failed_coverage := coverage_cases(result):
            document.add_suite("coverage", failed_coverage)
        looks_green = not (problems or document.counts.failed or document.counts.errors)
        if looks_green and result.outcome not in GREEN:
            problems.append(f"The run ended as {result.outcome}, with exit code {result.exit_code}.")
        if problems:
            document.add_suite("lanes", problem_cases(problems))


def _copy_job_tests(document: JUnitWriter, job: JobResult, path: Path) -> list[str]:
    """Copy a job's `junit.xml` into the run's document. Return an error message for it if it is unreadable."""
    if path.is_file() and document.append(path):
        return []
    # The file is missing, or something other than Lanes wrote it, so it cannot be appended without parsing.
    from lanes.junit.normalize import Normalizer

    summary = Summary()
    Normalizer(document, summary, f"{job.dir}/junit.xml", job=job.id).copy(path)
    return summary.unreadable


def job_case(job: JobResult) -> Case | None:
    """Return a test case that represents the job itself, or None if the job's own tests already show its outcome."""
    if job.explained_by_tests and job.tests.total:
        return None
    status: Status = "error"
    if job.outcome in PASSING:
        status = "passed"
    elif job.outcome in ("skipped", "failed"):
        status = job.outcome
    message: str = job.outcome
    if job.allow_failure and job.outcome not in GREEN:
        message += " (allowed to fail)"
    if job.reason:
        message += f": {job.reason}"
    details = list(job.notes)
    output = ""
    if job.trials:
        from lanes.report.trial_lines import trial_lines

        output = "\n".join(str(line).strip() for line in trial_lines(job))
    if job.rerun:
        details.append(f"To run it again: {job.rerun}")
    return Case(
        classname="lanes.job",
        name=job.id,
        status=status,
        flaky=job.outcome == "flaky",
        seconds=job.seconds,
        message=message,
        details="\n".join(details),
        output=output,
    )


def coverage_cases(result: RunResult) -> list[Case]:
    """Return a failed test case if the run's coverage misses its threshold, and otherwise no case."""
    return [
        Case(classname="lanes.run", name="coverage", status="failed", message=message)
        for message in coverage_failures(result)
    ]


def problem_cases(problems: list[str]) -> list[Case]:
    """Return a test case with the status "error" for each message in a run's `problems`, such as a failed upload."""
    return [
        Case(classname="lanes.run", name=f"problem {number}", status="error", message=problem)
        for number, problem in enumerate(problems, 1)
    ]
