"""Derives a run's totals, outcome and exit code from the results of its jobs."""

from collections.abc import Sequence

from lanes.errors import EXIT_FAILED, EXIT_INCONCLUSIVE, EXIT_USAGE
from lanes.outcome import worst
from lanes.results import GREEN, Counts, JobResult, Outcome, RunResult
from lanes.text import list_briefly


def conclude(run: RunResult) -> RunResult:
    """Fill in the run's totals, outcome and exit code, and return the run. This may be called again after a change."""
    _add_up_jobs(run)
    if run.signal:
        run.outcome = "cancelled"
        run.exit_code = 128 + run.signal
    elif run.misuse:
        run.outcome = "error"
        run.exit_code = EXIT_USAGE
    else:
        run.outcome = _combined_outcome(run)
        run.exit_code = exit_code_for(run.outcome)
    return run


def exit_code_for(outcome: Outcome) -> int:
    """Return the exit code of a command that ends with this outcome."""
    if outcome in GREEN:
        return 0
    return EXIT_INCONCLUSIVE if outcome == "inconclusive" else EXIT_FAILED


def nothing_tested_problem(suite_jobs: Sequence[JobResult]) -> str | None:
    """Return an error message if every job with a suite skipped itself, as with `session.skip()`, and else None.

    Jobs that Lanes skipped, for example because of `os`, are ignored. It is no error if none of the jobs requires a
    test through `min_tests`. The caller applies this rule only on CI.
    """
    started = [job for job in suite_jobs if job.skipped_for in ("", "session")]
    all_skipped = all(job.skipped_for for job in started)
    requires_tests = any(job.min_tests for job in started)
    if not (all_skipped and requires_tests):
        return None
    return (
        f"No test ran: every job with a suite skipped itself ({list_briefly([job.id for job in started])}). "
        "Give CI what they need, or allow this with 'min_tests: 0'."
    )


def counts_against(job: JobResult) -> bool:
    """Return whether the job's outcome makes its run red: it is not green, and the job lacks `allow_failure`."""
    return job.outcome not in GREEN and not job.allow_failure


def _add_up_jobs(run: RunResult) -> None:
    """Copy the jobs' problems, audit findings and `narrowed` entries into `run`, and sum their test counts."""
    problems = list(run.problems)
    missing = set(run.audit.missing)
    duplicated = set(run.audit.duplicated)
    narrowed = []
    for job in run.jobs:
        problems += job.problems
        missing.update(job.audit.missing)
        duplicated.update(job.audit.duplicated)
        narrowed += job.narrowed
    run.tests = Counts.sum(job.tests for job in run.jobs)
    run.problems = list(dict.fromkeys(problems))
    run.audit.missing = sorted(missing)
    run.audit.duplicated = sorted(duplicated)
    if narrowed:
        run.scope.narrowed = list(dict.fromkeys([*run.scope.narrowed, *narrowed]))
        run.scope.cells_left_out = None


def _combined_outcome(run: RunResult) -> Outcome:
    """Return the worst outcome among the jobs that make the run red, or else `passed` or `skipped`.

    A blocked job counts with the outcome of the job that blocked it, and a problem of the run counts as `error`. A
    missed coverage threshold counts as `failed`.
    """
    red_outcomes = {job.cause or job.outcome for job in run.jobs if counts_against(job)}
    if run.coverage and run.coverage.verdict == "missed":
        red_outcomes.add("failed")
    if run.problems:
        red_outcomes.add("error")
    if red_outcomes:
        return worst(red_outcomes)
    if run.jobs and all(job.outcome == "skipped" for job in run.jobs):
        return "skipped"
    return "passed"
