"""Selects the matrix cells that the command line asks for, either by name or with `--failed`."""

from collections.abc import Sequence

from msgspec import Struct

from lanes.config.job_template import JobTemplate
from lanes.config.model.field_types import applies
from lanes.errors import UsageError, suggest
from lanes.plan.catalog import Catalog, JobCell
from lanes.plan.request import Request
from lanes.results import GREEN, RunResult


class Selection(Struct, frozen=True):
    """One cell that belongs in the plan, with the reason that `lanes plan` shows for it."""

    entry: JobCell
    why: str
    named: bool = False  # The user asked for the job itself, and not only for its lane. An `opt_in` job requires that.


def select_targets(catalog: Catalog, targets: Sequence[str]) -> dict[str, Selection]:
    """Return, by id, the cells of the named lanes, jobs and cells. With no targets, select every lane."""
    selected: dict[str, Selection] = {}
    for target in targets or catalog.project.lanes:
        is_lane = target in catalog.project.lanes
        for entry in _cells_of(catalog, target):
            if not is_lane:
                selected[entry.id] = Selection(entry, "named", named=True)
            elif entry.id not in selected:
                selected[entry.id] = Selection(entry, f"in lane {target}")
    return selected


def select_failed(catalog: Catalog, request: Request, last_run: RunResult) -> dict[str, Selection]:
    """Return, by id, the cells that were not green in `last_run`, limited to the request's targets and `--matrix`.

    This includes a cell with a value that the matrix does not list, if `last_run` tried that value.
    """
    allowed_ids: set[str] = set()  # Each is a LANE/JOB, or the id of one cell.
    for target in request.targets or catalog.project.lanes:
        for template in _jobs_of(catalog, target):
            allowed_ids.add(template.id if _is_lane_or_job(catalog, target) else target)

    selected = {}
    for result in last_run.jobs:
        job_id = f"{result.lane}/{result.name}"
        if result.outcome in GREEN or allowed_ids.isdisjoint((job_id, result.id)):
            continue
        picks = {name: values for name, values in request.matrix.items() if name in result.matrix}
        if applies(picks, result.matrix):
            for entry in _current_cells_for(catalog, catalog.project.jobs[job_id], result.matrix):
                selected[entry.id] = Selection(entry, f"{result.outcome} in the last run", named=True)
    if not selected:
        raise UsageError(f"--failed has nothing to run: no selected job failed in the last run ({last_run.id}).")
    return selected


def _cells_of(catalog: Catalog, target: str) -> list[JobCell]:
    """Return all cells of the lane or job that `target` names, or the single cell that it names."""
    entries = {}
    for template in _jobs_of(catalog, target):
        for entry in catalog.cells(template):
            entries[entry.id] = entry
    if _is_lane_or_job(catalog, target):
        return list(entries.values())
    if target not in entries:
        raise UsageError(f"There is no cell {target!r}. {suggest(target, entries)}")
    return [entries[target]]


def _is_lane_or_job(catalog: Catalog, target: str) -> bool:
    return target in catalog.by_lane or target in catalog.by_name


def _jobs_of(catalog: Catalog, target: str) -> list[JobTemplate]:
    """Return the jobs that the name of a lane, a job or a cell refers to. Raise `UsageError` if there are none."""
    project = catalog.project
    templates = catalog.by_lane.get(target) or catalog.by_name.get(target)
    if not templates:
        templates = [job for job in project.jobs.values() if target.startswith(f"{job.id}[")]
    if templates:
        return templates
    names_with_lane = [name for name in catalog.by_name if name.endswith(f"/{target}")]
    if names_with_lane:
        hint = f"Did you mean {names_with_lane[0]!r}?"
    else:
        hint = suggest(target, [*project.lanes, *catalog.by_name])
    raise UsageError(f"There is no lane or job {target!r}. {hint}")


def _current_cells_for(catalog: Catalog, template: JobTemplate, earlier_cell: dict[str, str]) -> list[JobCell]:
    """Return the cells that `--failed` runs for a cell that failed in an earlier run.

    Usually that is the same cell. If the matrix has gained an axis since, that axis's variable would be empty in the
    same cell, so this returns every current cell that has the earlier values.
    """
    matrix = template.matrix
    if matrix and not matrix.axes.keys() <= earlier_cell.keys() and earlier_cell not in matrix.include:
        return catalog.matching_cells(template, earlier_cell)
    return [catalog.entry(template, earlier_cell)]
