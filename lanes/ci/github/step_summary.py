"""Renders a run as Markdown within a size limit, for GitHub's step summary, a check run and a comment."""

from collections.abc import Iterator
from pathlib import Path

from lanes.ci.github.markdown import code_block, code_span, collapsed_section, table
from lanes.ci.github.trial_summary import trial_blocks
from lanes.junit.failure_causes import headline
from lanes.junit.tracebacks import failing_line
from lanes.report.causes import CauseHistory, count_unlisted, describe_others, flaky_tests, job_causes, run_causes
from lanes.report.coverage_text import coverage_failures, describe_coverage, file_percent, incomplete_files
from lanes.report.failure_details import dump_files, innermost_frames
from lanes.report.job_notes import combined_notes
from lanes.report.log_tail import read_last_lines
from lanes.report.matrix_grid import Grid, build_grids
from lanes.report.sanitize import printable_lines
from lanes.report.summary import (
    describe_audit_failures,
    describe_jobs,
    describe_tests,
    describe_total_spending,
    never_ran,
)
from lanes.results import GREEN, LOG, Case, Cause, Coverage, JobResult, Outcome, RunResult
from lanes.secrets.masker import Masker
from lanes.text import count, duration, list_briefly

# GitHub drops a step's whole summary if it is larger than this:
# https://docs.github.com/en/actions/reference/workflows-and-actions/workflow-commands#step-isolation-and-limits
MAX_FILE_BYTES = 1024 * 1024

MAX_TABLE_ROWS = 100
MAX_TESTS = 10
MAX_LIST_ROWS = 20  # This limits the causes, flaky tests, notes and files.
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
    # Removing a terminal's escape sequences can join the parts of a secret. GitHub masks nothing that its API is sent.
    for block in map(Masker.for_process().mask_text, _summary_blocks(result, folder)):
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
        "Coverage": f"{result.coverage.display}%" if result.coverage else "",
        "Tokens": describe_total_spending(result.jobs),
        "Time": duration(result.seconds),
    }
    yield " · ".join(f"**{name}:** {text}" for name, text in totals.items() if text)
    if result.scope.narrowed:
        yield f"**Narrowed** by {code_span(' '.join(result.scope.narrowed))}, so this is not a whole run."
    for problem in result.problems:
        yield f"{ICONS['error']} **Problem**\n\n{_excerpt(problem)}"
    for failure in coverage_failures(result):
        yield f"{ICONS['failed']} **{failure}**"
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
    yield from trial_blocks(result)
    yield from _shared_cause_blocks(result)
    yield from _flaky_test_blocks(result)
    if result.coverage:
        yield from _coverage_blocks(result.coverage)
    if notes := combined_notes(result.jobs):
        yield "### Notes"
        yield from map(_excerpt, notes[:MAX_LIST_ROWS])
        yield from _omitted_count(len(notes) - MAX_LIST_ROWS)
    for grid in build_grids(result, folder):
        yield from _grid_blocks(grid)
    history = CauseHistory()
    for job in jobs:
        if job.outcome not in GREEN and not never_ran(job):
            yield from _failed_job_blocks(job, folder, history)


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


def _shared_cause_blocks(result: RunResult) -> Iterator[str]:
    """Yield a table of the run's causes, if several jobs share one."""
    causes = run_causes(result.jobs)
    if all(len(shared.job_ids) == 1 for shared in causes):
        return
    rows = []
    for case, cause, job_ids in causes[:MAX_LIST_ROWS]:
        cells = (headline(case), cause.origin or failing_line(case), case.title, list_briefly(job_ids, 3))
        rows.append([f"{cause.count:,}", *map(code_span, cells)])
    yield "### Causes"
    yield table(("Tests", "Error", "Place", "First test", "Jobs"), rows)
    yield from _omitted_count(len(causes) - MAX_LIST_ROWS)


def _flaky_test_blocks(result: RunResult) -> Iterator[str]:
    """Yield a table of the first few flaky tests."""
    rows = []
    omitted = result.tests.flaky
    for case, job_ids in flaky_tests(result.jobs)[:MAX_LIST_ROWS]:
        rows.append([code_span(cell) for cell in (case.title, list_briefly(job_ids, 3), headline(case))])
        omitted -= len(job_ids)
    if rows:
        yield f"### {ICONS['flaky']} Flaky tests"
        yield table(("Test", "Jobs", "First failure"), rows)
        yield from _omitted_count(omitted)


def _coverage_blocks(coverage: Coverage) -> Iterator[str]:
    """Yield the total coverage, and a table of the least covered files."""
    icon = {"met": f"{ICONS['passed']} ", "missed": f"{ICONS['failed']} ", "not judged": ""}[coverage.verdict]
    yield f"### {icon}Coverage: {coverage.display}%"
    yield code_span(describe_coverage(coverage), max_length=1000)
    files = incomplete_files(coverage)
    rows = []
    for file in files[:MAX_LIST_ROWS]:
        rows.append([code_span(file.path), file_percent(file), f"{file.statements:,}", code_span(file.missing, 100)])
    if rows:
        blocks = [table(("File", "Covered", "Statements", "Missing"), rows), *_omitted_count(len(files) - len(rows))]
        yield collapsed_section("The least covered files", "\n\n".join(blocks))


def _omitted_count(number: int) -> Iterator[str]:
    if number > 0:
        yield f"And {number:,} more."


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


def _failed_job_blocks(job: JobResult, folder: Path, history: CauseHistory) -> Iterator[str]:
    """Yield Markdown for a failed job: the reason, a test of each cause, hung tests, the log's end, how to rerun."""
    yield f"### {ICONS[job.outcome]} {code_span(job.id)}"
    if job.reason and not job.explained_by_tests:
        yield _excerpt(job.reason)
    shown = sorted(job_causes(job), key=lambda entry: bool(history.explained_in(entry[1])))[:MAX_TESTS]
    for case, cause in shown:
        yield _failed_test_block(case, cause, history.explained_in(cause))
        history.record(cause, job.id)
    if shown:
        yield from _omitted_count(count_unlisted(job, shown))
    for test in job.hung_tests[:MAX_TESTS]:
        stack = _excerpt("\n".join(innermost_frames(test)))
        yield f"{ICONS['inconclusive']} {code_span(test.id)} hung.\n\n{stack}".strip()
    if names := dump_files(job, folder):
        dumps = code_span(f"{job.evidence_dir}/dumps")
        yield f"The dumps are in {dumps} of the run folder: {code_span(list_briefly(names))}"
    if job.dir and (lines := read_last_lines(folder / job.evidence_dir / LOG, MAX_EXCERPT_LINES)):
        yield collapsed_section("The end of the log", _excerpt("\n".join(lines)))
    if job.rerun:
        yield f"To run it again: {code_span(job.rerun, max_length=1000)}"


def _failed_test_block(case: Case, cause: Cause, earlier_job: str) -> str:
    """Return Markdown for the tests of one cause. The error is left out if it was shown for `earlier_job`."""
    location = code_span(failing_line(case))
    parts = [f"{code_span(case.title)} at {location}" if location else code_span(case.title)]
    if earlier_job:
        parts.append(f"It has the same cause as in {code_span(earlier_job)}.")
    else:
        parts.append(_excerpt(case.message))
        if case.details:
            parts.append(collapsed_section("Details", _excerpt(case.details)))
    if cause.count > 1:
        phrase, names = describe_others(cause)
        parts.append(f"{phrase}: {code_span(names)}")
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
