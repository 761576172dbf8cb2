"""Describes finished jobs, and the summary at the end of a run, as lines for the terminal and for CI logs."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from lanes.report.log_tail import read_last_lines
from lanes.report.matrix_grid import Grid, build_grids
from lanes.report.sanitize import one_line, printable_lines
from lanes.report.styled_lines import BLANK_LINE, INDENT, OUTCOME_STYLES, Line, labelled_line, labelled_paragraph
from lanes.results import GREEN, LOG, Audit, Counts, JobResult, Outcome, RunResult
from lanes.text import count, duration, list_briefly

MAX_TESTS = 10  # This limits the tests that are listed for one job or one grid.
MAX_ROWS = 20  # This limits every other list in the summary.
MAX_LOG_LINES = 20
MAX_MESSAGE_LINES = 3
MAX_LINE_LENGTH = 500

# A job with one of these outcomes has neither passed nor failed.
_NO_VERDICT: tuple[Outcome, ...] = ("skipped", "blocked", "cancelled")


def describe_tests(tests: Counts) -> str:
    """Return the test counts that are not zero, as in "12 passed (1 flaky), 2 failed"."""
    parts = []
    if tests.passed:
        flaky = f" ({tests.flaky:,} flaky)" if tests.flaky else ""
        parts.append(f"{tests.passed:,} passed{flaky}")
    if tests.failed:
        parts.append(f"{tests.failed:,} failed")
    if tests.errors:
        parts.append(count(tests.errors, "error"))
    if tests.skipped:
        parts.append(f"{tests.skipped:,} skipped")
    if tests.deselected:
        parts.append(f"{tests.deselected:,} deselected")
    return ", ".join(parts)


def describe_jobs(jobs: Sequence[JobResult]) -> str:
    """Return how many jobs had each outcome, as in "3 passed, 2 errors"."""
    totals = Counter(job.outcome for job in jobs)
    parts = []
    for outcome in get_args(Outcome):
        if total := totals[outcome]:
            parts.append(count(total, "error") if outcome == "error" else f"{total:,} {outcome}")
    return ", ".join(parts)


def describe_audit_failures(audit: Audit) -> Iterator[tuple[str, str]]:
    """Yield a description of each kind of audit failure, paired with the names of its first few tests."""
    if audit.missing:
        yield f"{count(len(audit.missing), 'test')} did not report", list_briefly(audit.missing)
    if audit.duplicated:
        yield f"{count(len(audit.duplicated), 'test')} ran more than once", list_briefly(audit.duplicated)


def never_ran(job: JobResult) -> bool:
    """Return whether the job was skipped, blocked or cancelled before it started."""
    return job.started is None and job.outcome in _NO_VERDICT


def job_outcome_lines(job: JobResult) -> Iterator[Line]:
    """Yield a line with the job's outcome, duration and test counts, then the reason for the outcome."""
    details = []
    if job.started is not None:
        details.append(duration(job.seconds))
    if tests := describe_tests(job.tests):
        details.append(tests)
    if job.attempts > 1:
        details.append(count(job.attempts, "attempt"))
    if job.allow_failure and job.outcome not in GREEN:
        details.append("allowed to fail")
    yield labelled_line(job.outcome, job.id, ", ".join(details), OUTCOME_STYLES[job.outcome])
    yield from labelled_paragraph("", job.reason)


def failed_test_lines(job: JobResult) -> Iterator[Line]:
    """Yield the job's first few failed tests, each with its location and the start of its message."""
    shown = [case for case in job.failures if not case.flaky][:MAX_TESTS]
    for case in shown:
        location = one_line(f"  {case.file}:{case.line}", MAX_LINE_LENGTH) if case.file and case.line else ""
        yield Line(INDENT, ("x ", "red"), one_line(case.title, MAX_LINE_LENGTH), (location, "dim"))
        message = (case.message or case.details).strip()
        for line in printable_lines(message, MAX_LINE_LENGTH)[:MAX_MESSAGE_LINES]:
            yield Line(INDENT, "    ", line)
    omitted = job.tests.failed + job.tests.errors - len(shown)
    if shown and omitted > 0:
        yield Line(INDENT, (f"  and {omitted:,} more", "dim"))


def log_tail_lines(job: JobResult, folder: Path) -> Iterator[Line]:
    """Yield the last lines of the job's log, then the log's path. Yield nothing if the log is empty."""
    if not job.dir:
        return
    log = folder / job.dir / LOG
    lines = read_last_lines(log, MAX_LOG_LINES)
    for line in lines:
        yield Line(INDENT, ("| ", "dim"), one_line(line, MAX_LINE_LENGTH))
    if lines:
        yield Line(INDENT, ("log: ", "dim"), _display_path(log))


def rerun_lines(job: JobResult) -> Iterator[Line]:
    """Yield the command that runs the job again, if there is one."""
    if job.rerun:
        yield Line(INDENT, ("rerun: ", "dim"), job.rerun)


def run_summary_lines(result: RunResult, folder: Path) -> Iterator[Line]:
    """Yield the summary that ends a run: matrix tables, then skips, notes and failures, then totals and outcome."""
    grids = build_grids(result, folder)
    for grid in grids[:MAX_ROWS]:
        yield from _grid_lines(grid)
    yield from _omitted_count_lines(len(grids), "grid")
    if attention_lines := list(_attention_lines(result)):
        yield BLANK_LINE
        yield from attention_lines
    yield BLANK_LINE
    if result.scope.narrowed:
        yield labelled_line("narrowed", f"by {' '.join(result.scope.narrowed)}", "not a whole run", "yellow")
    if result.jobs:
        yield labelled_line("jobs", describe_jobs(result.jobs))
    if result.tests.total:
        yield labelled_line("tests", describe_tests(result.tests), f"{result.tests.total:,} in all")
    yield labelled_line("report", _display_path(folder / "report.html"))
    exit_code = f"exit code {result.exit_code}" if result.exit_code else ""
    style = f"bold {OUTCOME_STYLES[result.outcome]}"
    yield labelled_line(result.outcome.upper(), f"in {duration(result.seconds)}", exit_code, style)


def _display_path(path: Path) -> str:
    """Return the path relative to the working directory if it is inside that, and unchanged otherwise."""
    return str(path).removeprefix(os.getcwd() + os.sep)


def _grid_lines(grid: Grid) -> Iterator[Line]:
    """Yield a matrix job's outcomes as an aligned table, then the tests whose status differs between its cells."""
    header = [(one_line(heading), "dim") for heading in (grid.corner, *grid.columns)]
    table = [header]
    for row in grid.rows[:MAX_ROWS]:
        spans = [(one_line(row.label), "none")]
        for cell in row.cells:
            spans.append((cell.outcome, OUTCOME_STYLES[cell.outcome]) if cell else ("-", "dim"))
        table.append(spans)
    yield BLANK_LINE
    yield labelled_line("grid", grid.job)
    yield from _aligned_lines(table)
    yield from _omitted_count_lines(len(grid.rows), "row")
    for difference in grid.differences[:MAX_TESTS]:
        test = one_line(difference.test, MAX_LINE_LENGTH)
        yield labelled_line("differs", test, one_line(difference.describe(), MAX_LINE_LENGTH))
    yield from _omitted_count_lines(len(grid.differences), "test", MAX_TESTS)


def _aligned_lines(table: list[list[tuple[str, str]]]) -> Iterator[Line]:
    """Yield each row of (text, style) pairs as a line, padded so that the columns line up."""
    widths = []
    for column in zip(*table, strict=True):
        widths.append(max(len(text) for text, _ in column) + 2)
    widths[-1] = 0  # Padding in the last column would be trailing whitespace.
    for row in table:
        spans = [(text.ljust(width), style) for (text, style), width in zip(row, widths, strict=True)]
        yield Line(INDENT, *spans)


def _attention_lines(result: RunResult) -> Iterator[Line]:
    """Yield the part of the run's summary that lists what went wrong or did not run.

    The order is: skipped, blocked and cancelled jobs; notes; failed jobs; audit failures; the run's own problems. The
    most serious lines thus come last, next to the run's outcome.
    """
    yield from _no_verdict_lines(result.jobs)
    yield from _note_lines(result)
    yield from _failed_job_lines(result.jobs)
    for description, tests in describe_audit_failures(result.audit):
        yield labelled_line("audit", f"{description}: {tests}", style="bold red")
    for problem in result.problems:
        yield from labelled_paragraph("problem", problem, "bold red")


def _no_verdict_lines(jobs: Sequence[JobResult]) -> Iterator[Line]:
    """Yield the skipped, blocked and cancelled jobs, grouped by outcome and reason."""
    groups: defaultdict[tuple[Outcome, str], list[str]] = defaultdict(list)
    for job in jobs:
        if job.outcome in _NO_VERDICT:
            groups[job.outcome, job.reason].append(job.id)
    for (outcome, reason), job_ids in list(groups.items())[:MAX_ROWS]:
        yield from labelled_paragraph(outcome, f"{list_briefly(job_ids)}: {reason}", OUTCOME_STYLES[outcome])
    yield from _omitted_count_lines(len(groups), "reason")


def _note_lines(result: RunResult) -> Iterator[Line]:
    """Yield the run's notes, then the jobs' notes. A note that several jobs share is shown once."""
    for note in result.notes:
        yield from labelled_paragraph("note", note, "cyan")
    job_ids_by_note: defaultdict[str, list[str]] = defaultdict(list)
    for job in result.jobs:
        for note in job.notes:
            job_ids_by_note[note].append(job.id)
    for note, job_ids in list(job_ids_by_note.items())[:MAX_ROWS]:
        yield from labelled_paragraph("note", f"{list_briefly(job_ids)}: {note}", "cyan")
    yield from _omitted_count_lines(len(job_ids_by_note), "note")


def _failed_job_lines(jobs: Sequence[JobResult]) -> Iterator[Line]:
    """Yield a line for each failed, errored or inconclusive job, up to `MAX_ROWS`. Allowed failures come last."""
    failed_jobs = [job for job in jobs if job.outcome not in GREEN and job.outcome not in _NO_VERDICT]
    failed_jobs.sort(key=lambda job: job.allow_failure)
    for job in failed_jobs[:MAX_ROWS]:
        cause = job.reason.partition("\n")[0]
        text = f"{job.id}: {cause}" if cause else job.id
        detail = "allowed to fail" if job.allow_failure else ""
        yield labelled_line(job.outcome, text, detail, OUTCOME_STYLES[job.outcome])
    yield from _omitted_count_lines(len(failed_jobs), "job")


def _omitted_count_lines(total: int, noun: str, max_shown: int = MAX_ROWS) -> Iterator[Line]:
    """Yield a line such as "and 3 more jobs, in the report" if a list was cut to `max_shown` entries."""
    if total > max_shown:
        omitted = count(total - max_shown, f"more {noun}")
        yield labelled_line("", f"and {omitted}, in the report")
