"""Decides whether a run holds all the coverage data that the threshold of the `coverage` key is meant for."""

from lanes.plan.request import Plan
from lanes.plan.sharing.coverage_files import measures_coverage
from lanes.plan.sharing.job_commands import JobCommands
from lanes.results import RunResult
from lanes.text import list_briefly


def why_partial(plan: Plan, run: RunResult) -> str:
    """Return a clause that says why the run is only a part, or "" if it is whole."""
    if run.merged is not None:  # The audit has made sure that the merge has all that the user asked for.
        return ""
    scope = run.scope
    narrowed = list(scope.narrowed)
    for job in run.jobs:
        narrowed += job.narrowed
    if narrowed:
        return f"the run is narrowed by {list_briefly(list(dict.fromkeys(narrowed)), 3)}"
    if scope.shard and scope.shard[1] > 1:
        return f"this is shard {scope.shard[0]} of {scope.shard[1]}, and `lanes merge` judges the total"
    if plan.request.for_merge or scope.deferred:
        return "`lanes merge` judges the total"
    skipped = [job.id for job in run.jobs if job.skipped_for in ("os", "secret")]
    if absent := [job_id for job_id in skipped if measures_coverage(JobCommands(plan.jobs[job_id], plan.root))]:
        return f"this machine skips {list_briefly(absent, 3)}"
    if scope.lanes == scope.defined:
        return ""
    if not scope.lanes or not any(job.coverage_records for job in run.jobs):
        return "the run has only some of the jobs"
    if plan.unplanned_coverage_jobs:
        return f"the run lacks {list_briefly(plan.unplanned_coverage_jobs, 3)}"
    return ""
