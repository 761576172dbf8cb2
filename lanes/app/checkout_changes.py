"""What a run records about the tracked files of its checkout: their state at its start, and who changed them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from lanes.plan.request import Plan
from lanes.plan.timings import COMMITTED
from lanes.preflight.ignore_rules import differs_only_by_added_rules
from lanes.results import JobResult, RunResult
from lanes.system.working_tree import WorkingTree, read_working_tree
from lanes.text import list_briefly

_FILE_CLOCK_LAG = 0.01  # Linux takes file times from a clock that may be one timer tick behind.


def uncommitted_changes(tree: WorkingTree, mask: Callable[[str], str]) -> dict[str, str]:
    """Return the uncommitted changes that a merge compares, by their masked names.

    The timings are left out: `merge --save-timings --finish` rewrites them, and the audit compares them by itself.
    So are the ignore rules that Lanes has added, which differ from one `--out` folder to the next.
    """
    changes = {}
    for name, digest in tree.changes.items():
        is_timings = name.rpartition("/")[2] == COMMITTED
        if not is_timings and not (tree.top and differs_only_by_added_rules(tree.top, name)):
            changes[mask(name)] = digest
    return changes


def name_jobs_that_changed_files(plan: Plan, run: RunResult, before: WorkingTree, mask: Callable[[str], str]) -> None:
    """Add a note to each job that was running in the checkout when a tracked file last changed.

    Asking git once for the run, and not after each job, keeps quick jobs quick.
    """
    jobs = [job for job in run.jobs if _ran_in_checkout(plan, job)]
    if before.top is None or not jobs:
        return
    unattributed = []
    by_job = defaultdict(list)
    for name in read_working_tree(before.top).changed_since(before):
        suspects = _running_at(jobs, _change_time(before.top / name))
        for job in suspects:
            by_job[job.id].append(mask(name))
        if not suspects:
            unattributed.append(mask(name))
    for job in jobs:
        if names := by_job.get(job.id):
            job.changed_files = names
            job.notes.append(f"tracked files changed while it ran: {list_briefly(names)}")
    if unattributed:
        run.notes.append(f"Tracked files changed during the run: {list_briefly(unattributed)}.")


def _ran_in_checkout(plan: Plan, result: JobResult) -> bool:
    job = plan.jobs.get(result.id)
    if job is None or job.settled or result.started is None or result.outcome == "cached":
        return False
    return job.definition.workspace_kind == "checkout"


def _change_time(path: Path) -> float:
    """Return when the file last changed. For one that is gone, its folder's time is the best that there is."""
    while True:
        try:
            return path.lstat().st_ctime
        except OSError:
            path = path.parent


def _running_at(jobs: Sequence[JobResult], moment: float) -> list[JobResult]:
    if len(jobs) == 1:
        return list(jobs)
    return [job for job in jobs if job.started and -_FILE_CLOCK_LAG <= moment - job.started <= job.seconds]
