"""Decides whether a run holds all the coverage data that the threshold of the `coverage` key is meant for."""

import os

from lanes.config.load import load
from lanes.plan.catalog import Catalog
from lanes.plan.request import Plan, PlannedJob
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
    if absent := [job_id for job_id in skipped if _measures(plan, plan.jobs[job_id])]:
        return f"this machine skips {list_briefly(absent, 3)}"
    if scope.lanes == scope.defined:
        return ""
    if not scope.lanes or not any(job.coverage_records for job in run.jobs):
        return "the run has only some of the jobs"
    if absent := _unselected_jobs_that_may_measure(plan):
        return f"the run lacks {list_briefly(absent, 3)}"
    return ""


def _measures(plan: Plan, job: PlannedJob) -> bool:
    return measures_coverage(JobCommands(job, plan.root))


def _unselected_jobs_that_may_measure(plan: Plan) -> list[str]:
    """Return the jobs outside the plan that measure coverage, or whose commands are not known before they are planned.

    Opt-in jobs do not count, because a run of all lanes would leave them out too.
    """
    project = load(plan.root)
    catalog = Catalog(project, {}, os.environ)
    absent = []
    for entry in catalog.entries.values():
        template = entry.template
        job = PlannedJob(
            id=entry.id,
            lane=template.lane,
            name=template.name,
            family=template.family,
            matrix=entry.cell,
            label=entry.label,
            folder="",
            definition=entry.definition,
        )
        if job.id not in plan.jobs and not job.definition.opt_in and _measures(plan, job):
            absent.append(job.id)
    # A job whose matrix comes from a command has no entry, because that command may not work on this machine.
    known = {entry.template.id for entry in catalog.entries.values()}
    known.update(f"{job.lane}/{job.name}" for job in plan.jobs.values())
    return absent + [job_id for job_id in project.jobs if job_id not in known]
