"""A matrix job's cells against their outcomes, and the tests whose result differs between them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct

from lanes.results import JobResult, RunResult, Status

CellStatus = Status | Literal["absent"]
Heading = TypeVar("Heading")

_SEVERITY: tuple[CellStatus, ...] = ("error", "failed", "absent", "skipped", "passed")


class Row(Struct, frozen=True):
    label: str  # the values of every matrix name that is not across the top
    cells: list[JobResult | None]  # one for each column; None where the matrix has no such cell


class Difference(Struct, frozen=True):
    test: str
    cells: dict[CellStatus, list[str]]  # the labels of the cells with each status, the worst first

    def describe(self) -> str:
        return "; ".join(f"{status} in {', '.join(labels)}" for status, labels in self.cells.items())


class Grid(Struct, frozen=True):
    """A table whose header is `corner`, then `columns`."""

    job: str
    corner: str
    columns: list[str]
    rows: list[Row]
    differences: list[Difference]  # those that fail somewhere come first


def grids(result: RunResult, folder: Path) -> list[Grid]:
    """One for each job that has several matrix cells in this run."""
    jobs: dict[str, list[JobResult]] = defaultdict(list)
    for job in result.jobs:
        if job.matrix:
            jobs[f"{job.lane}/{job.name}"].append(job)
    return [
        # After a signal the reports are due within seconds, and cells that were cut short would differ in every test.
        _grid(name, cells, [] if result.signal else _differences(cells, folder))
        for name, cells in jobs.items()
        if len(cells) > 1 and any(cell.outcome != "skipped" for cell in cells)
    ]


def _grid(job: str, cells: list[JobResult], differences: list[Difference]) -> Grid:
    names = list(dict.fromkeys(name for cell in cells for name in cell.matrix))
    common = [name for name in names if all(name in cell.matrix for cell in cells)]
    if _combinations(cells, common) == len(cells):
        names = common  # what `include` adds to some cells is not needed to tell them apart
    across = _across(cells, names, common)
    down = [name for name in names if name != across]
    table: dict[tuple[str, ...], dict[str, JobResult]] = defaultdict(dict)
    by_column: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for cell in cells:
        column = f"{across}={cell.matrix[across]}" if across else "outcome"
        values = tuple(cell.matrix.get(name, "-") for name in down)
        table[values][column] = cell
        by_column[column].append(values)
    columns = _in_order(table.values())
    rows = [
        Row(", ".join(values), [table[values].get(column) for column in columns])
        for values in _in_order(by_column.values())
    ]
    return Grid(job, ", ".join(down), columns, rows, differences)


def _in_order(lines: Iterable[Iterable[Heading]]) -> list[Heading]:
    """A heading that earlier lines lack goes before the one that follows it in its own line."""
    order: dict[Heading, None] = {}
    for line in lines:
        before: dict[Heading, list[Heading]] = {}
        new: list[Heading] = []
        for heading in line:
            if heading in order:
                before[heading], new = new, []
            else:
                new.append(heading)
        order = dict.fromkeys([*(each for known in order for each in (*before.get(known, ()), known)), *new])
    return list(order)


def _across(cells: Sequence[JobResult], names: Sequence[str], common: Sequence[str]) -> str | None:
    """The name with the fewest values heads the columns, unless half of the table would be empty."""
    for name in sorted(common, key=lambda name: (_combinations(cells, [name]), -common.index(name))):
        others = [other for other in names if other != name]
        if others and _combinations(cells, [name]) * _combinations(cells, others) < 2 * len(cells):
            return name
    return None


def _combinations(cells: Sequence[JobResult], names: Sequence[str]) -> int:
    return len({tuple(cell.matrix.get(name) for name in names) for cell in cells})


def _differences(cells: Sequence[JobResult], folder: Path) -> list[Difference]:
    """A cell that shares no test with another is left out: it would differ in every one."""
    reported = {_label(cell): _statuses(cell, folder) for cell in cells if cell.tests.total}
    cells_with = Counter(test for tests in reported.values() for test in tests)
    reported = {label: tests for label, tests in reported.items() if any(cells_with[test] > 1 for test in tests)}
    differences = []
    for test in dict.fromkeys(test for tests in reported.values() for test in tests):
        labels: dict[CellStatus, list[str]] = defaultdict(list)
        for label, tests in reported.items():
            labels[tests.get(test, "absent")].append(label)
        if len(labels) > 1:
            differences.append(Difference(test, {status: labels[status] for status in _SEVERITY if status in labels}))
    return sorted(differences, key=lambda difference: _SEVERITY.index(next(iter(difference.cells))))


def _label(cell: JobResult) -> str:
    return " ".join(f"{name}={value}" for name, value in cell.matrix.items())


def _statuses(cell: JobResult, folder: Path) -> dict[str, Status]:
    from lanes.junit.reader import Unreadable, read_cases

    statuses: dict[str, Status] = {}
    try:
        for case in read_cases(folder / cell.dir / "junit.xml"):
            # A name ends in the cell's label, " [3.12,click=8.1]", and the values in that may hold any text.
            case.name = case.name[: -len(_label(cell))].rpartition(" [")[0] or case.name
            statuses[case.title] = min(case.status, statuses.get(case.title, "passed"), key=_SEVERITY.index)
    except (Unreadable, OSError):
        return {}  # the job's own outcome says so
    return statuses
