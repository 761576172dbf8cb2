"""Records in a plan's scope which jobs are left for `lanes merge --finish`."""

from collections.abc import Iterable

from msgspec.structs import replace

from lanes.plan.request import Plan
from lanes.results import Scope


def scope_with_deferred_jobs(plan: Plan, job_ids: Iterable[str]) -> Scope:
    """Return the plan's scope with these jobs deferred, and also every job that waits for a deferred one."""
    deferred = {*plan.scope.deferred, *job_ids}
    waits = {}
    for job in plan.jobs.values():
        awaited = [*job.needs, *job.after]
        if job.id in deferred or not deferred.isdisjoint(awaited):
            deferred.add(job.id)
            waits[job.id] = plan.scope.deferred_waits.get(job.id, awaited)
    return replace(plan.scope, deferred=sorted(waits), deferred_waits=waits)
