"""Describes why a job failed: its failed tests by cause, its hung tests, its log, its dumps and how to rerun it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from lanes.junit.failure_causes import headline
from lanes.junit.failure_groups import MAX_CAUSES
from lanes.junit.tracebacks import failing_line
from lanes.report.causes import CauseHistory, count_unlisted, describe_others, job_causes, run_causes
from lanes.report.log_tail import read_last_lines
from lanes.report.sanitize import one_line, printable_lines
from lanes.report.styled_lines import INDENT, MAX_LINE_LENGTH, Line, display_path, labelled_line
from lanes.results import LOG, Case, Cause, HungTest, JobResult
from lanes.text import count, list_briefly

MAX_DETAILED_JOBS = 10  # On a terminal, further failed jobs are printed without details.
MAX_LOG_LINES = 20
MAX_MESSAGE_LINES = 3
MAX_FRAMES = 8


class FailureDetails:
    """Describes the failed jobs of one run, and remembers their causes, so that each cause is explained only once."""

    def __init__(self, max_jobs: int | None = None) -> None:
        self._jobs_left = max_jobs
        self._history = CauseHistory()

    def lines(self, job: JobResult, folder: Path, *, with_log: bool) -> Iterator[Line]:
        """Yield the lines that follow the outcome of a failed job. `folder` is the run folder."""
        if self._jobs_left == 0:
            return
        causes = job_causes(job)
        known = [entry for entry in causes if self._history.explained_in(entry[1])]
        new = [entry for entry in causes if entry not in known][:MAX_CAUSES]
        unlisted = count_unlisted(job, [*new, *known]) if causes else 0
        for case, cause in new:
            self._history.record(cause, job.id)
            yield from _cause_lines(case, cause)
        if known:
            yield self._known_causes_line([cause for _, cause in known])
        if unlisted > 0:
            yield Line(INDENT, (f"  and {unlisted:,} more", "dim"))
        for test in job.hung_tests[:MAX_CAUSES]:
            yield from _hung_test_lines(test)
        is_repetition = known and not new and not unlisted and job.explained_by_tests
        if not is_repetition:
            if self._jobs_left and not job.allow_failure:
                self._jobs_left -= 1
            if with_log:
                yield from _log_tail_lines(job, folder)
        if names := dump_files(job, folder):
            path = display_path(folder / job.evidence_dir / "dumps")
            yield Line(INDENT, ("dumps: ", "dim"), path, (f"  {list_briefly(names)}", "dim"))
        if job.rerun:
            yield Line(INDENT, ("rerun: ", "dim"), job.rerun)

    def _known_causes_line(self, causes: Sequence[Cause]) -> Line:
        tests = count(sum(cause.count for cause in causes), "test")
        noun = "cause" if len(causes) == 1 else "causes"
        earlier_jobs = list(dict.fromkeys(map(self._history.explained_in, causes)))
        return Line(INDENT, ("x ", "red"), f"{tests} with the same {noun} as in {list_briefly(earlier_jobs)}")


def run_cause_lines(jobs: Sequence[JobResult]) -> Iterator[Line]:
    """Yield the causes of the whole run, if jobs share one, or if too many jobs failed to describe each."""
    causes = run_causes(jobs)
    if len(jobs) <= MAX_DETAILED_JOBS and all(len(shared.job_ids) == 1 for shared in causes):
        return
    for shared in causes[:MAX_CAUSES]:
        message = one_line(headline(shared.case) or shared.case.status, MAX_LINE_LENGTH)
        yield labelled_line("cause", message, shared.cause.origin or failing_line(shared.case), "red")
        extent = one_line(f"{shared.describe_extent()}: {shared.case.title}", MAX_LINE_LENGTH)
        yield Line(INDENT, (extent if shared.cause.count == 1 else f"{extent}, ...", "dim"))
    if len(causes) > MAX_CAUSES:
        yield labelled_line("", "and more causes, in the report")


def dump_files(job: JobResult, folder: Path) -> list[str]:
    """Return the names of the files in the job's `dumps/` folder that are not empty."""
    if job.dir:
        with suppress(OSError), os.scandir(folder / job.evidence_dir / "dumps") as entries:
            return sorted(entry.name for entry in entries if entry.stat().st_size)
    return []


def innermost_frames(test: HungTest) -> list[str]:
    """Return the end of a hung test's stack, after a line that counts the frames left out."""
    if len(test.stack) <= MAX_FRAMES:
        return test.stack
    return [f"... {count(len(test.stack) - MAX_FRAMES, 'outer frame')}", *test.stack[-MAX_FRAMES:]]


def _test_line(mark: str, style: str, title: str, location: str) -> Line:
    spaced_location = one_line(f"  {location}", MAX_LINE_LENGTH) if location else ""
    return Line(INDENT, (mark, style), one_line(title, MAX_LINE_LENGTH), (spaced_location, "dim"))


def _detail_line(text: str, style: str = "none") -> Line:
    return Line(INDENT, "    ", (one_line(text, MAX_LINE_LENGTH), style))


def _cause_lines(case: Case, cause: Cause) -> Iterator[Line]:
    """Yield a test with its failing line, the start of its error, the error's origin, and the cause's other tests."""
    location = failing_line(case)
    yield _test_line("x ", "red", case.title, location)
    for line in printable_lines((case.message or case.details).strip())[:MAX_MESSAGE_LINES]:
        yield _detail_line(line)
    if cause.origin and os.path.basename(cause.origin) != os.path.basename(location):
        yield _detail_line(f"raised at {cause.origin}", "dim")
    if cause.count > 1:
        yield _detail_line(": ".join(describe_others(cause)), "dim")


def _hung_test_lines(test: HungTest) -> Iterator[Line]:
    yield _test_line("hung: ", "yellow", test.id, f"{test.file}:{test.line}" if test.line else test.file)
    for frame in innermost_frames(test):
        yield _detail_line(frame)


def _log_tail_lines(job: JobResult, folder: Path) -> Iterator[Line]:
    """Yield the last lines of the job's log, then the log's path. Yield nothing if the log is empty."""
    if not job.dir:
        return
    log = folder / job.evidence_dir / LOG
    lines = read_last_lines(log, MAX_LOG_LINES)
    for line in lines:
        yield Line(INDENT, ("| ", "dim"), one_line(line, MAX_LINE_LENGTH))
    if lines:
        yield Line(INDENT, ("log: ", "dim"), display_path(log))
