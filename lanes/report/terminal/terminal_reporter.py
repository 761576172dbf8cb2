"""Turns the events of a run into the lines that Lanes prints outside CI servers."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from lanes import events
from lanes.engine.channel import ScreenOutput
from lanes.report import summary
from lanes.report.log_tail import LogFollower
from lanes.report.styled_lines import Line, labelled_line, labelled_paragraph
from lanes.report.terminal.plain_screen import PlainScreen
from lanes.report.terminal.progress import Progress, RunningJob
from lanes.report.terminal.screen import Screen
from lanes.results import GREEN, Case, JobResult
from lanes.text import count

if TYPE_CHECKING:
    from lanes.report.failure_details import FailureDetails

_TRAILING_ESCAPES = rb"(?:\x1b\[[?\d;]*[hlm])+\Z"  # These set colours and modes, and do not move the cursor.


class TerminalReporter:
    """Prints each job's outcome as the job finishes, and a summary at the end.

    If the run has only one job, that job's log is also printed as it grows. The output of a job that has the terminal
    is printed as it is, with its colours.

    An `OSError` from the stream is left for the caller to handle, because a run whose output was lost is not green.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._screen = screen_for(stream)
        self._progress = Progress()
        self._run_folder = Path()
        self._streams_log = False
        self._job_has_cursor = False
        self._is_mid_line = False  # The output of the job that has the terminal has left a line unfinished.

    def handle(self, event: events.Event) -> None:
        if isinstance(event, events.RunFinished):
            self._screen.close()
        lines = list(self._process(event))
        if lines and self._is_mid_line:
            self._is_mid_line = False
            self._stream.write("\n")
        self._screen.write(lines)
        if isinstance(event, events.Tick | events.RunStopping) and not (self._job_has_cursor or self._is_mid_line):
            self._screen.refresh(self._progress)

    def show(self, output: ScreenOutput) -> None:
        """Print output of the job that has the terminal. It is masked, but keeps its escape sequences."""
        job = self._progress.running[output.job]
        if not job.is_shown_live:
            job.is_shown_live = True
            if not job.follower:
                self._screen.write([labelled_line("running", output.job, style="cyan")])
            job.follower = job.listing = None
        self._job_has_cursor = output.has_cursor
        self._screen.close()
        self._stream.buffer.write(output.data)
        self._stream.buffer.flush()
        if end := re.sub(_TRAILING_ESCAPES, b"", output.data[-256:]):
            self._is_mid_line = not end.endswith(b"\n")

    def _process(self, event: events.Event) -> Iterator[Line]:
        """Update the progress from an event, and yield the permanent lines to print for that event."""
        running = self._progress.running
        match event:
            case events.RunStarted():
                yield from self._on_run_started(event)
            case events.JobStarted(job_id, log) if self._streams_log:
                running[job_id] = RunningJob(LogFollower(log))
                yield labelled_line("running", job_id, style="cyan")
            case events.JobStarted(job_id, log, is_listing):
                running[job_id] = RunningJob(follower=None, listing=LogFollower(log) if is_listing else None)
            case events.JobProgress(job_id, text, lasting):
                if job_id in running:
                    running[job_id].activity = text
                if lasting:
                    yield from self._new_log_lines()
                    yield from labelled_paragraph("", f"{job_id}: {text}")
            case events.JobsWaiting(text):
                yield from labelled_paragraph("waiting", text, "yellow")
            case events.TestsPlanned(job_id, test_count) if job_id in running:
                running[job_id].planned_tests += test_count
            case events.TestFinished(job_id, case) if job_id in running:
                yield from self._on_test_finished(job_id, case)
            case events.TestsReused(job_id, test_count) if job_id in running:
                running[job_id].tests.total += test_count
                running[job_id].tests.reused += test_count
            case events.JobFinished(result):
                yield from self._on_job_finished(result)
            case events.RunStopping(reason):
                yield from labelled_paragraph("stopping", reason, "bold yellow")
            case events.Tick():
                yield from self._new_log_lines()
            case events.RunFinished(result, folder):
                yield from summary.run_summary_lines(result, folder)

    def _on_run_started(self, event: events.RunStarted) -> Iterator[Line]:
        self._run_folder = event.folder
        self._streams_log = event.runnable == 1
        self._progress = Progress(total=event.runnable)
        if event.runnable > 1 and event.slots:
            parallel_jobs = min(event.slots, event.runnable)
            yield labelled_line("lanes", f"{count(event.runnable, 'job')}, {parallel_jobs} at a time", style="bold")

    def _new_log_lines(self) -> Iterator[Line]:
        """Yield the new lines of the log that is being streamed, if any."""
        for job in self._progress.running.values():
            if job.follower:
                yield from map(Line, job.follower.read_new_lines())

    def _on_test_finished(self, job_id: str, case: Case) -> Iterator[Line]:
        """Count the test. If it is among the job's first failures, yield a "failing" line, unless the log is shown."""
        job = self._progress.running[job_id]
        job.tests.add(case.status, case.flaky)
        job.activity = case.title
        if job.follower or job.is_shown_live:
            return  # The streamed log already shows the failures.
        if case.status in ("failed", "error") and job.tests.failed + job.tests.errors <= summary.MAX_TESTS:
            yield labelled_line("failing", case.title, job_id, "red")

    def _on_job_finished(self, result: JobResult) -> Iterator[Line]:
        """Count the job, and yield the rest of its streamed log, its outcome and the details of a failure."""
        job = self._progress.running.pop(result.id, None)
        follower = (job.follower or job.listing) if job else None
        is_shown_live = job is not None and job.is_shown_live
        if is_shown_live:
            self._job_has_cursor = False
        skipped_by_plan = result.outcome == "skipped" and summary.never_ran(result)
        if not skipped_by_plan:  # The total does not include such jobs either.
            self._progress.finished += 1
        if follower:
            yield from map(Line, follower.read_new_lines(final=True))
        if summary.never_ran(result):
            return  # The run's summary lists these jobs, grouped by reason.
        yield from summary.job_outcome_lines(result)
        if result.outcome in GREEN or result.outcome == "cancelled":
            return
        self._progress.failed += 1
        yield from self._failure_details.lines(result, self._run_folder, with_log=not (follower or is_shown_live))

    @cached_property
    def _failure_details(self) -> "FailureDetails":
        from lanes.report.failure_details import MAX_DETAILED_JOBS, FailureDetails  # A green run need not import this.

        return FailureDetails(MAX_DETAILED_JOBS)


def screen_for(stream: TextIO) -> Screen:
    """Return a live screen if the stream is a terminal that can move its cursor, and a plain screen otherwise."""
    if stream.isatty() and os.environ.get("TERM") != "dumb":
        from lanes.report.terminal.live_screen import LiveScreen

        return LiveScreen(stream)
    return PlainScreen(stream)
