"""Turns the arguments of a command into a plan."""

import os
from pathlib import Path

from msgspec.structs import replace

from lanes.config.load import load
from lanes.plan.build import build
from lanes.plan.request import Plan, PlannedJob, Request
from lanes.secrets.masker import declare_secrets


def plan_for(request: Request) -> Plan:
    """Load the project at or above the current folder, and return its plan for the request."""
    project = load(Path.cwd())
    plan = build(project, request, os.environ)
    declare_secrets(plan.secret_names)
    if request.filters or any(job.definition.suite for job in plan.jobs.values()):
        from lanes.plan.validate_plan import check_suite_usage

        check_suite_usage(plan)
    if request.shard:
        from lanes.plan.shard import shard

        plan = shard(plan)
    scope = replace(plan.scope, config=project.digest())
    if request.matrix:
        from lanes.plan.picked_cells import cells_left_out

        scope.cells_left_out = cells_left_out(project, plan)
    return replace(plan, scope=scope)


def final_jobs(plan: Plan) -> list[PlannedJob]:
    """Return the jobs of the plan that no other job in it waits for."""
    awaited: set[str] = set()
    for job in plan.jobs.values():
        awaited.update(job.needs, job.after)
    return [job for job in plan.jobs.values() if job.id not in awaited]
