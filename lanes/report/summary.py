"""How jobs and runs are put into words, for the terminal and for CI logs."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from lanes.report.log_tail import tail
from lanes.report.matrix_grid import Grid, grids
from lanes.report.sanitize import one_line, printable_lines
from lanes.report.styled_lines import BLANK, INDENT, STYLES, Line, labelled, paragraph
from lanes.results import GREEN, LOG, Audit, Case, Counts, JobResult, Outcome, RunResult
from lanes.text import count, duration, list_briefly

MAX_TESTS = 10
MAX_ROWS = 20
LOG_LINES = 20
WIDEST = 500


def describe_tests(tests: Counts) -> str:
    parts = {
        f"{tests.passed:,} passed" + (f" ({tests.flaky:,} flaky)" if tests.flaky else ""): tests.passed,
        f"{tests.failed:,} failed": tests.failed,
        count(tests.errors, "error"): tests.errors,
        f"{tests.skipped:,} skipped": tests.skipped,
        f"{tests.deselected:,} deselected": tests.deselected,
    }
    return ", ".join(words for words, number in parts.items() if number)


def describe_jobs(jobs: Sequence[JobResult]) -> str:
    outcomes = Counter(job.outcome for job in jobs)
    return ", ".join(
        count(outcomes[outcome], outcome) if outcome == "error" else f"{outcomes[outcome]:,} {outcome}"
        for outcome in get_args(Outcome)
        if outcomes[outcome]
    )


def audit_faults(audit: Audit) -> Iterator[tuple[str, str]]:
    """Each fault, and some of its tests."""
    for tests, fault in ((audit.missing, "did not report"), (audit.duplicated, "ran more than once")):
        if tests:
            yield f"{count(len(tests), 'test')} {fault}", list_briefly(tests)


def never_ran(job: JobResult) -> bool:
    return job.started is None and _has_no_verdict(job)


def job_lines(job: JobResult) -> Iterator[Line]:
    """The outcome and its cause."""
    facts = [
        duration(job.seconds) if job.started is not None else "",
        describe_tests(job.tests),
        count(job.attempts, "attempt") if job.attempts > 1 else "",
        "allowed to fail" if job.allow_failure and job.outcome not in GREEN else "",
    ]
    yield labelled(job.outcome, job.id, ", ".join(filter(None, facts)), STYLES[job.outcome])
    yield from paragraph("", job.reason)


def failed_tests(job: JobResult, most: int = MAX_TESTS) -> Iterator[Line]:
    shown = [case for case in job.failures if not case.flaky][:most]
    for case in shown:
        yield Line(INDENT, ("x ", "red"), one_line(case.title, WIDEST), (_location(case), "dim"))
        for line in printable_lines((case.message or case.details).strip(), WIDEST)[:3]:
            yield Line(INDENT, "    ", line)
    if shown and (more := job.tests.failed + job.tests.errors - len(shown)) > 0:
        yield Line(INDENT, (f"  and {more:,} more", "dim"))


def log_end(job: JobResult, folder: Path) -> Iterator[Line]:
    log = folder / job.dir / LOG
    if job.dir and (lines := tail(log, LOG_LINES)):
        yield from (Line(INDENT, ("| ", "dim"), one_line(line, WIDEST)) for line in lines)
        yield Line(INDENT, ("log: ", "dim"), nearby(log))


def rerun(job: JobResult) -> Iterator[Line]:
    if job.rerun:
        yield Line(INDENT, ("rerun: ", "dim"), job.rerun)


def summary(result: RunResult, folder: Path) -> Iterator[Line]:
    """The end of a run: what needs attention, then the totals, with the verdict last."""
    found = grids(result, folder)
    for grid in found[:MAX_ROWS]:
        yield from _grid(grid)
    yield from _more(len(found), "grid")
    attention = [
        *_without_verdict([job for job in result.jobs if _has_no_verdict(job)]),
        *_notes(result),
        *_troubled([job for job in result.jobs if job.outcome not in GREEN and not _has_no_verdict(job)]),
        *(labelled("audit", f"{fault}: {tests}", style="bold red") for fault, tests in audit_faults(result.audit)),
        *(line for problem in result.problems for line in paragraph("problem", problem, "bold red")),
    ]
    if attention:
        yield from (BLANK, *attention)
    yield BLANK
    if result.scope.narrowed:
        yield labelled("narrowed", f"by {' '.join(result.scope.narrowed)}", "not a whole run", "yellow")
    if result.jobs:
        yield labelled("jobs", describe_jobs(result.jobs))
    if result.tests.total:
        yield labelled("tests", describe_tests(result.tests), f"{result.tests.total:,} in all")
    yield labelled("report", nearby(folder / "report.html"))
    ending = f"exit code {result.exit_code}" if result.exit_code else ""
    yield labelled(result.outcome.upper(), f"in {duration(result.seconds)}", ending, f"bold {STYLES[result.outcome]}")


def nearby(path: Path) -> str:
    """The path as short as it can be typed from here."""
    return str(path).removeprefix(os.getcwd() + os.sep)


def _location(case: Case) -> str:
    return one_line(f"  {case.file}:{case.line}", WIDEST) if case.file and case.line else ""


def _grid(grid: Grid) -> Iterator[Line]:
    table = [[(one_line(name), "dim") for name in (grid.corner, *grid.columns)]]
    for row in grid.rows[:MAX_ROWS]:
        outcomes = [(cell.outcome, STYLES[cell.outcome]) if cell else ("-", "dim") for cell in row.cells]
        table.append([(one_line(row.label), "none"), *outcomes])
    widths = [max(len(text) for text, _ in column) + 2 for column in zip(*table, strict=True)]
    widths[-1] = 0
    yield BLANK
    yield labelled("grid", grid.job)
    for cells in table:
        yield Line(INDENT, *((text.ljust(width), style) for (text, style), width in zip(cells, widths, strict=True)))
    yield from _more(len(grid.rows), "row")
    for difference in grid.differences[:MAX_TESTS]:
        yield labelled("differs", one_line(difference.test, WIDEST), one_line(difference.describe(), WIDEST))
    yield from _more(len(grid.differences), "test", MAX_TESTS)


def _has_no_verdict(job: JobResult) -> bool:
    return job.outcome in ("skipped", "blocked", "cancelled")


def _without_verdict(jobs: Sequence[JobResult]) -> Iterator[Line]:
    groups: defaultdict[tuple[Outcome, str], list[str]] = defaultdict(list)
    for job in jobs:
        groups[job.outcome, job.reason].append(job.id)
    for (outcome, reason), ids in list(groups.items())[:MAX_ROWS]:
        yield from paragraph(outcome, f"{list_briefly(ids)}: {reason}", STYLES[outcome])
    yield from _more(len(groups), "reason")


def _notes(result: RunResult) -> Iterator[Line]:
    for note in result.notes:
        yield from paragraph("note", note, "cyan")
    noted: defaultdict[str, list[str]] = defaultdict(list)
    for job in result.jobs:
        for note in job.notes:
            noted[note].append(job.id)
    for note, ids in list(noted.items())[:MAX_ROWS]:
        yield from paragraph("note", f"{list_briefly(ids)}: {note}", "cyan")
    yield from _more(len(noted), "note")


def _troubled(jobs: Sequence[JobResult]) -> Iterator[Line]:
    for job in sorted(jobs, key=lambda job: job.allow_failure)[:MAX_ROWS]:
        cause = job.reason.partition("\n")[0]
        text = f"{job.id}: {cause}" if cause else job.id
        yield labelled(job.outcome, text, "allowed to fail" if job.allow_failure else "", STYLES[job.outcome])
    yield from _more(len(jobs), "job")


def _more(number: int, noun: str, shown: int = MAX_ROWS) -> Iterator[Line]:
    if number > shown:
        yield labelled("", f"and {count(number - shown, f'more {noun}')}, in the report")
