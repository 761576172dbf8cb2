"""Records the uncommitted changes that a run starts with, and which jobs changed tracked files during the run."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from lanes.plan.request import Plan
from lanes.plan.timings import TIMINGS_FILE
from lanes.preflight.ignore_rules import differs_only_by_added_rules
from lanes.results import JobResult, RunResult
from lanes.system.working_tree import WorkingTree, read_working_tree
from lanes.text import list_briefly

_FILE_CLOCK_LAG = 0.01  # Linux takes file times from a clock that may be one timer tick behind.


def uncommitted_changes(tree: WorkingTree, mask: Callable[[str], str]) -> dict[str, str]:
    """Return a digest of each tracked file with uncommitted changes, by its path with secrets masked.

    A merge compares these between runs. The paths are masked because those in `result.json` are masked too. Two kinds
    of change are left out:

    - The timings file, which `merge --save-timings --finish` rewrites. The audit compares it separately.
    - The ignore rules that Lanes has added, which differ from one `--out` folder to the next.
    """
    changes = {}
    for name, digest in tree.changes.items():
        if name.rpartition("/")[2] == TIMINGS_FILE:
            continue
        if tree.top and differs_only_by_added_rules(tree.top, name):
            continue
        changes[mask(name)] = digest
    return changes


def name_jobs_that_changed_files(plan: Plan, run: RunResult, before: WorkingTree) -> None:
    """Find the tracked files that changed during the run, and note each on the jobs that were running at that time.

    Jobs are matched to files by time, so that git runs once for the whole run and not after each job.
    """
    jobs = [job for job in run.jobs if _ran_in_checkout(plan, job)]
    if before.top is None or not jobs:
        return
    unattributed = []
    by_job = defaultdict(list)
    for name in read_working_tree(before.top).changed_since(before):
        suspects = _running_at(jobs, _change_time(before.top / name))
        for job in suspects:
            by_job[job.id].append(name)
        if not suspects:
            unattributed.append(name)
    for job in jobs:
        if names := by_job.get(job.id):
            job.changed_files = names
            job.notes.append(f"tracked files changed while it ran: {list_briefly(names)}")
    if unattributed:
        run.notes.append(f"Tracked files changed during the run: {list_briefly(unattributed)}.")


def _ran_in_checkout(plan: Plan, result: JobResult) -> bool:
    """Return whether the job really started, and worked in the checkout and not in a copy."""
    job = plan.jobs.get(result.id)
    if job is None or job.settled or result.started is None or result.outcome == "cached":
        return False
    return job.definition.workspace_kind == "checkout"


def _change_time(path: Path) -> float:
    """Return when the file last changed. For a deleted file, use the nearest folder above it that exists."""
    while True:
        try:
            return path.lstat().st_ctime
        except OSError:
            path = path.parent


def _running_at(jobs: Sequence[JobResult], moment: float) -> list[JobResult]:
    """Return the jobs that were running at `moment`. If there is only one job, return it whatever the time."""
    if len(jobs) == 1:
        return list(jobs)
    running = []
    for job in jobs:
        if job.started and -_FILE_CLOCK_LAG <= moment - job.started <= job.seconds:
            running.append(job)
    return running
