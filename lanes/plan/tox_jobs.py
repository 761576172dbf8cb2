"""Applies the settings of tox environments, such as `depends`, to the jobs that run them."""

from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from lanes.config.load import Project
from lanes.config.tox_environments import find_environments
from lanes.errors import UsageError
from lanes.plan.job_order import in_dependency_order
from lanes.plan.request import PlannedJob
from lanes.text import safe_name


def with_tox_settings(jobs: dict[str, PlannedJob], project: Project) -> dict[str, PlannedJob]:
    """Return the jobs in dependency order, with tox's `depends` as `after` and its `ignore_outcome` as `allow_failure`.

    As in tox, `depends` only orders the environments that are selected. It adds no job to the plan.
    """
    tox_jobs = [job for job in jobs.values() if job.definition.tox and not job.settled]
    jobs = dict(jobs)
    for job in tox_jobs:
        environments = find_environments(project.root / job.definition.cwd)
        if environments is None:
            continue
        template = project.jobs[f"{job.lane}/{job.name}"]
        if environments.ignores_outcome(_name(job)) and "allow_failure" not in template.keys_for(job.matrix):
            job = replace(job, definition=replace(job.definition, allow_failure=True))
        awaited = []
        for pattern in environments.depends(_name(job)):
            awaited += [other for other in tox_jobs if fnmatchcase(_name(other), pattern) and _is_sibling(job, other)]
        jobs[job.id] = _waiting_for(job, awaited)
    for awaited_id in set(chain.from_iterable(jobs[job.id].after for job in tox_jobs)):
        jobs[awaited_id] = replace(jobs[awaited_id], is_awaited=True)
    _check_for_cycle(jobs)
    return in_dependency_order(jobs)


def folder_suffix(job: PlannedJob) -> str:
    """Return what is added to the name of the job's environment to make its folder, such as "+3.12" or "".

    The cells of a matrix may need different packages in one environment, so tox would recreate it for each of them.
    """
    name = job.definition.tox
    if name is None:
        return ""
    values = [value for value in job.matrix.values() if value not in name]
    return f"+{safe_name('-'.join(values))}" if values else ""


def environment_folder(job: PlannedJob, root: Path) -> Path:
    """Return the usual folder of the job's tox environment."""
    start = root / job.definition.cwd
    if environments := find_environments(start):
        return environments.folder(_name(job), folder_suffix(job))
    return start / ".tox" / f"{_name(job)}{folder_suffix(job)}"


def _name(job: PlannedJob) -> str:
    return job.definition.tox or ""


def _is_sibling(job: PlannedJob, other: PlannedJob) -> bool:
    """Return whether the jobs are in one lane, and run different environments of the same config."""
    return (job.lane, job.definition.cwd) == (other.lane, other.definition.cwd) and _name(job) != _name(other)


def _waiting_for(job: PlannedJob, others: list[PlannedJob]) -> PlannedJob:
    known = {*job.needs, *job.after}
    added = {other.id: other.folder for other in others if other.id not in known}
    return replace(job, after=(*job.after, *added), needs_layout=job.needs_layout | added)


def _check_for_cycle(jobs: dict[str, PlannedJob]) -> None:
    graph = {job.id: (*job.needs, *job.after) for job in jobs.values()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise UsageError(f"With tox's 'depends', these jobs wait for each other in a cycle: {cycle}.") from None
