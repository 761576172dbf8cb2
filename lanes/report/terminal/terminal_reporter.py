"""Which lines each event is worth."""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from lanes import events
from lanes.report import summary
from lanes.report.log_tail import LogFollower
from lanes.report.styled_lines import Line, labelled, paragraph
from lanes.report.terminal.progress import Progress, RunningJob
from lanes.report.terminal.screen import screen_for
from lanes.results import GREEN, Case, JobResult
from lanes.text import count

MAX_FAILURES_IN_FULL = 10


class TerminalReporter:
    """An `OSError` from the stream is the caller's to handle: a run whose output was lost is not green."""

    def __init__(self, stream: TextIO) -> None:
        self._screen = screen_for(stream)
        self._progress = Progress()
        self._folder = Path()
        self._streams_log = False
        self._shown_in_full = 0

    def handle(self, event: events.Event) -> None:
        if isinstance(event, events.RunFinished):
            self._screen.close()
        self._screen.write(self._lines(event))
        if isinstance(event, events.Tick | events.RunStopping):
            self._screen.refresh(self._progress)

    def _lines(self, event: events.Event) -> Iterator[Line]:
        running = self._progress.running
        match event:
            case events.RunStarted():
                yield from self._run_started(event)
            case events.JobStarted(name, log):
                running[name] = RunningJob(LogFollower(log) if self._streams_log else None)
                if self._streams_log:
                    yield labelled("running", name, style="cyan")
            case events.JobProgress(name, text, lasting):
                if name in running:
                    running[name].activity = text
                if lasting:
                    yield from self._new_output()
                    yield from paragraph("", f"{name}: {text}")
            case events.TestsPlanned(name, number) if name in running:
                running[name].planned += number
            case events.TestFinished(name, case) if name in running:
                yield from self._test_finished(name, case)
            case events.JobFinished(result):
                yield from self._job_finished(result)
            case events.RunStopping(reason):
                yield from paragraph("stopping", reason, "bold yellow")
            case events.Tick():
                yield from self._new_output()
            case events.RunFinished(result, folder):
                yield from summary.summary(result, folder)

    def _run_started(self, event: events.RunStarted) -> Iterator[Line]:
        self._folder = event.folder
        self._streams_log = event.runnable == 1
        self._progress = Progress(total=event.runnable)
        if event.runnable > 1 and event.slots:
            at_once = min(event.slots, event.runnable)
            yield labelled("lanes", f"{count(event.runnable, 'job')}, {at_once} at a time", style="bold")

    def _new_output(self) -> Iterator[Line]:
        for job in self._progress.running.values():
            if job.follower:
                yield from (Line(line) for line in job.follower.lines())

    def _test_finished(self, name: str, case: Case) -> Iterator[Line]:
        job = self._progress.running[name]
        job.tests.add(case.status, case.flaky)
        job.activity = case.title
        is_news = not job.follower and job.tests.failed + job.tests.errors <= summary.MAX_TESTS
        if case.status in ("failed", "error") and is_news:
            yield labelled("failing", case.title, name, "red")

    def _job_finished(self, result: JobResult) -> Iterator[Line]:
        job = self._progress.running.pop(result.id, None)
        follower = job.follower if job else None
        self._progress.finished += not (result.outcome == "skipped" and summary.never_ran(result))
        if follower:
            yield from (Line(line) for line in follower.lines(final=True))
        if summary.never_ran(result):
            return  # the summary has these, grouped by reason
        yield from summary.job_lines(result)
        if result.outcome in GREEN or result.outcome == "cancelled":
            return
        self._progress.troubled += 1
        if self._shown_in_full < MAX_FAILURES_IN_FULL:
            self._shown_in_full += not result.allow_failure
            yield from summary.failed_tests(result)
            if not follower:
                yield from summary.log_end(result, self._folder)
            yield from summary.rerun(result)
