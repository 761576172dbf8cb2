"""Arranges the jobs that run an agent in a table, with a row for each scenario and a column for each vendor."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from lanes.results import JobResult

_MODEL_VARIABLE = "model"  # A matrix variable of this name divides a vendor's column.


class Column(Struct, frozen=True):
    """An agent that the scenarios were run with."""

    vendor: str
    model: str


class Scenario(Struct, frozen=True):
    """What the jobs in one row have in common."""

    lane: str
    name: str
    values: tuple[str, ...] = ()  # The matrix values that are not about the agent, each as `name=value`.


class Row(Struct):
    """One scenario, with the id of its job in each column, or None where it has no job."""

    scenario: Scenario
    jobs: list[str | None]


class EvalGrid(Struct):
    """The table of all evals in a run."""

    columns: list[Column]
    rows: list[Row]


def build_eval_grid(jobs: Sequence[JobResult]) -> EvalGrid:
    """Return the table in which each job that runs an agent has exactly one cell."""
    cells_by_name: dict[tuple[str, str], list[JobResult]] = defaultdict(list)
    for job in jobs:
        if job.vendor:
            cells_by_name[job.lane, job.name].append(job)
    places: dict[str, tuple[Scenario, Column]] = {}
    for cells in cells_by_name.values():
        places |= _place_cells(cells)

    # Jobs such as `rename` and `rename-claude` may claim the same cell. Each then gets a row under its own id.
    claims = Counter(places.values())
    job_ids: dict[Scenario, dict[Column, str]] = defaultdict(dict)
    for job_id, (scenario, column) in places.items():
        if claims[scenario, column] > 1:
            lane, _, name = job_id.partition("/")
            scenario = Scenario(lane, name)
        job_ids[scenario][column] = job_id

    columns = list(dict.fromkeys(column for _, column in places.values()))
    vendors = [column.vendor for column in columns]
    columns.sort(key=lambda column: vendors.index(column.vendor))
    rows = [Row(scenario, [ids.get(column) for column in columns]) for scenario, ids in job_ids.items()]
    return EvalGrid(columns, rows)


def _place_cells(cells: Sequence[JobResult]) -> dict[str, tuple[Scenario, Column]]:
    """Return the row and the column of each matrix cell of one job, by its id."""
    columns = {cell.id: Column(cell.vendor, cell.matrix.get(_MODEL_VARIABLE, "")) for cell in cells}
    agent_variables = {_find_vendor_variable(cells), _MODEL_VARIABLE, *_find_column_settings(cells, columns)}
    places = {}
    for cell in cells:
        column = columns[cell.id]
        values = tuple(f"{name}={value}" for name, value in cell.matrix.items() if name not in agent_variables)
        lane, name = _without_word(cell.lane, column.vendor), _without_word(cell.name, column.vendor)
        places[cell.id] = Scenario(lane, name, values), column
    return places


def _find_vendor_variable(cells: Sequence[JobResult]) -> str:
    """Return the matrix variable whose value is the vendor in every cell, or an empty string."""
    for name in cells[0].matrix:
        if all(cell.matrix.get(name) == cell.vendor for cell in cells):
            return name
    return ""


def _find_column_settings(cells: Sequence[JobResult], columns: dict[str, Column]) -> set[str]:
    """Return the matrix variables that vary, but only from column to column, such as a `bin` for each vendor."""
    settings = set()
    for name in {name for cell in cells for name in cell.matrix}:
        values = {cell.matrix.get(name) for cell in cells}
        pairs = {(columns[cell.id], cell.matrix.get(name)) for cell in cells}
        if len(values) > 1 and len(pairs) == len(set(columns.values())):
            settings.add(name)
    return settings


def _without_word(name: str, word: str) -> str:
    """Remove a word and one separator from a name, so that `rename-claude` and `codex_rename` both give `rename`."""
    word = re.escape(word)
    return re.sub(rf"^{word}([-_. ]|$)|[-_. ]{word}(?=[-_. ]|$)", "", name, count=1, flags=re.IGNORECASE)
