"""Plans jobs that wait for jobs which have already ended on other machines."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from lanes.config.model.job import Job
from lanes.errors import UsageError
from lanes.merge.combine import CombinedJob
from lanes.plan.request import Plan, PlannedJob
from lanes.results import JobResult
from lanes.system import OS
from lanes.text import list_briefly, safe_name


class _Entry(NamedTuple):
    """One of a job's results. A job that ran on several operating systems has one for each."""

    id: str
    system: str | None  # It is None unless the id names a system, as `main/unit@linux` does.


def plan_after(
    plan: Plan,
    ended: Sequence[CombinedJob],
    to_run: Sequence[PlannedJob],
    takes_own_system: Callable[[PlannedJob, str], bool] = lambda job, awaited_id: False,
) -> Plan:
    """Return a plan in which the `ended` jobs have their results already, and only the jobs in `to_run` run.

    A job waits for the results from all systems, unless `takes_own_system` is true for it and the awaited job's id.
    Raises `UsageError` if an awaited job is in neither list.
    """
    jobs = {job.result.id: as_ended(job.result) for job in ended}
    entries: defaultdict[str, list[_Entry]] = defaultdict(list)
    for combined in ended:
        shard = combined.shards[0]
        system = shard.run.scope.os if combined.result.id != shard.job.id else None
        entries[shard.job.id].append(_Entry(combined.result.id, system))
    for job in to_run:
        entries[job.id].append(_Entry(job.id, None))
    require_known([awaited for job in to_run for awaited in (*job.needs, *job.after) if awaited not in entries])

    for job in to_run:
        awaited_entries = {}
        for awaited_id in (*job.needs, *job.after, *job.links.provided):
            own = [_Entry(entry.id, None) for entry in entries[awaited_id] if entry.system == OS]
            awaited_entries[awaited_id] = own if own and takes_own_system(job, awaited_id) else entries[awaited_id]
        jobs[job.id] = _depending_on_entries(job, awaited_entries)
    return replace(plan, jobs=jobs)


def require_known(unknown_ids: Sequence[str]) -> None:
    """Raise `UsageError` if there are jobs that only this machine, or only the earlier ones, have planned."""
    if unknown_ids:
        raise UsageError(
            f"This machine and the earlier ones disagree about {list_briefly(sorted(set(unknown_ids)))}. "
            "Give it the same variables and matrix values as they had."
        )


def _depending_on_entries(job: PlannedJob, entries: Mapping[str, list[_Entry]]) -> PlannedJob:
    """Return the job with `needs` and `after` changed to the ids of results, such as `main/unit@linux`."""
    needs = _entry_ids(job.needs, entries)
    after = _entry_ids(job.after, entries)
    layout = {}
    for awaited in (*job.needs, *job.after):
        for entry in entries[awaited]:
            layout[entry.id] = _needs_folder(job.needs_layout[awaited], entry.system)
    # This machine's plan may have skipped the job because a job that it needs is skipped here. That needed job may
    # have passed elsewhere, so the decision is dropped.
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
        folder=result.dir.rpartition("/")[2],
        definition=Job(run=["true"]),  # The command never runs, because the job already has a result.
        settled=result,
    )
