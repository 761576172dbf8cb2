"""Describes finished jobs, and the summary at the end of a run, as lines for the terminal and for CI logs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from lanes.report.coverage_text import coverage_failures, describe_coverage, file_percent, incomplete_files
from lanes.report.job_notes import combined_notes
from lanes.report.matrix_grid import Grid, build_grids
from lanes.report.sanitize import one_line
from lanes.report.styled_lines import (
    BLANK_LINE,
    INDENT,
    MAX_LINE_LENGTH,
    OUTCOME_STYLES,
    Line,
    display_path,
    labelled_line,
    labelled_paragraph,
)
from lanes.results import GREEN, Audit, Counts, Coverage, JobResult, Outcome, RunResult, Usage
from lanes.spending import total_spending, total_tokens
from lanes.text import count, dollars, duration, list_briefly

MAX_TESTS = 10  # This limits the tests that are listed for one job or one grid.
MAX_ROWS = 20  # This limits every other list in the summary.
MAX_COVERAGE_FILES = 5

# A job with one of these outcomes has neither passed nor failed.
_NO_VERDICT: tuple[Outcome, ...] = ("skipped", "blocked", "cancelled")


def describe_tests(tests: Counts) -> str:
    """Return the test counts that are not zero, as in "12 passed (1 flaky, 9 reused), 2 failed"."""
    parts = []
    if tests.passed:
        parts.append(f"{tests.passed:,} passed{_aside(flaky=tests.flaky, reused=tests.reused - tests.reused_skips)}")
    if tests.failed:
        parts.append(f"{tests.failed:,} failed")
    if tests.errors:
        parts.append(count(tests.errors, "error"))
    if tests.skipped:
        parts.append(f"{tests.skipped:,} skipped{_aside(reused=tests.reused_skips)}")
    if tests.deselected:
        parts.append(f"{tests.deselected:,} deselected")
    return ", ".join(parts)


def _aside(**numbers: int) -> str:
    """Return the numbers that are not zero, as in " (1 flaky, 9 reused)", or "" if all are."""
    parts = [f"{number:,} {name}" for name, number in numbers.items() if number]
    return f" ({', '.join(parts)})" if parts else ""


def describe_jobs(jobs: Sequence[JobResult]) -> str:
    """Return how many jobs had each outcome, as in "3 passed, 2 errors"."""
    totals = Counter(job.outcome for job in jobs)
    parts = []
    for outcome in get_args(Outcome):
        if total := totals[outcome]:
            parts.append(count(total, "error") if outcome == "error" else f"{total:,} {outcome}")
    return ", ".join(parts)


def describe_total_spending(jobs: Sequence[JobResult]) -> str:
    """Return the tokens and the cost of all jobs, as in "12,000 in, 800 out, $0.05", or "" if they used no model."""
    spenders = [job for job in jobs if total_tokens(job.usage) or job.cost_usd]
    if not spenders:
        return ""
    spent = total_spending(spenders)
    tokens = f"{spent.usage.input_tokens:,} in, {spent.usage.output_tokens:,} out"
    if spent.cost_usd is None:
        return tokens
    if unpriced := sum(job.cost_usd is None for job in spenders):
        return f"{tokens}, {dollars(spent.cost_usd)} without the cost of {count(unpriced, 'job')}, which is unknown"
    return f"{tokens}, {dollars(spent.cost_usd)}"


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
    if job.trials or job.vendor or job.usage != Usage():
        from lanes.report.trial_text import describe_confinement, describe_spending

        details += filter(None, (describe_spending(job), describe_confinement(job)))
    yield labelled_line(job.outcome, job.id, ", ".join(details), OUTCOME_STYLES[job.outcome])
    if job.trials:
        from lanes.report.trial_lines import trial_lines

        yield from trial_lines(job)
    else:
        yield from labelled_paragraph("", job.reason)


def run_summary_lines(result: RunResult, folder: Path) -> Iterator[Line]:
    """Yield the summary that ends a run: matrix tables, then skips, notes and failures, then totals and outcome."""
    grids = build_grids(result, folder)
    for grid in grids[:MAX_ROWS]:
        yield from _grid_lines(grid)
    yield from _omitted_count_lines(len(grids), "grid")
    if result.baseline or any(job.trials for job in result.jobs):
        from lanes.report.trial_lines import pass_rate_lines

        yield from pass_rate_lines(result)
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
    if spent := describe_total_spending(result.jobs):
        yield labelled_line("tokens", spent)
    if result.coverage:
        yield from _coverage_lines(result.coverage)
    yield labelled_line("report", display_path(folder / "report.html"))
    exit_code = f"exit code {result.exit_code}" if result.exit_code else ""
    style = f"bold {OUTCOME_STYLES[result.outcome]}"
    yield labelled_line(result.outcome.upper(), f"in {duration(result.seconds)}", exit_code, style)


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

    The order is: skipped, blocked and cancelled jobs; notes; flaky tests; causes; failed jobs; audit failures; the
    run's own problems. The most serious lines thus come last, next to the run's outcome.
    """
    yield from _no_verdict_lines(result.jobs)
    yield from _note_lines(result)
    if result.tests.flaky:
        yield from _flaky_test_lines(result)
    jobs_with_failures = [job for job in result.jobs if job.failures]
    if len(jobs_with_failures) > 1:
        from lanes.report.failure_details import run_cause_lines

        yield from run_cause_lines(jobs_with_failures)
    yield from _failed_job_lines(result.jobs)
    for failure in coverage_failures(result):
        yield labelled_line("failed", failure, style=OUTCOME_STYLES["failed"])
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
    job_notes = combined_notes(result.jobs)
    for note in job_notes[:MAX_ROWS]:
        yield from labelled_paragraph("note", note, "cyan")
    yield from _omitted_count_lines(len(job_notes), "note")


def _flaky_test_lines(result: RunResult) -> Iterator[Line]:
    """Yield the first few flaky tests, each with its jobs and the error with which it failed at first."""
    from lanes.junit.failure_causes import headline
    from lanes.report.causes import flaky_tests

    shown = flaky_tests(result.jobs)[:MAX_ROWS]
    for case, job_ids in shown:
        yield labelled_line("flaky", one_line(case.title, MAX_LINE_LENGTH), list_briefly(job_ids, 3), "yellow")
        if error := headline(case):
            yield Line(INDENT, (one_line(error, MAX_LINE_LENGTH), "dim"))
    if shown:
        yield from _omitted_count_lines(result.tests.flaky, "flaky test", sum(len(job_ids) for _, job_ids in shown))


def _coverage_lines(coverage: Coverage) -> Iterator[Line]:
    """Yield the total coverage. If it misses the threshold, the least covered files follow."""
    style = {"met": "green", "missed": "bold red", "not judged": "dim"}[coverage.verdict]
    yield labelled_line("coverage", f"{coverage.display}%", describe_coverage(coverage), style)
    if coverage.verdict == "missed":
        files = incomplete_files(coverage)
        for file in files[:MAX_COVERAGE_FILES]:
            missing = one_line(f"missing {file.missing}", 60)
            yield labelled_line("", f"{file_percent(file):>3} {file.path}", missing)
        yield from _omitted_count_lines(len(files), "file", MAX_COVERAGE_FILES)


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
