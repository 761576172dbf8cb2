"""A run's outcome and exit code, from its jobs."""

from collections.abc import Sequence

from lanes.errors import EXIT_FAILED, EXIT_INCONCLUSIVE, EXIT_USAGE
from lanes.outcome import worst
from lanes.results import GREEN, Counts, JobResult, RunResult
from lanes.text import list_briefly


def conclude(run: RunResult) -> RunResult:
    """Fills in the totals, the outcome and the exit code. It may be called again after a change."""
    run.tests = Counts.sum(job.tests for job in run.jobs)
    run.problems = list(dict.fromkeys([*run.problems, *(problem for job in run.jobs for problem in job.problems)]))
    run.audit.missing = sorted({*run.audit.missing, *(id for job in run.jobs for id in job.audit.missing)})
    run.audit.duplicated = sorted({*run.audit.duplicated, *(id for job in run.jobs for id in job.audit.duplicated)})
    if narrowed := [cause for job in run.jobs for cause in job.narrowed]:
        run.scope.narrowed = list(dict.fromkeys([*run.scope.narrowed, *narrowed]))
        run.scope.cells_left_out = None

    red = {job.cause or job.outcome for job in run.jobs if counts_against(job)}
    if run.problems:
        red.add("error")
    if run.signal:
        run.outcome, run.exit_code = "cancelled", 128 + run.signal
    elif run.misuse:
        run.outcome, run.exit_code = "error", EXIT_USAGE
    elif red:
        run.outcome = worst(red)
        run.exit_code = EXIT_INCONCLUSIVE if run.outcome == "inconclusive" else EXIT_FAILED
    else:
        all_skipped = run.jobs and all(job.outcome == "skipped" for job in run.jobs)
        run.outcome, run.exit_code = "skipped" if all_skipped else "passed", 0
    return run


def nothing_tested(suite_jobs: Sequence[JobResult]) -> str | None:
    """Return the problem of a run on CI in which every job with a suite has skipped itself."""
    started = [job for job in suite_jobs if job.skipped_for in ("", "session")]
    if not all(job.skipped_for for job in started) or not any(job.min_tests for job in started):
        return None
    return (
        f"No test ran: every job with a suite skipped itself ({list_briefly([job.id for job in started])}). "
        "Give CI what they need, or allow this with 'min_tests: 0'."
    )


def counts_against(job: JobResult) -> bool:
    """Whether the job makes its run red."""
    return job.outcome not in GREEN and not job.allow_failure
