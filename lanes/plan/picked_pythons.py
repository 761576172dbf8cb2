"""Reduces a plan to the jobs that `--python` asks for."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from lanes.config.python_version import AVAILABLE, is_path, parse_python
from lanes.errors import UsageError
from lanes.plan.assign_pythons import find_interpreters
from lanes.plan.command_lines import python_arguments, with_pythons
from lanes.plan.deferral import scope_with_deferred_jobs
from lanes.plan.job_arguments import check_single_job
from lanes.plan.job_python import JobPython
from lanes.plan.request import Plan, PlannedJob


def pick_pythons(plan: Plan, environ: Mapping[str, str]) -> Plan:
    """Return the plan with the selected jobs that are for a picked Python or for none, and with what they need.

    Its scope says which jobs were left out, so that a merge can check that other runs have them. A job that waits for
    one of those is deferred, so that the merge runs it with all of its input.
    """
    picks = plan.request.pythons
    # The version of a Python that is given by its path is known only once it has been found.
    to_find = [job.id for job in plan.jobs.values() if job.python and (AVAILABLE in picks or is_path(job.python.text))]
    plan = find_interpreters(plan, to_find, environ)
    if not plan.request.failed_in:  # The jobs for a picked Python may all have passed.
        _check_picks(plan)

    picked = {job.id for job in plan.jobs.values() if any(_is_for(job, pick) for pick in picks)}
    narrowed = {job.id: _without_other_pythons(job, plan, picked) for job in plan.jobs.values()}
    if AVAILABLE in picks:
        picked -= _unable_to_run(narrowed.values(), picked)
    kept = _with_related_jobs(replace(plan, jobs=narrowed), picked)
    if not kept:
        raise UsageError(f"--python leaves no job to run. {_list_pythons(plan.jobs.values())}")
    if plan.request.args:
        check_single_job({(job.lane, job.family) for job in plan.jobs.values() if job.is_selected and job.id in kept})

    jobs = {job_id: _waiting_only_for(job, kept) for job_id, job in narrowed.items() if job_id in kept}
    partial_ids = _waiting_for_fewer_jobs(plan, jobs)
    reduced = replace(plan, jobs=jobs)
    for job_id in partial_ids & picked:
        jobs[job_id] = _with_picks_in_rerun(jobs[job_id], reduced)
    reduced = replace(reduced, scope=scope_with_deferred_jobs(reduced, partial_ids))
    return _with_scope(reduced, [job for job in plan.jobs.values() if job.id not in kept])


def _is_for(job: PlannedJob, pick: str) -> bool:
    """Return whether a value of `--python` picks the job. A job with no Python of its own is always picked."""
    if job.python is None:
        return True
    if pick == AVAILABLE:
        return bool(job.python.interpreter or job.definition.container or job.settled)
    return _matches(job.python, pick)


def _matches(python: JobPython, pick: str) -> bool:
    wanted = parse_python(pick)
    return pick == python.text or bool(wanted and python.version and wanted.agrees_with(python.version))


def _check_picks(plan: Plan) -> None:
    """Raise `UsageError` for a Python that no job is for, which would otherwise pass with only the other jobs."""
    pythons = [job.python for job in plan.jobs.values() if job.python]
    for pick in plan.request.pythons:
        if pythons and pick != AVAILABLE and not any(_matches(python, pick) for python in pythons):
            raise UsageError(f"--python: no selected job is for {pick}. {_list_pythons(plan.jobs.values())}")


def _python_names(jobs: Iterable[PlannedJob]) -> str:
    return ", ".join(dict.fromkeys(job.python.text for job in jobs if job.python))


def _list_pythons(jobs: Iterable[PlannedJob]) -> str:
    return f"The selected jobs, and those that they wait for, are for: {_python_names(jobs)}."


def _without_other_pythons(job: PlannedJob, plan: Plan, picked: set[str]) -> PlannedJob:
    """Return the job without its `needs` on the cells or variants for other Pythons.

    If none of a needed job's cells is picked, all of them stay, because the job cannot do without. So does what Nox's
    `requires` names.
    """

    def family(job_id: str) -> tuple[str, str]:
        return plan.jobs[job_id].lane, plan.jobs[job_id].family

    picked_families = {family(job_id) for job_id in job.needs if job_id in picked}
    needs = []
    for job_id in job.needs:
        if job_id in picked or job_id in job.links.required or family(job_id) not in picked_families:
            needs.append(job_id)
    return replace(job, needs=tuple(needs), after=tuple(job_id for job_id in job.after if job_id in picked))


def _unable_to_run(jobs: Iterable[PlannedJob], available: set[str]) -> set[str]:
    """Return the ids of the jobs whose Python is missing, and of those that need one of them."""
    unable: set[str] = set()
    for job in jobs:  # Each job comes after the jobs that it needs.
        if job.id not in available or not unable.isdisjoint(job.needs):
            unable.add(job.id)
    return unable


def _with_related_jobs(plan: Plan, picked: set[str]) -> set[str]:
    """Return the ids of the picked jobs that were selected, of those they wait for, and of those they may notify."""
    may_run = picked if AVAILABLE in plan.request.pythons else plan.jobs.keys()
    kept = {job.id for job in plan.jobs.values() if job.is_selected and job.id in picked}
    pending = list(kept)
    notified_jobs = [job for job in plan.jobs.values() if job.links.triggers]
    while pending:
        job = plan.jobs[pending.pop()]
        related = {*job.needs, *job.after}
        related.update(other.id for other in notified_jobs if other.links.triggers & job.links.delegated)
        new_ids = {job_id for job_id in related - kept if job_id in may_run}
        kept |= new_ids
        pending += new_ids
    return kept


def _waiting_only_for(job: PlannedJob, kept: set[str]) -> PlannedJob:
    after = tuple(job_id for job_id in job.after if job_id in kept)
    provided = {job_id: session for job_id, session in job.links.provided.items() if job_id in kept}
    return replace(job, after=after, links=replace(job.links, provided=provided))


def _waiting_for_fewer_jobs(whole: Plan, jobs: Mapping[str, PlannedJob]) -> set[str]:
    """Return the ids of the jobs that wait, directly or not, for fewer jobs than they do in the whole plan."""
    partial_ids: set[str] = set()
    for job in jobs.values():
        original = whole.jobs[job.id]
        awaited = {*job.needs, *job.after}
        if awaited != {*original.needs, *original.after} or awaited & partial_ids:
            partial_ids.add(job.id)
    return partial_ids


def _with_picks_in_rerun(job: PlannedJob, plan: Plan) -> PlannedJob:
    """Return the job with a rerun command that leaves out the same awaited jobs as this run does."""
    awaited = [plan.jobs[job_id] for job_id in plan.with_awaited([job.id])]
    pythons = [other.python for other in awaited if other.python]
    picks = []
    for pick in plan.request.pythons:
        if pick == AVAILABLE or any(_matches(python, pick) for python in pythons):
            picks.append(pick)
    return replace(job, rerun=with_pythons(job.rerun, plan.request, picks))


def _with_scope(plan: Plan, left_out: list[PlannedJob]) -> Plan:
    """Return the plan with a scope that records what `--python` has left out."""
    scope = replace(plan.scope, expected=list(plan.jobs))
    if plan.request.pythons == (AVAILABLE,) and not left_out:
        return replace(plan, scope=scope)  # This machine has every Python, so nothing has narrowed the run.
    arguments = python_arguments(plan.request.pythons)
    if AVAILABLE in plan.request.pythons:
        # With this, a merge can tell the runs of machines with different Pythons from two tries of one run.
        missing = [job for job in left_out if not _is_for(job, AVAILABLE)]
        arguments[plan.request.pythons.index(AVAILABLE)] += f" (not {_python_names(missing)})" if missing else ""
    can_be_completed = not scope.is_filtered
    scope.narrowed = [*scope.narrowed, *arguments]
    left_out_ids = [job.id for job in left_out if _runs_in_whole_lane(job)]
    scope.cells_left_out = [*(scope.cells_left_out or ()), *left_out_ids] if can_be_completed else None
    return replace(plan, scope=scope)


def _runs_in_whole_lane(job: PlannedJob) -> bool:
    return job.settled is None or job.settled.skipped_for not in ("opt_in", "local_only")
