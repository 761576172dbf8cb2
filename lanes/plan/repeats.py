"""Applies `repeat` and `--repeat` to the jobs of a plan."""

from collections.abc import Mapping

from msgspec.structs import replace

from lanes.errors import UsageError
from lanes.plan.request import Plan, PlannedJob, Request


def with_trials(plan: Plan) -> Plan:
    """Return the plan with the number of trials of each repeated job.

    A run with fewer trials than the config asks for proves less, so it is narrowed.
    """
    request = plan.request
    jobs = {job.id: _with_trial_count(job, request) for job in plan.jobs.values()}
    scope = plan.scope
    for job in jobs.values():
        if job.settled:
            continue
        if request.hold and job.trial_count > 1:
            raise UsageError(f"--hold keeps one trial open, and {job.id} has {job.trial_count}. Add --repeat 1.")
        _refuse_excused_outputs(job, jobs)
        if 0 < job.trial_count < plan.jobs[job.id].definition.repeat:
            scope = replace(plan.scope, narrowed=[*plan.scope.narrowed, f"--repeat={request.repeat}"])
    return replace(plan, jobs=jobs, scope=scope)


def _refuse_excused_outputs(job: PlannedJob, jobs: Mapping[str, PlannedJob]) -> None:
    """Raise `UsageError` if a failed trial of a needed job could leave its artifacts in the checkout for this job."""
    if job.definition.workspace_kind != "checkout":
        return
    for needed in filter(None, map(jobs.get, job.needs)):
        definition = needed.definition
        leaves_outputs = definition.artifacts.paths and definition.workspace_kind == "checkout" and not needed.settled
        if leaves_outputs and "failed" in needed.excusable_outcomes:
            raise UsageError(
                f"{job.id} could use the artifacts that a failed trial of {needed.id} leaves in the checkout, "
                f"because its pass_rate excuses that trial. Give {needed.id} 'workspace: copy'. "
                "$LANES_NEEDS then has the artifacts of a trial that passed."
            )


def _with_trial_count(job: PlannedJob, request: Request) -> PlannedJob:
    definition = job.definition
    if job.only_lists_tests:
        return job
    if request.repeat is None or not job.is_selected:
        if definition.repeat == 1:
            return job
        return replace(job, trial_count=definition.repeat, caches_trials=definition.is_cached and not request.no_cache)
    # With `--repeat 1` the definition stays, so that an agent still gets the copy and the home that `repeat` gives it.
    if request.repeat > 1:
        try:
            definition = replace(definition, repeat=request.repeat)
            definition.__post_init__()
        except ValueError as error:
            raise UsageError(f"--repeat does not work for {job.id}: {error}") from None
    return replace(job, definition=definition, trial_count=request.repeat)
