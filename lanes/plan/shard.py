"""One machine's part of a plan."""

import sys

from msgspec.structs import replace

from lanes.injected.partition import partition
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.timings import COMMITTED, DAMAGED, Seconds, read_timings


def shard(plan: Plan) -> Plan:
    """Nothing here may depend on the machine, not even on which jobs it skips: every shard must deal alike."""
    if plan.request.shard is None:
        return plan
    index, count = plan.request.shard
    deferred = _deferred(plan)
    now = {job.id: job for job in plan.jobs.values() if job.id not in deferred}
    divided = {job.id for job in now.values() if is_divided(plan, job)}
    awaited = {other for job in now.values() for other in (*job.needs, *job.after)}
    free = now.keys() - divided - awaited
    # What failed here runs here. Dealt anew among fewer jobs, it could go to another shard and leave this one green.
    dealt = free if plan.request.failed_in else partition(free, count, _job_seconds(plan))[index - 1]
    ours = plan.with_awaited([*divided, *dealt])
    return replace(
        plan,
        jobs={job.id: job for job in now.values() if job.id in ours},
        scope=replace(
            plan.scope,
            shard=(index, count),
            expected=list(plan.jobs),
            deferred=sorted(deferred),
            divided=sorted(divided),
        ),
    )


def is_divided(plan: Plan, job: PlannedJob) -> bool:
    """Whether every shard runs a part of its tests."""
    suite = job.definition.suite
    return suite is not None and plan.settings.suites[suite].has_inventory


def _job_seconds(plan: Plan) -> Seconds:
    if (timings := read_timings(plan.root / COMMITTED)) is not None:
        return timings.jobs
    if sys.stderr:  # no run has begun that could take a note, and `lanes plan` begins none
        print(f"warning: {DAMAGED}", file=sys.stderr)
    return {}


def _deferred(plan: Plan) -> set[str]:
    """The jobs that have to see every shard's work. One shard's part of a suite does not show that the suite passed."""
    deferred: set[str] = set()
    for job in plan.jobs.values():
        waits_for_all = job.after or any(is_divided(plan, plan.jobs[need]) for need in job.needs)
        if (waits_for_all and not is_divided(plan, job)) or not deferred.isdisjoint((*job.needs, *job.after)):
            deferred.add(job.id)
    return deferred
