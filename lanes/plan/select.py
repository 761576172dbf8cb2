"""Selects the matrix cells that the command line asks for, by name, by glob or with `--failed`."""

from collections.abc import Sequence

from msgspec import Struct

from lanes.config.job_template import JobTemplate, is_dynamic
from lanes.config.model.field_types import applies
from lanes.errors import UsageError, suggest
from lanes.plan.catalog import Catalog, JobCell
from lanes.plan.name_globs import is_glob, literal_start, matches
from lanes.plan.request import Request
from lanes.results import GREEN, JobResult, RunResult


class Selection(Struct, frozen=True):
    """One cell that belongs in the plan, with the reason that `lanes plan` shows for it."""

    entry: JobCell
    why: str
    named: bool = False  # The user asked for the job itself, and not only for its lane. An `opt_in` job requires that.


def select_targets(catalog: Catalog, targets: Sequence[str]) -> dict[str, Selection]:
    """Return, by id, the cells of the lanes, jobs and cells that `targets` name or match, or else of every lane."""
    selected: dict[str, Selection] = {}
    for target in targets or catalog.project.lanes:
        for selection in _select(catalog, target):
            if selection.named or selection.entry.id not in selected:
                selected[selection.entry.id] = selection
    return selected


def select_failed(catalog: Catalog, request: Request, last_run: RunResult) -> dict[str, Selection]:
    """Return, by id, the cells that were not green in `last_run`, limited to the request's targets and `--matrix`.

    This includes a cell with a value that the matrix does not list, if `last_run` tried that value. If there is no
    cell to run, raise `NothingFailed` after a green run, and otherwise `UsageError`.
    """
    results = _results_asked_for(catalog, request, last_run)
    selected = {}
    for result in results:
        if result.outcome not in GREEN:
            template = catalog.project.jobs[f"{result.lane}/{result.name}"]
            for entry in _current_cells_for(catalog, template, result.matrix):
                selected[entry.id] = Selection(entry, f"{result.outcome} in the last run", named=True)
    if not selected:
        from lanes.plan.last_run import nothing_to_rerun

        raise nothing_to_rerun(catalog.project.root, last_run, results)
    return selected


def _results_asked_for(catalog: Catalog, request: Request, last_run: RunResult) -> list[JobResult]:
    """Return the results in `last_run` of the jobs that the request's targets and `--matrix` allow."""
    allowed_ids: set[str] = set()  # Each is a LANE/JOB, or the id of one cell.
    for target in request.targets or catalog.project.lanes:
        if _is_glob(catalog, target):
            allowed_ids.update(selection.entry.id for selection in _select_by_glob(catalog, target))
            allowed_ids.update(job.id for job in catalog.project.jobs.values() if _matches_job(job, target))
            continue
        for template in _jobs_of(catalog, target):
            allowed_ids.add(template.id if _is_lane_or_job(catalog, target) else target)

    results = []
    for result in last_run.jobs:
        picks = {name: values for name, values in request.matrix.items() if name in result.matrix}
        if allowed_ids & {f"{result.lane}/{result.name}", result.id} and applies(picks, result.matrix):
            results.append(result)
    return results


def _select(catalog: Catalog, target: str) -> list[Selection]:
    if _is_glob(catalog, target):
        return _select_by_glob(catalog, target)
    if target in catalog.project.lanes:
        return [Selection(entry, f"in lane {target}") for entry in _cells_of(catalog, target)]
    return [Selection(entry, "named", named=True) for entry in _cells_of(catalog, target)]


def _is_glob(catalog: Catalog, target: str) -> bool:
    """Return whether the target has a wildcard, and is not the exact name of anything, as `a/b[v=1.*]` may be."""
    if not is_glob(target) or _is_lane_or_job(catalog, target):
        return False
    for template in catalog.project.jobs.values():
        if target.startswith(f"{template.id}[") and any(entry.id == target for entry in catalog.cells(template)):
            return False
    return True


def _select_by_glob(catalog: Catalog, glob: str) -> list[Selection]:
    """Return the cells whose id, or whose job's LANE/JOB, matches. Raise `UsageError` if there are none.

    A glob does not name a job, so it does not start an `opt_in` one by accident. The exception is a glob that spells
    out the job's name, and only chooses among its variants or cells.
    """
    selections = []
    for template in catalog.project.jobs.values() if "/" in glob else ():
        family = f"{template.lane}/{template.family}"
        named = literal_start(glob).startswith((f"{family}[", f"{family}(", f"{family}-"))
        matches_job = _matches_job(template, glob)
        # Listing the cells of a dynamic matrix runs a command, so that is done only for a glob that is meant for it.
        if not matches_job and is_dynamic(template.matrix) and not _matches_job(template, glob.partition("[")[0]):
            continue
        for entry in catalog.cells(template):
            if matches_job or matches(entry.id, glob):
                selections.append(Selection(entry, f"matches {glob}", named=named))
    if selections:
        return selections
    if "/" not in glob and any(_matches_job(job, f"*/{glob}") for job in catalog.project.jobs.values()):
        raise UsageError(f"No lane matches {glob!r}. Did you mean {f'*/{glob}'!r}?")
    raise UsageError(f"No lane or job matches {glob!r}. {suggest(glob, [*catalog.project.lanes, *catalog.by_name])}")


def _matches_job(template: JobTemplate, glob: str) -> bool:
    """Return whether the glob matches the job's LANE/JOB, with or without its Nox variant."""
    return matches(template.id, glob) or matches(f"{template.lane}/{template.family}", glob)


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
