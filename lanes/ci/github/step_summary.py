"""Renders a run as Markdown within a size limit, for GitHub's step summary and for a check run."""

from collections.abc import Iterator
from pathlib import Path

from lanes.ci.github.markdown import code_block, code_span, collapsed_section, table
from lanes.report.log_tail import read_last_lines
from lanes.report.matrix_grid import Grid, build_grids
from lanes.report.sanitize import printable_lines
from lanes.report.summary import describe_audit_failures, describe_jobs, describe_tests, never_ran
from lanes.results import GREEN, LOG, Case, JobResult, Outcome, RunResult
from lanes.text import count, duration

# GitHub drops a step's whole summary if it is larger than this:
# https://docs.github.com/en/actions/reference/workflows-and-actions/workflow-commands#step-isolation-and-limits
MAX_FILE_BYTES = 1024 * 1024

MAX_TABLE_ROWS = 100
MAX_TESTS = 10
MAX_EXCERPT_LINES = 30
MAX_LINE_LENGTH = 300
TRUNCATION_NOTICE = "\n\nThere is more than fits here. `report.html` has it all.\n"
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
    """Append the run's summary to the step's summary file.

    The size limit applies to the whole file, so whatever the jobs have written to it leaves less space for this text.
    """
    with path.open("ab") as file:
        separator = b"\n\n" if file.tell() else b""
        available_bytes = MAX_FILE_BYTES - file.tell() - len(separator)
        if text := render_summary(result, folder, available_bytes):
            file.write(separator + text.encode())


def render_summary(result: RunResult, folder: Path, max_bytes: int) -> str:
    """Return the run's summary as Markdown of at most `max_bytes`, or "" if not even the heading fits.

    A summary that is too long is cut between two blocks, so that no table or code block is left open.
    """
    blocks: list[str] = []
    remaining_bytes = max_bytes - len(TRUNCATION_NOTICE)
    for block in _summary_blocks(result, folder):
        remaining_bytes -= len(block.encode()) + len("\n\n")
        if remaining_bytes < 0:
            return "\n\n".join(blocks) + TRUNCATION_NOTICE if blocks else ""
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _summary_blocks(result: RunResult, folder: Path) -> Iterator[str]:
    """Yield the summary's Markdown blocks, the most important first."""
    yield f"## {ICONS[result.outcome]} Lanes: {result.outcome}"
    totals = {
        "Jobs": describe_jobs(result.jobs),
        "Tests": describe_tests(result.tests),
        "Time": duration(result.seconds),
    }
    yield " · ".join(f"**{name}:** {text}" for name, text in totals.items() if text)
    if result.scope.narrowed:
        yield f"**Narrowed** by {code_span(' '.join(result.scope.narrowed))}, so this is not a whole run."
    for problem in result.problems:
        yield f"{ICONS['error']} **Problem**\n\n{_excerpt(problem)}"
    for note in result.notes:
        yield _excerpt(note)
    for description, tests in describe_audit_failures(result.audit):
        yield f"{ICONS['error']} **{description}:** {code_span(tests, max_length=1000)}"
    # Jobs that ran and failed come first, and green jobs come last.
    jobs = sorted(result.jobs, key=lambda job: (job.outcome in GREEN, never_ran(job), job.allow_failure))
    if jobs:
        yield table(("Job", "Outcome", "Tests", "Time", "Reason"), map(_job_row, jobs[:MAX_TABLE_ROWS]))
    if omitted_jobs := jobs[MAX_TABLE_ROWS:]:
        yield f"And {len(omitted_jobs):,} more: {describe_jobs(omitted_jobs)}."
    for grid in build_grids(result, folder):
        yield from _grid_blocks(grid)
    for job in jobs:
        if job.outcome not in GREEN and not never_ran(job):
            yield from _failed_job_blocks(job, folder)


def _job_row(job: JobResult) -> tuple[str, ...]:
    """Return the cells of the job's row in the table of all jobs."""
    elapsed = "" if job.started is None else duration(job.seconds)
    reason = code_span(job.reason.partition("\n")[0], max_length=150)
    return code_span(job.id), _outcome_cell(job), describe_tests(job.tests), elapsed, reason


def _outcome_cell(job: JobResult | None) -> str:
    """Return the job's outcome with its icon. None, a combination that the matrix lacks, gives ""."""
    if job is None:
        return ""
    text = f"{ICONS[job.outcome]} {job.outcome}"
    if job.allow_failure and job.outcome not in GREEN:
        text += " (allowed)"
    return text


def _grid_blocks(grid: Grid) -> Iterator[str]:
    """Yield a matrix job's heading and table of outcomes, then the tests whose status differs between its cells."""
    yield f"### {code_span(grid.job)}"
    header = [code_span(heading) for heading in (grid.corner, *grid.columns)]
    rows = []
    for row in grid.rows[:MAX_TABLE_ROWS]:
        outcomes = [_outcome_cell(cell) for cell in row.cells]
        rows.append([code_span(row.label), *outcomes])
    yield table(header, rows)
    if grid.differences:
        yield f"{count(len(grid.differences), 'test')} with different results:"
        items = []
        for difference in grid.differences[:MAX_TESTS]:
            items.append(f"- {code_span(difference.test)}: {code_span(difference.describe())}")
        yield "\n".join(items)


def _failed_job_blocks(job: JobResult, folder: Path) -> Iterator[str]:
    """Yield Markdown for a failed job: a heading, the reason, the first failed tests, the log's end, how to rerun."""
    yield f"### {ICONS[job.outcome]} {code_span(job.id)}"
    if job.reason and not job.explained_by_tests:
        yield _excerpt(job.reason)
    shown = job.failures[:MAX_TESTS]
    for case in shown:
        yield _failed_test_block(case)
    omitted = job.tests.failed + job.tests.errors - len(shown)
    if shown and omitted > 0:
        yield f"And {omitted:,} more."
    if job.dir and (lines := read_last_lines(folder / job.dir / LOG, MAX_EXCERPT_LINES)):
        yield collapsed_section("The end of the log", _excerpt("\n".join(lines)))
    if job.rerun:
        yield f"To run it again: {code_span(job.rerun, max_length=1000)}"


def _failed_test_block(case: Case) -> str:
    parts = [code_span(case.title), _excerpt(case.message)]
    if case.details:
        parts.append(collapsed_section("Details", _excerpt(case.details)))
    return "\n\n".join(part for part in parts if part)


def _excerpt(text: str) -> str:
    """Return the text as a code block, without its middle if it has too many lines. Return "" for blank text."""
    lines = printable_lines(text.rstrip(), MAX_LINE_LENGTH)
    if not lines:
        return ""
    if len(lines) > MAX_EXCERPT_LINES:
        half = MAX_EXCERPT_LINES // 2
        lines[half:-half] = ["[...]"]
    return code_block(lines)
