"""Reduces a plan to the part that one machine runs with `--shard I/N`."""

import sys

from msgspec.structs import replace

from lanes.injected.partition import partition
from lanes.plan.deferral import scope_with_deferred_jobs
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.timings import DAMAGED_TIMINGS_WARNING, TIMINGS_FILE, Seconds, read_timings


def shard(plan: Plan) -> Plan:
    """Return the plan with only the jobs of the requested shard, or unchanged if no shard is requested.

    There are four kinds of job:

    - A *deferred* job needs the work of every shard, so it runs later, in `lanes merge --finish`.
    - A *divided* job runs on every shard, with a part of its tests on each.
    - A job that others wait for runs on each shard that has one of those others.
    - Each remaining job is assigned to one shard.

    Every shard computes this alone and must get the same answer. So nothing here may depend on the machine, not even
    on which jobs the machine skips.
    """
    if plan.request.shard is None:
        return plan
    index, count = plan.request.shard
    deferred = _deferred_ids(plan)
    sharded_jobs = [job for job in plan.jobs.values() if job.id not in deferred]
    divided = {job.id for job in sharded_jobs if is_divided(plan, job)}
    assignable = {job.id for job in sharded_jobs} - divided
    for job in sharded_jobs:
        assignable.difference_update(job.needs, job.after)

    own_ids = set(divided)
    if plan.request.failed_in:
        # A job that failed on this shard runs here again. A new partition of the failed jobs alone could move it to
        # another shard, and leave this one green.
        own_ids.update(assignable)
    else:
        own_ids.update(partition(assignable, count, recorded_job_seconds(plan))[index - 1])
    own_ids = plan.with_awaited(own_ids)

    scope = scope_with_deferred_jobs(plan, deferred)
    scope = replace(scope, shard=(index, count), expected=list(plan.jobs), divided=sorted(divided))
    plan = replace(plan, jobs={job.id: job for job in sharded_jobs if job.id in own_ids}, scope=scope)
    return without_caching_divided_trials(plan)


def without_caching_divided_trials(plan: Plan) -> Plan:
    """Return the plan with the result cache turned off for the trials of its divided jobs.

    Only the merge has the whole of such a trial, and it must not get a stored part and a fresh one.
    """
    divided = {job_id: replace(plan.jobs[job_id], caches_trials=False) for job_id in plan.scope.divided}
    return replace(plan, jobs=plan.jobs | divided)


def is_divided(plan: Plan, job: PlannedJob) -> bool:
    """Return whether the job runs a suite whose tests Lanes can list, so that each shard can run a part of them."""
    suite = job.definition.suite
    return suite is not None and plan.settings.suites[suite].has_inventory


def recorded_job_seconds(plan: Plan) -> Seconds:
    """Return each job's duration from the committed timings file. If the file is damaged, warn and return {}."""
    timings = read_timings(plan.root / TIMINGS_FILE)
    if timings is not None:
        return timings.jobs
    # The warning cannot be a note of the run, because no run has begun yet and `lanes plan` never begins one.
    if sys.stderr:
        print(f"warning: {DAMAGED_TIMINGS_WARNING}", file=sys.stderr)
    return {}


def _deferred_ids(plan: Plan) -> set[str]:
    """Return the ids of the jobs that must wait until every shard has finished.

    A job that is not divided itself is deferred if it has `after`, or if it needs a divided job: one shard's part of a
    suite does not show that the suite passed. Any job that waits for a deferred job is deferred too, and so is
    one that runs only if it is notified, which any shard may do.
    """
    deferred: set[str] = set()
    for job in plan.jobs.values():
        needs_all_shards = bool(job.after) or any(is_divided(plan, plan.jobs[need]) for need in job.needs)
        waits_for_deferred_job = not deferred.isdisjoint((*job.needs, *job.after))
        if waits_for_deferred_job or job.links.triggers or (needs_all_shards and not is_divided(plan, job)):
            deferred.add(job.id)
    return deferred
