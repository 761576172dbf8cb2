"""A run in Markdown, within a number of bytes."""

from collections.abc import Iterator
from pathlib import Path

from lanes.ci.github.markdown import code, fenced, table
from lanes.report.log_tail import tail
from lanes.report.matrix_grid import Grid, grids
from lanes.report.sanitize import printable_lines
from lanes.report.summary import audit_faults, describe_jobs, describe_tests, never_ran
from lanes.results import GREEN, LOG, Case, JobResult, Outcome, RunResult
from lanes.text import count, duration

LARGEST_FILE = 1024 * 1024  # above it, GitHub drops the whole summary
MAX_ROWS = 100
MAX_TESTS = 10
MAX_LINES = 30
WIDEST = 300
CUT = "\n\nThere is more than fits here. `report.html` has it all.\n"
ICONS: dict[Outcome, str] = {
    "passed": "✅",
    "cached": "✅",
    "flaky": "⚠️",
    "skipped": "⏭️",
    "failed": "❌",
    "error": "❌",
    "inconclusive": "⏱️",
    "blocked": "⛔",
    "cancelled": "⛔",
}


def append_summary(path: Path, result: RunResult, folder: Path) -> None:
    """The limit is the step's, and its jobs may have used some of it."""
    with path.open("ab") as file:
        gap = b"\n\n" if file.tell() else b""
        if text := render(result, folder, LARGEST_FILE - file.tell() - len(gap)):
            file.write(gap + text.encode())


def render(result: RunResult, folder: Path, most_bytes: int) -> str:
    """Only whole blocks, the most important first."""
    kept: list[str] = []
    room = most_bytes - len(CUT)
    for block in _blocks(result, folder):
        room -= len(block.encode()) + 2
        if room < 0:
            return "\n\n".join(kept) + CUT if kept else ""
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def _blocks(result: RunResult, folder: Path) -> Iterator[str]:
    yield f"## {ICONS[result.outcome]} Lanes: {result.outcome}"
    totals = {
        "Jobs": describe_jobs(result.jobs),
        "Tests": describe_tests(result.tests),
        "Time": duration(result.seconds),
    }
    yield " · ".join(f"**{name}:** {words}" for name, words in totals.items() if words)
    if result.scope.narrowed:
        yield f"**Narrowed** by {code(' '.join(result.scope.narrowed), 300)}, so this is not a whole run."
    for problem in result.problems:
        yield f"{ICONS['error']} **Problem**\n\n{_excerpt(problem)}"
    yield from map(_excerpt, result.notes)
    for fault, tests in audit_faults(result.audit):
        yield f"{ICONS['error']} **{fault}:** {code(tests, 1000)}"
    jobs = sorted(result.jobs, key=lambda job: (job.outcome in GREEN, never_ran(job), job.allow_failure))
    if jobs:
        yield table(("Job", "Outcome", "Tests", "Time", "Reason"), map(_row, jobs[:MAX_ROWS]))
    if len(jobs) > MAX_ROWS:
        yield f"And {len(jobs) - MAX_ROWS:,} more: {describe_jobs(jobs[MAX_ROWS:])}."
    for grid in grids(result, folder):
        yield from _grid(grid)
    for job in jobs:
        if job.outcome not in GREEN and not never_ran(job):
            yield from _trouble(job, folder)


def _row(job: JobResult) -> tuple[str, ...]:
    seconds = "" if job.started is None else duration(job.seconds)
    return code(job.id), _outcome(job), describe_tests(job.tests), seconds, code(job.reason.partition("\n")[0], 150)


def _outcome(job: JobResult | None) -> str:
    if job is None:
        return ""
    return f"{ICONS[job.outcome]} {job.outcome}{' (allowed)' if job.allow_failure and job.outcome not in GREEN else ''}"


def _grid(grid: Grid) -> Iterator[str]:
    yield f"### {code(grid.job)}"
    rows = ([code(row.label), *map(_outcome, row.cells)] for row in grid.rows[:MAX_ROWS])
    yield table([code(name) for name in (grid.corner, *grid.columns)], rows)
    if grid.differences:
        yield f"{count(len(grid.differences), 'test')} with different results:"
        yield "\n".join(f"- {code(one.test)}: {code(one.describe())}" for one in grid.differences[:MAX_TESTS])


def _trouble(job: JobResult, folder: Path) -> Iterator[str]:
    yield f"### {ICONS[job.outcome]} {code(job.id)}"
    if job.reason and not job.explained_by_tests:
        yield _excerpt(job.reason)
    shown = job.failures[:MAX_TESTS]
    yield from map(_failure, shown)
    if shown and (more := job.tests.failed + job.tests.errors - len(shown)) > 0:
        yield f"And {more:,} more."
    if job.dir and (lines := tail(folder / job.dir / LOG, MAX_LINES)):
        yield _folded("The end of the log", _excerpt("\n".join(lines)))
    if job.rerun:
        yield f"To run it again: {code(job.rerun, 1000)}"


def _failure(case: Case) -> str:
    parts = [code(case.title), _excerpt(case.message)]
    if case.details:
        parts.append(_folded("Details", _excerpt(case.details)))
    return "\n\n".join(filter(None, parts))


def _excerpt(text: str) -> str:
    lines = printable_lines(text.rstrip(), WIDEST)
    if len(lines) > MAX_LINES:
        lines[MAX_LINES // 2 : -MAX_LINES // 2] = ["[...]"]
    return fenced(lines) if lines else ""


def _folded(title: str, markdown: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{markdown}\n\n</details>"
