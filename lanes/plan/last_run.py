"""Decides what `--failed` answers when it has no job to run."""

from collections.abc import Collection
from pathlib import Path

from lanes.errors import LanesError, NothingFailed, UsageError
from lanes.results import GREEN, JobResult, RunResult
from lanes.run_dir import is_reported, known_runs
from lanes.run_outcome import counts_against
from lanes.text import count, list_briefly


def nothing_to_rerun(root: Path, last_run: RunResult, selected: Collection[JobResult]) -> LanesError:
    """Return the exception that ends `--failed`: `NothingFailed` only if the last run shows that all is well.

    `selected` are the results in `last_run` that the command line asks for.
    """
    start = "--failed has nothing to run"
    if last_run.exit_code:
        return UsageError(f"{start}, but the last run ({last_run.id}) is not green. {_why_red(last_run)}")
    if not selected:
        return UsageError(f"{start}: no selected job was in the last run ({last_run.id}). Run without --failed.")
    for folder in known_runs(root / ".lanes"):
        if folder.name > last_run.id and not is_reported(folder):
            return UsageError(
                f"{start}: the run {folder.name} has no result, because it is still going on, was killed or was "
                "deleted. Wait for it, or run without --failed."
            )
    covered = count(len(last_run.jobs), "job")
    if last_run.scope.narrowed:
        covered += f", narrowed by {' '.join(last_run.scope.narrowed)}"
    subject = "Nothing" if all(job.outcome in GREEN for job in last_run.jobs) else "No selected job"
    return NothingFailed(f"{subject} failed in the last run ({last_run.id}: {covered}), so there is nothing to run.")


def _why_red(run: RunResult) -> str:
    if failed := [job.id for job in run.jobs if counts_against(job)]:
        return f"No selected job failed, but {list_briefly(failed)} did not pass."
    if run.signal:
        cause = f"It was stopped by signal {run.signal}."
    elif run.coverage and run.coverage.verdict == "missed":
        cause = "None of its jobs failed, but its coverage missed the threshold, which only a whole run can judge."
    elif run.problems:
        cause = f"None of its jobs failed, but: {run.problems[0].rstrip('.')}."
    else:
        cause = f"None of its jobs failed, but it ended as {run.outcome}."
    return f"{cause} Run without --failed."
