"""Plans `lanes merge --finish`, which runs the jobs that the shards deferred because they need all shards' results."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from lanes.config.model.job import Job
from lanes.errors import UsageError
from lanes.merge.combine import CombinedJob
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.shard import is_divided
from lanes.results import JobResult
from lanes.text import list_briefly, safe_name


class _Entry(NamedTuple):
    """One of a job's results in the merged run. A job that ran on several operating systems has one for each."""

    id: str
    system: str | None  # It is None unless the id names a system, as `main/unit@linux` does.


def plan_deferred_jobs(plan: Plan, merged: Sequence[CombinedJob], deferred: Mapping[str, Sequence[str]]) -> Plan:
    """Return a plan in which the `merged` jobs have already ended, and only the `deferred` jobs run.

    `deferred` has the jobs that each one waited for in the input runs. `plan` is this machine's plan for the complete
    lanes. Raises `UsageError` if it has other jobs than the shards had.
    """
    jobs: dict[str, PlannedJob] = {}
    # A job that ran on several systems has one entry for each, and a job that needs it waits for all of them.
    entries: defaultdict[str, list[_Entry]] = defaultdict(list)
    for job in merged:
        jobs[job.result.id] = as_ended(job.result)
        shard = job.shards[0]
        system = shard.run.scope.os if job.result.id != shard.job.id else None
        entries[shard.job.id].append(_Entry(job.result.id, system))
    folders = {
        job.shards[0].job.id: job.shards[0].folder.name for job in merged if job.shards[0].job.id not in deferred
    }
    for job_id in deferred:
        entries[job_id].append(_Entry(job_id, None))

    to_run = [_with_waits_of_shards(job, deferred[job.id], folders) for job in plan.jobs.values() if job.id in deferred]
    unknown = set(deferred) - plan.jobs.keys()
    for planned in to_run:
        unknown |= {*planned.needs, *planned.after} - entries.keys()
    if unknown:
        raise UsageError(
            f"--finish: this machine and the shards disagree about {list_briefly(sorted(unknown))}. "
            "Give it the same variables and matrix values as they had."
        )
    for planned in to_run:
        jobs[planned.id] = _depending_on_entries(_without_files_of_shards(planned, plan, deferred), entries)
    return replace(plan, jobs=jobs)


def _with_waits_of_shards(job: PlannedJob, awaited: Sequence[str], folders: Mapping[str, str]) -> PlannedJob:
    """Return the job, set to come after each job that it `awaited` on the shards and that has a result in `folders`.

    This machine's plan lacks the notifications of a job that is skipped here, as one for macOS is on Linux.
    """
    known = {*job.needs, *job.after}
    added = {job_id: folders[job_id] for job_id in awaited if job_id in folders and job_id not in known}
    return replace(job, after=(*job.after, *added), needs_layout=added | job.needs_layout)


def _without_files_of_shards(job: PlannedJob, plan: Plan, deferred: Collection[str]) -> PlannedJob:
    """Return the job, set to run again the required Nox sessions whose files stayed on the shards' machines.

    A suite is not run again, and neither is a session that can notify the job.
    """
    provided = {}
    for job_id, variant in job.links.provided.items():
        other = plan.jobs[job_id]
        if job_id in deferred or is_divided(plan, other) or job.definition.nox in other.links.notifies:
            provided[job_id] = variant
    return replace(job, links=replace(job.links, provided=provided))


def _depending_on_entries(job: PlannedJob, entries: Mapping[str, list[_Entry]]) -> PlannedJob:
    """Return the job with `needs` and `after` changed to the merged run's ids, such as `main/unit@linux`."""
    needs = _entry_ids(job.needs, entries)
    after = _entry_ids(job.after, entries)
    layout = {}
    for awaited in (*job.needs, *job.after):
        for entry in entries[awaited]:
            layout[entry.id] = _needs_folder(job.needs_layout[awaited], entry.system)
    # This machine's plan may have skipped the job because a job that it needs is skipped here. That needed job may
    # have passed on the shards, so the decision is dropped.
    settled = None if needs else job.settled
    links = replace(
        job.links, required=_by_entry(job.links.required, entries), provided=_by_entry(job.links.provided, entries)
    )
    return replace(job, needs=needs, after=after, needs_layout=layout, settled=settled, links=links)


def _by_entry(by_job: Mapping[str, str], entries: Mapping[str, list[_Entry]]) -> dict[str, str]:
    by_entry: dict[str, str] = {}
    for job_id, value in by_job.items():
        by_entry |= dict.fromkeys(_entry_ids([job_id], entries), value)
    return by_entry


def _entry_ids(job_ids: Sequence[str], entries: Mapping[str, list[_Entry]]) -> tuple[str, ...]:
    entry_ids = []
    for job_id in job_ids:
        entry_ids += [entry.id for entry in entries[job_id]]
    return tuple(entry_ids)


def _needs_folder(folder: str, system: str | None) -> str:
    """Return the folder below `$LANES_NEEDS` for the artifacts of a needed job, with the operating system added.

    `<job>` becomes `<job>/<system>`, and `<job>/<cell>` becomes `<job>/<cell>-<system>`. Without a system, `folder` is
    returned unchanged.
    """
    if system is None:
        return folder
    separator = "-" if "/" in folder else "/"
    return f"{folder}{separator}{safe_name(system)}"


def as_ended(result: JobResult) -> PlannedJob:
    """Return a planned job that has already ended with `result`, so that other jobs can depend on it."""
    return PlannedJob(
        id=result.id,
        lane=result.lane,
        name=result.name,
        family=result.name,
        matrix=result.matrix,
        label="",
        folder=result.dir.removeprefix("jobs/"),
        definition=Job(run=["true"]),  # The command never runs, because the job already has a result.
        settled=result,
    )
