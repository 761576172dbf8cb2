"""A job's matrix cells."""

import itertools
import math
from collections.abc import Callable, Mapping

from lanes.config.job_template import MAX_JOBS, JobTemplate, matrix_names
from lanes.config.model.field_types import Command, applies
from lanes.config.model.project import Matrix, ValuesFrom
from lanes.system.subprocesses import CommandFailed

Cell = dict[str, str]
Picks = Mapping[str, tuple[str, ...]]


def cells(job: JobTemplate, picks: Picks, output_of: Callable[[Command], str]) -> list[Cell]:
    """In the order of their values. `picks` keeps only some values of a name, and tries those that are not listed."""
    if job.matrix is None:
        return [{}]
    picks = {name: values for name, values in picks.items() if name in matrix_names(job.matrix)}
    axes = _axes(job, job.matrix, picks, output_of)
    found = _combine(job, job.matrix, axes)
    if picks:
        found = [cell for cell in (*found, *_tried(job, job.matrix, axes, picks, found)) if applies(dict(picks), cell)]
        places = {name: value_places(job, name, picks, output_of) for name in matrix_names(job.matrix)}
        found.sort(key=lambda cell: [places[name][cell[name]] if name in cell else -1 for name in places])
    elif not found:
        raise job.error("matrix", "the matrix is empty, because 'exclude' removes every cell.")
    return list({frozenset(cell.items()): cell for cell in found}.values())


def value_places(job: JobTemplate, name: str, picks: Picks, output_of: Callable[[Command], str]) -> dict[str, int]:
    """As picked, or else as listed. The cells do not show this order where `exclude` has removed some."""
    matrix = job.matrix or Matrix()
    included = (entry[name] for entry in matrix.include if name in entry)
    values = picks.get(name) or (*_axes(job, matrix, picks, output_of).get(name, ()), *included)
    return {value: place for place, value in enumerate(dict.fromkeys(values))}


def label(cell: Cell) -> str:
    return ",".join(f"{name}={value}" for name, value in cell.items())


def _axes(
    job: JobTemplate, matrix: Matrix, picks: Picks, output_of: Callable[[Command], str]
) -> dict[str, tuple[str, ...]]:
    return {
        name: picks.get(name) or _listed(job, name, values, output_of) if isinstance(values, ValuesFrom) else values
        for name, values in matrix.axes.items()
    }


def _tried(job: JobTemplate, matrix: Matrix, axes: Picks, picks: Picks, listed: list[Cell]) -> list[Cell]:
    """The cells that have a picked value which the matrix does not list."""
    known = {(name, value) for name in axes for value in axes[name]}.union(*(entry.items() for entry in matrix.include))
    if not (unlisted := {(name, value) for name in picks for value in picks[name]} - known):
        return []
    wider = {name: picks.get(name) or axes[name] for name in matrix_names(matrix) if name in picks or name in axes}
    tried = [cell for cell in _combine(job, matrix, wider) if not unlisted.isdisjoint(cell.items())]
    for name in matrix_names(matrix):
        # Its script would get an empty $MATRIX_ variable, and might pass on the wrong version.
        if listed and all(name in cell for cell in listed) and not all(name in cell for cell in tried):
            raise job.error("matrix", f"'include' has no {name!r} for the value to try. Add --matrix {name}=VALUE.")
    return tried


def _listed(job: JobTemplate, name: str, source: ValuesFrom, output_of: Callable[[Command], str]) -> tuple[str, ...]:
    try:
        lines = output_of(source.command).splitlines()
    except CommandFailed as error:
        raise job.error("matrix", f"the command that lists {name!r} failed: {error}") from None
    values = tuple(dict.fromkeys(line.strip() for line in lines if line.strip()))
    if not values:
        raise job.error("matrix", f"the matrix is empty, because the command that lists {name!r} printed nothing.")
    return values


def _combine(job: JobTemplate, matrix: Matrix, axes: Picks) -> list[Cell]:
    if math.prod(map(len, axes.values())) > MAX_JOBS:
        raise job.error("matrix", f"the matrix has more cells than the limit of {MAX_JOBS:,} jobs.")
    product = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())] if axes else []
    product = [cell for cell in product if not any(applies(only, cell) for only in matrix.exclude)]
    added: list[Cell] = []
    for entry in matrix.include:
        # As on GitHub: an entry adds its other names to the cells that it fits, and is a new cell if there is none.
        fitting = [cell for cell in product if all(cell[name] == entry[name] for name in entry if name in axes)]
        for cell in fitting:
            cell |= entry
        if not fitting:
            added.append({name: entry[name] for name in (*axes, *entry) if name in entry})
    return product + added
