"""Plans `lanes merge --finish`, which runs the jobs that the shards deferred because they need all shards' results."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from lanes.merge.combine import CombinedJob
from lanes.merge.ended_jobs import plan_after, require_known
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.shard import is_divided


def plan_deferred_jobs(plan: Plan, merged: Sequence[CombinedJob], deferred: Mapping[str, Sequence[str]]) -> Plan:
    """Return a plan in which the `merged` jobs have already ended, and only the `deferred` jobs run.

    `deferred` has the jobs that each one waited for in the input runs. `plan` is this machine's plan for the complete
    lanes. Raises `UsageError` if it has other jobs than the shards had.
    """
    require_known([job_id for job_id in deferred if job_id not in plan.jobs])
    folders = {
        job.shards[0].job.id: job.shards[0].folder.name for job in merged if job.shards[0].job.id not in deferred
    }
    to_run = [_with_waits_of_shards(job, deferred[job.id], folders) for job in plan.jobs.values() if job.id in deferred]
    return plan_after(plan, merged, [_without_files_of_shards(job, plan, deferred) for job in to_run])


def _with_waits_of_shards(job: PlannedJob, awaited: Sequence[str], folders: Mapping[str, str]) -> PlannedJob:
    """Return the job, set to come after each job that it `awaited` on the shards and that has a result in `folders`.

    This machine's plan lacks the notifications of a job that is skipped here, as one for macOS is on Linux.
    """
    known = {*job.needs, *job.after}
    added = {job_id: folders[job_id] for job_id in awaited if job_id in folders and job_id not in known}
    return replace(job, after=(*job.after, *added), needs_layout=added | job.needs_layout)


def _without_files_of_shards(job: PlannedJob, plan: Plan, deferred: Collection[str]) -> PlannedJob:
    """Return the job, set to run again the required Nox sessions whose files stayed on the shards' machines.

    A suite is not run again, and neither is a session that can notify the job.
    """
    provided = {}
    for job_id, variant in job.links.provided.items():
        other = plan.jobs[job_id]
        if job_id in deferred or is_divided(plan, other) or job.definition.nox in other.links.notifies:
            provided[job_id] = variant
    return replace(job, links=replace(job.links, provided=provided))
