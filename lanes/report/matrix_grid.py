"""Arranges the cells of a matrix job in a table, and finds the tests whose status differs between the cells."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct

from lanes.results import JobResult, RunResult, Status

CellStatus = Status | Literal["absent"]  # A test is "absent" from a matrix cell that did not report it.
Heading = TypeVar("Heading")

_WORST_FIRST: tuple[CellStatus, ...] = ("error", "failed", "absent", "skipped", "passed")


class Row(Struct, frozen=True):
    """One row in the table of a matrix job's outcomes."""

    label: str  # The values of all matrix variables except the one that heads the columns.
    cells: list[JobResult | None]  # One entry for each column. It is None if the matrix has no such cell.


class Difference(Struct, frozen=True):
    """A test that does not have the same status in every matrix cell."""

    test: str
    cells: dict[CellStatus, list[str]]  # For each status, worst first, the labels of the cells that have it.

    def describe(self) -> str:
        """Return a text such as "failed in db=sqlite; passed in db=mysql, db=postgres"."""
        return "; ".join(f"{status} in {', '.join(labels)}" for status, labels in self.cells.items())


class Grid(Struct, frozen=True):
    """The table of one matrix job's outcomes. Its header row is `corner` followed by `columns`."""

    job: str
    corner: str  # The names of the matrix variables whose values label the rows.
    columns: list[str]
    rows: list[Row]
    differences: list[Difference]  # Tests that fail in some cell come first.


def build_grids(result: RunResult, folder: Path) -> list[Grid]:
    """Return a table of outcomes for each job that has several matrix cells in this run, unless all were skipped."""
    cells_by_job: dict[str, list[JobResult]] = defaultdict(list)
    for job in result.jobs:
        if job.matrix:
            cells_by_job[f"{job.lane}/{job.name}"].append(job)
    grids = []
    for name, cells in cells_by_job.items():
        if len(cells) == 1 or all(cell.outcome == "skipped" for cell in cells):
            continue
        # After a signal the reports are due within seconds, and cells that were cut short would differ in every test.
        differences = [] if result.signal else _find_differences(cells, folder)
        grids.append(_build_grid(name, cells, differences))
    return grids


def _build_grid(job: str, cells: list[JobResult], differences: list[Difference]) -> Grid:
    """Lay out the cells with one matrix variable across the top and the other variables down the side."""
    uses: Counter[str] = Counter()
    for cell in cells:
        uses.update(cell.matrix.keys())
    variables = list(uses)
    shared_variables = [name for name in variables if uses[name] == len(cells)]
    if _count_combinations(cells, shared_variables) == len(cells):
        # The variables that `include` adds to some cells are not needed to tell the cells apart.
        variables = shared_variables
    column_variable = _choose_column_variable(cells, variables, shared_variables)
    row_variables = [name for name in variables if name != column_variable]

    cells_by_row: dict[tuple[str, ...], dict[str, JobResult]] = defaultdict(dict)
    rows_by_column: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for cell in cells:
        column = f"{column_variable}={cell.matrix[column_variable]}" if column_variable else "outcome"
        row_values = tuple(cell.matrix.get(name, "-") for name in row_variables)
        cells_by_row[row_values][column] = cell
        rows_by_column[column].append(row_values)

    columns = _merge_orders(cells_by_row.values())
    rows = []
    for row_values in _merge_orders(rows_by_column.values()):
        row_cells = [cells_by_row[row_values].get(column) for column in columns]
        rows.append(Row(", ".join(row_values), row_cells))
    return Grid(job, ", ".join(row_variables), columns, rows, differences)


def _merge_orders(sequences: Iterable[Iterable[Heading]]) -> list[Heading]:
    """Merge several sequences of headings into one list without repeats.

    A new heading is placed before the first known heading that follows it in its own sequence, or else at the end.
    For example, [2, 3] and [1, 2, 4] give [1, 2, 3, 4].
    """
    merged: dict[Heading, None] = {}  # The keys are an ordered set.
    for sequence in sequences:
        insert_before: dict[Heading, list[Heading]] = {}
        new_headings: list[Heading] = []
        for heading in sequence:
            if heading in merged:
                insert_before[heading] = new_headings
                new_headings = []
            else:
                new_headings.append(heading)
        order: list[Heading] = []
        for heading in merged:
            order += insert_before.get(heading, [])
            order.append(heading)
        merged = dict.fromkeys(order + new_headings)
    return list(merged)


def _choose_column_variable(
    cells: Sequence[JobResult], variables: Sequence[str], shared_variables: Sequence[str]
) -> str | None:
    """Return the matrix variable whose values head the columns, or None if the table gets a single column.

    Of the variables that every cell has, the one with the fewest values is preferred, and among equals the last one. A
    variable is passed over if no other is left to label the rows, or if at least half of its table would be empty.
    """
    candidates = list(reversed(shared_variables))
    candidates.sort(key=lambda name: _count_combinations(cells, [name]))
    for candidate in candidates:
        row_variables = [name for name in variables if name != candidate]
        table_size = _count_combinations(cells, [candidate]) * _count_combinations(cells, row_variables)
        if row_variables and table_size < 2 * len(cells):
            return candidate
    return None


def _count_combinations(cells: Sequence[JobResult], variables: Sequence[str]) -> int:
    """Return how many different combinations of values the cells have for these matrix variables."""
    combinations = set()
    for cell in cells:
        combinations.add(tuple(cell.matrix.get(name) for name in variables))
    return len(combinations)


def _find_differences(cells: Sequence[JobResult], folder: Path) -> list[Difference]:
    """Return the tests whose status differs between the cells, ordered by their worst status."""
    statuses_by_cell = _read_comparable_cells(cells, folder)
    all_tests: dict[str, Status] = {}
    for statuses in statuses_by_cell.values():
        all_tests.update(statuses)
    differences = []
    for test in all_tests:
        labels: dict[CellStatus, list[str]] = defaultdict(list)
        for label, statuses in statuses_by_cell.items():
            labels[statuses.get(test, "absent")].append(label)
        if len(labels) > 1:
            worst_first = {status: labels[status] for status in _WORST_FIRST if status in labels}
            differences.append(Difference(test, worst_first))
    return sorted(differences, key=lambda difference: min(map(_WORST_FIRST.index, difference.cells)))


def _read_comparable_cells(cells: Sequence[JobResult], folder: Path) -> dict[str, dict[str, Status]]:
    """Return the test statuses of each cell, keyed by the cell's label.

    A cell that shares no test with any other cell is left out, because it would differ in every test.
    """
    statuses_by_cell = {_cell_label(cell): _read_statuses(cell, folder) for cell in cells if cell.tests.total}
    cells_per_test: Counter[str] = Counter()
    for statuses in statuses_by_cell.values():
        cells_per_test.update(statuses.keys())
    comparable = {}
    for label, statuses in statuses_by_cell.items():
        if any(cells_per_test[test] > 1 for test in statuses):
            comparable[label] = statuses
    return comparable


def _cell_label(cell: JobResult) -> str:
    return " ".join(f"{name}={value}" for name, value in cell.matrix.items())


def _read_statuses(cell: JobResult, folder: Path) -> dict[str, Status]:
    """Return the status of each test in the cell's `junit.xml`. A repeated test gets its worst status."""
    from lanes.junit.reader import Unreadable, read_cases

    label_length = len(_cell_label(cell))
    statuses: dict[str, Status] = {}
    try:
        for case in read_cases(folder / cell.dir / "junit.xml"):
            # Remove the cell's suffix, such as " [3.12,click=8.1]", from the test's name. A matrix value may itself
            # contain " [", so the label's length is cut off before the search for the opening bracket.
            case.name = case.name[:-label_length].rpartition(" [")[0] or case.name
            statuses[case.title] = min(case.status, statuses.get(case.title, "passed"), key=_WORST_FIRST.index)
    except (Unreadable, OSError):
        return {}  # The job's own outcome already reports an unreadable file.
    return statuses
