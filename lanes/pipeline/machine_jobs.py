"""Picks, from the ordinary plan of some lanes, the jobs that one machine of a pipeline runs."""

import os
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from lanes.config.model.field_types import Glob
from lanes.injected.partition import partition
from lanes.pipeline.job_graph import PipelineJob
from lanes.pipeline.layout import Layout, Machine, connected_groups
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.shard import is_divided, recorded_job_seconds, without_caching_divided_trials
from lanes.plan.sharing.coverage_files import DEFAULT_DATA_FILE, coverage_use
from lanes.plan.sharing.glob_overlap import overlaps_any
from lanes.plan.sharing.job_commands import JobCommands


def lanes_to_plan(jobs: Iterable[PipelineJob]) -> tuple[str, ...]:
    """Return the lanes whose plan has these jobs, with all that they wait for.

    No other lane may be planned, because its matrix may have a `{from: COMMAND}` that works only on its own machine.
    """
    lanes = []
    for job in jobs:
        lanes += job.planned_by if job.is_conditional or job.lane not in job.planned_by else [job.lane]
    return tuple(dict.fromkeys(lanes))


def placed_job(layout: Layout, job: PlannedJob) -> PipelineJob | None:
    """Return the pipeline's job for a planned one, or None for a job that CI always skips."""
    if job.id in layout.jobs:
        return layout.jobs[job.id]
    placed = layout.jobs.get(f"{job.lane}/{job.name}")
    return placed if placed and placed.is_dynamic else None


def own_job_ids(plan: Plan, layout: Layout, placed_here: Iterable[PipelineJob]) -> set[str]:
    """Return the ids of the planned jobs that are placed here, and of the skipped ones that they wait for."""
    placed_ids = {job.id for job in placed_here}
    own_ids: set[str] = set()
    for job in plan.jobs.values():
        if (placed := placed_job(layout, job)) and placed.id in placed_ids:
            own_ids.add(job.id)
            own_ids.update(other for other in (*job.needs, *job.after) if not placed_job(layout, plan.jobs[other]))
    return own_ids


def machine_part(plan: Plan, layout: Layout, machine: Machine) -> tuple[Plan, set[str]]:
    """Return the plan with the scope of this machine, and the ids of the jobs in it that the machine runs."""
    own_ids = own_job_ids(plan, layout, machine.jobs)
    first_of_lane = next(other for other in layout.machines.values() if other.lane == machine.lane)
    # The reports name the jobs that CI always skips, as those of a local run do. One machine is enough for that.
    skipped_ids = set()
    if machine is first_of_lane:
        skipped_ids = {job.id for job in plan.jobs.values() if job.lane == machine.lane and not placed_job(layout, job)}
    divided = {job_id for job_id in own_ids if machine.shard and is_divided(plan, plan.jobs[job_id])}
    scope = replace(
        plan.scope,
        lanes=[machine.lane],
        machine=machine.id,
        layout=layout.digest,
        shard=machine.shard,
        expected=[job_id for job_id in plan.jobs if job_id in own_ids or job_id in skipped_ids],
        divided=sorted(divided),
    )
    plan = _with_coverage_data_as_artifacts(plan, layout, machine, own_ids)
    if machine.shard:
        own_ids = _share_of_shard(plan, layout, own_ids, divided, machine.shard)
    plan = replace(plan, scope=scope, request=replace(plan.request, shard=machine.shard))
    return without_caching_divided_trials(plan), own_ids | skipped_ids


def _share_of_shard(
    plan: Plan, layout: Layout, own_ids: set[str], divided: set[str], shard: tuple[int, int]
) -> set[str]:
    """Return the jobs of one shard: the divided ones, its share of the others, and the preparations of both.

    Jobs that wait for each other, directly or through a preparation, stay together.
    """
    awaited_ids = {job_id for job in map(plan.jobs.__getitem__, own_ids) for job_id in (*job.needs, *job.after)}
    waits: dict[str, set[str]] = {}
    preparations: dict[str, set[str]] = {}
    for job in plan.jobs.values():
        if job.id in own_ids and job.id not in divided:
            direct = {*job.needs, *job.after}
            placed = placed_job(layout, job)
            # If an `opt_in` variable has switched off the jobs that wait for a preparation, that is a job as any other.
            is_preparation = job.id in awaited_ids and (not placed or placed.id in layout.placement.preparations)
            chosen = preparations if is_preparation else waits
            chosen[job.id] = direct.union(*(preparations.get(other, ()) for other in direct))
    index, count = shard
    share = partition(waits, count, recorded_job_seconds(plan), connected_groups(waits))[index - 1]
    return plan.with_awaited([*divided, *share]) & own_ids


def _with_coverage_data_as_artifacts(plan: Plan, layout: Layout, machine: Machine, own_ids: Collection[str]) -> Plan:
    """Return the plan in which a job keeps its coverage.py data if a job on another machine waits for it.

    On one machine, a session such as `coverage combine` finds that data without being told where it is.
    """
    placed_here = {job.id for job in machine.jobs}
    awaited_elsewhere = set().union(*(job.awaited for job in layout.jobs.values() if job.id not in placed_here))
    jobs = dict(plan.jobs)
    added: set[str] = set()
    for job in map(plan.jobs.__getitem__, own_ids):
        placed = placed_job(layout, job)
        if placed and placed.measures_coverage and placed.id in awaited_elsewhere:
            globs = _undeclared_data_globs(job, plan)
            artifacts = replace(job.definition.artifacts, paths=(*job.definition.artifacts.paths, *globs))
            jobs[job.id] = replace(job, definition=replace(job.definition, artifacts=artifacts))
            added.update(globs)
    return replace(plan, jobs=jobs, declared_outputs=plan.declared_outputs | added)


def _undeclared_data_globs(job: PlannedJob, plan: Plan) -> list[Glob]:
    """Return globs for the job's coverage.py data files in the project, unless its `artifacts` have them already.

    A file name that the job computes could be anything, so only the usual names count. No other file may be uploaded.
    """
    use = coverage_use(JobCommands(job, plan.root), may_run_in_parallel=False)
    if use is None:
        return []
    usual_names = [name for name in (DEFAULT_DATA_FILE, os.path.basename(use.data_file)) if name[:1] not in "*$"]
    globs = []
    for path in (use.data_file, *sorted(use.globs)):
        folder, name = os.path.split(path)
        if not (os.path.isabs(folder) or folder.startswith("..")):
            globs += [Glob(os.path.join(folder, f"{usual}*")) for usual in usual_names if name.startswith(usual)]
    return [glob for glob in dict.fromkeys(globs) if not overlaps_any(glob, job.definition.artifacts.paths)]
