"""The cells that the command line names."""

from collections.abc import Sequence

from msgspec import Struct

from lanes.config.template import JobTemplate
from lanes.errors import UsageError, suggest
from lanes.plan.catalog import Catalog, Entry
from lanes.results import GREEN, RunResult


class Choice(Struct, frozen=True):
    entry: Entry
    why: str
    named: bool = False  # the job itself, not only its lane


def select(catalog: Catalog, targets: Sequence[str], earlier: RunResult | None) -> dict[str, Choice]:
    """With an `earlier` run, only what did not pass in it."""
    if earlier:
        return _failed_in(earlier, catalog, targets)
    chosen: dict[str, Choice] = {}
    for target in targets or catalog.project.lanes:
        whole_lane = target in catalog.project.lanes
        for entry in _entries(catalog, target):
            if not whole_lane:
                chosen[entry.id] = Choice(entry, "named", named=True)
            elif entry.id not in chosen:
                chosen[entry.id] = Choice(entry, f"in lane {target}")
    return chosen


def _entries(catalog: Catalog, target: str) -> list[Entry]:
    if target not in catalog.by_name and target.endswith("]"):
        job = next((job for job in catalog.project.jobs.values() if target.startswith(f"{job.id}[")), None)
        cells = {entry.id: entry for entry in catalog.cells(job)} if job else {}
        if target in cells:
            return [cells[target]]
        if job:
            raise UsageError(f"There is no cell {target!r}. {suggest(target, cells)}")
    return [entry for job in _templates(catalog, target) for entry in catalog.cells(job)]


def _templates(catalog: Catalog, target: str) -> list[JobTemplate]:
    project = catalog.project
    if target in project.lanes:
        return [job for job in project.jobs.values() if job.lane == target]
    if target in catalog.by_name:
        return catalog.by_name[target]
    in_some_lane = [name for name in catalog.by_name if name.endswith(f"/{target}")]
    hint = f"Did you mean {in_some_lane[0]!r}?" if in_some_lane else suggest(target, [*project.lanes, *catalog.by_name])
    raise UsageError(f"There is no lane or job {target!r}. {hint}")


def _failed_in(earlier: RunResult, catalog: Catalog, targets: Sequence[str]) -> dict[str, Choice]:
    wanted = {job.id for target in targets or catalog.project.lanes for job in _templates(catalog, target)}
    chosen = {}
    for result in earlier.jobs:
        id = f"{result.lane}/{result.name}"
        if result.outcome not in GREEN and id in wanted:
            entry = catalog.entry(catalog.project.jobs[id], result.matrix)
            chosen[entry.id] = Choice(entry, f"{result.outcome} in the last run", named=True)
    if not chosen:
        raise UsageError(f"--failed has nothing to run: no selected job failed in the last run ({earlier.id}).")
    return chosen
