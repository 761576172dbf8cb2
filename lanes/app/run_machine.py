"""Implements `lanes run --machine`, which runs the jobs of one machine of a generated pipeline."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from lanes.app.planning import plan_project
from lanes.app.run_lanes import Run
from lanes.audit.input_run import InputRun
from lanes.config.load import Project, load
from lanes.errors import UsageError
from lanes.merge.ended_jobs import plan_after
from lanes.merge.received_results import combine_received, read_source_runs
from lanes.merge.restore_artifacts import restore_artifacts
from lanes.pipeline.job_graph import PipelineJob
from lanes.pipeline.layout import Layout, lay_out
from lanes.pipeline.machine_jobs import lanes_to_plan, machine_part, placed_job
from lanes.pipeline.placement import awaited_systems
from lanes.plan.request import Plan, PlannedJob, Request
from lanes.preflight.checks import preflight
from lanes.results import RunResult
from lanes.system import OS
from lanes.system.working_tree import read_working_tree


def run_machine(request: Request, machine_id: str, received: Path | None) -> RunResult:
    """Run one machine's jobs. `received` has the run folders of the machines that it waits for."""
    _refuse_other_selections(request)
    project = load(Path.cwd(), fresh=request.fresh)
    layout = lay_out(project)
    machine = layout.machine(machine_id)
    if machine.system != OS:
        raise UsageError(f"{machine.name} is a machine for {machine.system}, and this one has {OS}.")
    commit = read_working_tree(project.root).commit if machine.sources else ""
    runs = read_source_runs(machine, layout, received, commit, project.digest())
    whole_plan = plan_placed_jobs(project, layout, machine.jobs, replace(request, for_merge=True), runs)
    whole_plan, own_ids = machine_part(whole_plan, layout, machine)
    awaited_ids = whole_plan.with_awaited(own_ids) - own_ids
    ended = combine_received(runs, awaited_ids, received) if received and runs else []

    def takes_own_system(job: PlannedJob, awaited_id: str) -> bool:
        placed, awaited = placed_job(layout, job), placed_job(layout, whole_plan.jobs[awaited_id])
        return bool(placed and awaited and awaited_systems(placed, machine.system, awaited) == (machine.system,))

    own_jobs = [job for job in whole_plan.jobs.values() if job.id in own_ids]
    plan = plan_after(whole_plan, ended, own_jobs, takes_own_system)
    for job in ended:
        plan.jobs[job.result.id] = replace(plan.jobs[job.result.id], is_received=True)
    sources = {run.scope.machine: run.result.id for run in runs}
    run = Run(preflight(replace(plan, scope=replace(plan.scope, sources=sources))))
    # A job that runs on each system must find its own system's version of a file that every system has made.
    preferred_system = machine.system if any(len(job.systems) > 1 for job in machine.jobs) else None
    restore_artifacts(whole_plan, own_ids, ended, run.result, run.folder, preferred_system)
    return run.execute()


def plan_placed_jobs(
    project: Project, layout: Layout, jobs: list[PipelineJob], request: Request, runs: Sequence[InputRun]
) -> Plan:
    """Return a plan that has these jobs of the pipeline, and all that they wait for in the `runs` of other machines."""
    elsewhere: dict[str, list[dict[str, str]]] = {
        job_id: [] for job_id in layout.jobs.keys() - {job.id for job in jobs}
    }
    for result in {result.id: result for run in runs for result in run.jobs}.values():
        if (job_id := f"{result.lane}/{result.name}") in elsewhere:
            elsewhere[job_id].append(result.matrix)
    return plan_project(project, replace(request, targets=lanes_to_plan(jobs)), elsewhere)


def _refuse_other_selections(request: Request) -> None:
    given = {
        "a lane, a job or $LANES_LANE": request.targets,
        "--matrix": request.matrix,
        "--python": request.pythons,
        "--shard": request.shard,
        "--failed": request.failed_in,
        "--bisect": request.bisect,
        "arguments after --": request.args,
    }
    for name, value in given.items():
        if value:
            raise UsageError(f"--machine chooses the jobs itself, so it cannot go with {name}.")
