"""Turns the arguments of a command into a plan."""

import os
from collections.abc import Container
from pathlib import Path

from msgspec.structs import replace

from lanes.config.load import Project, load
from lanes.plan.build import build
from lanes.plan.name_globs import expand_lane_globs
from lanes.plan.request import JobsElsewhere, Plan, PlannedJob, Request
from lanes.secrets.masker import declare_secrets


def plan_for(request: Request, *, will_run: bool = False) -> Plan:
    """Load the project at or above the current folder, and return its plan for the request.

    With `will_run`, `--fresh` rebuilds the environment in which the noxfile is loaded.
    """
    project = load(Path.cwd(), fresh=will_run and request.fresh)
    return plan_project(project, replace(request, targets=expand_lane_globs(request.targets, project.lanes)))


def plan_project(project: Project, request: Request, elsewhere: JobsElsewhere | None = None) -> Plan:
    """Return the project's plan for the request. `elsewhere` has the jobs that other machines of a pipeline run."""
    plan = build(project, request, os.environ, elsewhere)
    declare_secrets(plan.secret_names)
    if request.args:
        from lanes.plan.listing_runs import with_listing_jobs

        plan = with_listing_jobs(plan)
    plan = replace(plan, scope=replace(plan.scope, config=project.digest()))
    if request.repeat or any(job.definition.repeat > 1 for job in plan.jobs.values()):
        from lanes.plan.repeats import with_trials

        plan = with_trials(plan)
    if request.matrix:
        from lanes.plan.picked_cells import scope_of_picked_cells

        plan = replace(plan, scope=scope_of_picked_cells(project, plan))
    plan = _with_pythons(project, plan, elsewhere or ())
    if request.filters or any(job.definition.suite for job in plan.jobs.values()):
        from lanes.plan.validate_plan import check_suite_usage

        check_suite_usage(plan)
    if request.shard:
        from lanes.plan.shard import shard

        plan = shard(plan)
    return plan


def _with_pythons(project: Project, plan: Plan, elsewhere: Container[str]) -> Plan:
    """Return the plan with each job's Python, with `--python` applied, and with the interpreters of `python` keys."""
    definitions = [job.definition for job in plan.jobs.values()]
    if not (plan.request.pythons or any(job.python or job.nox or job.tox for job in definitions)):
        return plan
    from lanes.plan.assign_pythons import assign_pythons, find_interpreters

    plan = assign_pythons(project, plan)
    if plan.request.pythons:
        from lanes.plan.picked_pythons import pick_pythons

        plan = pick_pythons(plan, os.environ)
    # A Python that `--python` names is looked up for Nox and tox too, as those of `--python available` are.
    job_ids = [job.id for job in plan.jobs.values() if job.definition.python or plan.request.pythons]
    return find_interpreters(plan, [job_id for job_id in job_ids if job_id not in elsewhere], os.environ)


def final_jobs(plan: Plan) -> list[PlannedJob]:
    """Return the jobs of the plan that no other job in it waits for. Jobs that run only if notified do not count."""
    jobs = [job for job in plan.jobs.values() if not job.links.triggers]
    awaited: set[str] = set()
    for job in jobs:
        awaited.update(job.needs, job.after)
    return [job for job in jobs if job.id not in awaited]
