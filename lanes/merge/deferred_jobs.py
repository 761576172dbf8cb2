"""`--finish`: a plan in which the merged jobs have already ended, and only those that waited for them run."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from lanes.config.model.job import Job
from lanes.errors import UsageError
from lanes.merge.combine import CombinedJob
from lanes.plan.request import Plan, PlannedJob
from lanes.results import JobResult
from lanes.text import list_briefly, safe_name


def finishing(plan: Plan, merged: Sequence[CombinedJob], waiting: Sequence[str]) -> Plan:
    """`plan` is that of the whole lanes. A job that ran on several systems is waited for on each."""
    jobs: dict[str, PlannedJob] = {}
    entries = defaultdict(list)
    systems: dict[str, str] = {}  # of the entries of each job that ran on several
    for job in merged:
        id = job.pieces[0].job.id
        jobs[job.result.id] = as_ended(job.result)
        entries[id].append(job.result.id)
        if job.result.id != id:
            systems[job.result.id] = job.pieces[0].part.scope.os
    for id in waiting:
        entries[id].append(id)
    due = [job for job in plan.jobs.values() if job.id in waiting]
    awaited = {id for job in due for id in (*job.needs, *job.after)}
    if unknown := (set(waiting) - plan.jobs.keys()) | (awaited - entries.keys()):
        raise UsageError(
            f"--finish: this machine and the shards disagree about {list_briefly(sorted(unknown))}. "
            "Give it the same variables and matrix values as they had."
        )
    for planned in due:
        needs, after = (tuple(entry for id in ids for entry in entries[id]) for ids in (planned.needs, planned.after))
        # A job that it needs may be skipped on this machine, and yet have passed on the shards.
        settled = None if needs else planned.settled
        layout = {}
        for id in (*planned.needs, *planned.after):
            for entry in entries[id]:
                layout[entry] = _for_system(planned.needs_layout[id], systems.get(entry))
        jobs[planned.id] = replace(planned, needs=needs, after=after, needs_layout=layout, settled=settled)
    return replace(plan, jobs=jobs)


def _for_system(folder: str, system: str | None) -> str:
    """Return `<job>/<system>` or `<job>/<cell>-<system>`, where a job ran on several systems."""
    if system is None:
        return folder
    return f"{folder}{'-' if '/' in folder else '/'}{safe_name(system)}"


def as_ended(result: JobResult) -> PlannedJob:
    return PlannedJob(
        id=result.id,
        lane=result.lane,
        name=result.name,
        family=result.name,
        matrix=result.matrix,
        label="",
        folder=result.dir.removeprefix("jobs/"),
        definition=Job(run=["true"]),  # never run, because it is settled
        settled=result,
    )
