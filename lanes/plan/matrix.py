"""Expands a job's matrix into cells, with `include`, `exclude` and the `--matrix` flag applied."""

import itertools
import math
from collections.abc import Callable, Mapping

from lanes.config.job_template import MAX_JOBS, JobTemplate, matrix_names
from lanes.config.model.field_types import Command, applies
from lanes.config.model.project import Matrix, ValuesFrom
from lanes.system.subprocesses import CommandFailed

Cell = dict[str, str]  # One value for each matrix name.
Picks = Mapping[str, tuple[str, ...]]  # The values that `--matrix` gives for each name.
_Axes = dict[str, tuple[str, ...]]  # The values of each axis.
_OutputOf = Callable[[Command], str]  # Runs the command of a `{from: COMMAND}`, and returns what it prints.


def cells(job: JobTemplate, picks: Picks, output_of: _OutputOf) -> list[Cell]:
    """Return the job's cells, in the order of their values. A job without a matrix has one empty cell.

    For each name in `picks`, only the cells with a picked value are kept. A picked value that the matrix does not
    list gets new cells.
    """
    if job.matrix is None:
        return [{}]
    names = matrix_names(job.matrix)
    own_picks = {name: values for name, values in picks.items() if name in names}
    axes = _resolve_axes(job, job.matrix, own_picks, output_of)
    listed = _combine(job, job.matrix, axes)
    if not own_picks:
        if not listed:
            raise job.error("matrix", "the matrix is empty, because 'exclude' removes every cell.")
        return _without_duplicates(listed)

    unlisted = _cells_for_unlisted_values(job, job.matrix, axes, own_picks, listed)
    picked = [cell for cell in listed + unlisted if applies(own_picks, cell)]
    positions = {name: value_positions(job, name, own_picks, output_of) for name in names}

    def sort_key(cell: Cell) -> list[int]:
        return [positions[name][cell[name]] if name in cell else -1 for name in names]

    return _without_duplicates(sorted(picked, key=sort_key))


def value_positions(job: JobTemplate, name: str, picks: Picks, output_of: _OutputOf) -> dict[str, int]:
    """Return the index of each value of the matrix axis `name`, as in {"3.11": 0, "3.12": 1}.

    The values are in the order of `--matrix` if that flag gives any, and otherwise in the order of the config. The
    order cannot be read from the cells, because `exclude` may have removed some of them.
    """
    values = list(picks.get(name, ()))
    if not values:
        matrix = job.matrix or Matrix()
        values += _resolve_axes(job, matrix, picks, output_of).get(name, ())
        values += [entry[name] for entry in matrix.include if name in entry]
    return {value: position for position, value in enumerate(dict.fromkeys(values))}


def label(cell: Cell) -> str:
    """Return the cell as it appears in a job's id, such as "python=3.12,db=pg"."""
    return ",".join(f"{name}={value}" for name, value in cell.items())


def _without_duplicates(cells: list[Cell]) -> list[Cell]:
    by_items = {frozenset(cell.items()): cell for cell in cells}
    return list(by_items.values())


def _resolve_axes(job: JobTemplate, matrix: Matrix, picks: Picks, output_of: _OutputOf) -> _Axes:
    """Return the values of each axis. The command of a `{from: COMMAND}` runs only if `picks` has no values for it."""
    axes = {}
    for name, values in matrix.axes.items():
        if isinstance(values, ValuesFrom):
            axes[name] = picks.get(name) or _values_from_command(job, name, values, output_of)
        else:
            axes[name] = values
    return axes


def _values_from_command(job: JobTemplate, name: str, source: ValuesFrom, output_of: _OutputOf) -> tuple[str, ...]:
    """Return the distinct lines that the axis's command prints, without blank ones."""
    try:
        lines = output_of(source.command).splitlines()
    except CommandFailed as error:
        raise job.error("matrix", f"the command that lists {name!r} failed: {error}") from None
    values = tuple(dict.fromkeys(line.strip() for line in lines if line.strip()))
    if not values:
        raise job.error("matrix", f"the matrix is empty, because the command that lists {name!r} printed nothing.")
    return values


def _cells_for_unlisted_values(
    job: JobTemplate, matrix: Matrix, axes: _Axes, picks: Picks, listed: list[Cell]
) -> list[Cell]:
    """Return new cells for the picked values that the matrix does not list. `listed` holds the matrix's own cells."""
    unlisted_pairs = _name_value_pairs(picks) - _name_value_pairs(axes)
    for entry in matrix.include:
        unlisted_pairs.difference_update(entry.items())
    if not unlisted_pairs:
        return []

    picked_axes = {}
    for name in matrix_names(matrix):
        if name in picks or name in axes:
            picked_axes[name] = picks.get(name) or axes[name]
    new_cells = [cell for cell in _combine(job, matrix, picked_axes) if not unlisted_pairs.isdisjoint(cell.items())]

    for name in matrix_names(matrix):
        # A new cell must have each name that all listed cells have. Otherwise the job's script would get an empty
        # $MATRIX_ variable, and might pass with the wrong version.
        is_required = bool(listed) and all(name in cell for cell in listed)
        if is_required and any(name not in cell for cell in new_cells):
            raise job.error("matrix", f"'include' has no {name!r} for the value to try. Add --matrix {name}=VALUE.")
    return new_cells


def _name_value_pairs(values_by_name: Mapping[str, tuple[str, ...]]) -> set[tuple[str, str]]:
    pairs = set()
    for name, values in values_by_name.items():
        for value in values:
            pairs.add((name, value))
    return pairs


def _combine(job: JobTemplate, matrix: Matrix, axes: _Axes) -> list[Cell]:
    """Return every combination of the axes' values, with the matrix's `exclude` and then its `include` applied."""
    if math.prod(map(len, axes.values())) > MAX_JOBS:
        raise job.error("matrix", f"the matrix has more cells than the limit of {MAX_JOBS:,} jobs.")
    combinations: list[Cell] = []
    if axes:
        for values in itertools.product(*axes.values()):
            cell = dict(zip(axes, values, strict=True))
            if not any(applies(exclusion, cell) for exclusion in matrix.exclude):
                combinations.append(cell)

    # As in GitHub Actions, an `include` entry extends each cell that has the entry's axis values. If no cell has them,
    # the entry becomes a new cell.
    added: list[Cell] = []
    for entry in matrix.include:
        axis_values = {name: entry[name] for name in axes if name in entry}
        matching = [cell for cell in combinations if axis_values.items() <= cell.items()]
        for cell in matching:
            cell.update(entry)
        if not matching:
            added.append(axis_values | entry)  # The axes come first, as they do in the other cells.
    return combinations + added
