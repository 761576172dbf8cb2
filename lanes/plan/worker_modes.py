"""Chooses whether pytest or Lanes starts a job's workers, and describes the workers for `lanes plan`."""

from msgspec.structs import replace

from lanes.config.load import Project
from lanes.config.model.field_types import WorkerMode
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.sharing.job_commands import JobCommands
from lanes.system.cores import usable_cores
from lanes.text import count

_WORKER_VARIABLE = r"\bLANES_WORKER\b"


def with_worker_modes(jobs: dict[str, PlannedJob], project: Project) -> dict[str, PlannedJob]:
    """Return the jobs, with the `worker_mode` of each pytest job filled in."""
    jobs = dict(jobs)
    for job in jobs.values():
        suite = job.definition.suite
        if suite and project.settings.suites[suite].runner == "pytest":
            jobs[job.id] = replace(job, worker_mode=job.definition.worker_mode or _default_mode(job, project))
    return jobs


def describe_workers(plan: Plan, job: PlannedJob) -> str:
    """Return a phrase such as "4 workers" for a job that may have several."""
    text = count(job.worker_count, "worker")
    if job.has_auto_workers:
        cores = usable_cores()
        text = f"up to {count(min(cores, plan.request.slots or cores), 'worker')} (auto)"
    if job.worker_mode == "command" and plan.has_pytest_plugin(job):
        text += " with a command each"
        if job.definition.worker_mode is None:
            text += ", because the job uses LANES_WORKER"
    return text


def _default_mode(job: PlannedJob, project: Project) -> WorkerMode:
    """Return "command" if the job's commands use the worker's number, and otherwise "pytest".

    Such commands prepare something for each worker, such as a database. If they ran once, all workers would share it.
    """
    if job.has_workers and JobCommands(job, project.root).mentions(_WORKER_VARIABLE):
        return "command"
    return "pytest"
