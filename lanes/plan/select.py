"""The cells that the command line names."""

from collections.abc import Sequence

from msgspec import Struct

from lanes.config.job_template import JobTemplate
from lanes.config.model.field_types import applies
from lanes.errors import UsageError, suggest
from lanes.plan.catalog import Catalog, Entry
from lanes.plan.request import Request
from lanes.results import GREEN, RunResult


class Choice(Struct, frozen=True):
    entry: Entry
    why: str
    named: bool = False  # the job itself, not only its lane


def select(catalog: Catalog, targets: Sequence[str]) -> dict[str, Choice]:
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
    entries = {entry.id: entry for job in _templates(catalog, target) for entry in catalog.cells(job)}
    if _names_whole_jobs(catalog, target):
        return list(entries.values())
    if target not in entries:
        raise UsageError(f"There is no cell {target!r}. {suggest(target, entries)}")
    return [entries[target]]


def _names_whole_jobs(catalog: Catalog, target: str) -> bool:
    return target in catalog.by_lane or target in catalog.by_name


def _templates(catalog: Catalog, target: str) -> list[JobTemplate]:
    """Of a lane, a job or a cell."""
    project = catalog.project
    if found := (
        catalog.by_lane.get(target)
        or catalog.by_name.get(target)
        or [job for job in project.jobs.values() if target.startswith(f"{job.id}[")]
    ):
        return found
    in_some_lane = [name for name in catalog.by_name if name.endswith(f"/{target}")]
    hint = f"Did you mean {in_some_lane[0]!r}?" if in_some_lane else suggest(target, [*project.lanes, *catalog.by_name])
    raise UsageError(f"There is no lane or job {target!r}. {hint}")


def select_failed(catalog: Catalog, request: Request, earlier: RunResult) -> dict[str, Choice]:
    """What did not pass in the earlier run, even a cell whose value was only tried there."""
    wanted = {
        job.id if _names_whole_jobs(catalog, target) else target
        for target in request.targets or catalog.project.lanes
        for job in _templates(catalog, target)
    }
    chosen = {}
    for result in earlier.jobs:
        id = f"{result.lane}/{result.name}"
        picks = {name: values for name, values in request.matrix.items() if name in result.matrix}
        if result.outcome not in GREEN and wanted & {id, result.id} and applies(picks, result.matrix):
            for entry in _successors(catalog, catalog.project.jobs[id], result.matrix):
                chosen[entry.id] = Choice(entry, f"{result.outcome} in the last run", named=True)
    if not chosen:
        raise UsageError(f"--failed has nothing to run: no selected job failed in the last run ({earlier.id}).")
    return chosen


def _successors(catalog: Catalog, template: JobTemplate, cell: dict[str, str]) -> list[Entry]:
    """The cell itself, unless the matrix has gained a name since: its variable would be empty."""
    matrix = template.matrix
    if matrix and not matrix.axes.keys() <= cell.keys() and cell not in matrix.include:
        return catalog.agreeing(template, cell)
    return [catalog.entry(template, cell)]
