"""What each event becomes on TeamCity: a flow for each job, with its output, tests, problems and artifacts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from msgspec import Struct
from msgspec.structs import asdict

from lanes import events
from lanes.ci.teamcity.build_artifacts import Artifacts, Gallery
from lanes.ci.teamcity.service_messages import Flow
from lanes.ci.teamcity.suite_messages import Suite
from lanes.junit.reader import Unreadable, read_cases
from lanes.report import summary
from lanes.report.log_tail import LogFollower
from lanes.report.run_junit import job_case, problem_cases
from lanes.report.sanitize import one_line
from lanes.report.styled_lines import paragraph
from lanes.results import GREEN, LOG, Case, JobResult, RunResult
from lanes.text import checksum

MAX_PROBLEM_LENGTH = 4000


class _Block(Struct):
    """A job whose block is open."""

    flow: Flow
    suite: Suite
    log: LogFollower


class TeamCityReporter:
    def __init__(self, stream: TextIO, for_merge: bool = False) -> None:
        """With `for_merge`, tests, statistics and artifacts are left to the merge."""
        self._stream = stream
        self._for_merge = for_merge
        self._build = Flow(stream)
        self._blocks: dict[str, _Block] = {}
        self._flows = 0
        self._stopped = False
        self._unpublished: list[JobResult] = []

    def handle(self, event: events.Event) -> None:
        match event:
            case events.RunStarted(run, folder):
                self._run_id, self._folder = run.id, folder
                self._artifacts = Artifacts(self._build, folder)
            case events.JobStarted(name, log):
                self._blocks[name] = self._open(name, log)
            case events.JobProgress(name, text, lasting=True) if name in self._blocks:
                block = self._blocks[name]
                block.flow.text([*block.log.lines(), *paragraph("lanes", text)])
            case events.TestFinished(name, case) if name in self._blocks and not self._for_merge:
                self._blocks[name].suite.report_early(case)
            case events.Tick():
                for block in self._blocks.values():
                    block.flow.text(block.log.lines())
            case events.JobFinished(job):
                self._job_finished(job)
            case events.RunStopping(reason, at_once):
                self._stopped |= at_once
                self._build.text(paragraph("stopping", reason), "WARNING")
            case events.RunFinished(result, folder):
                self._run_finished(result, folder)
        self._stream.flush()

    def _open(self, name: str, log: Path) -> _Block:
        self._flows += 1
        flow = Flow(self._stream, f"{self._run_id}-{self._flows}")
        flow.send("blockOpened", name=name)
        return _Block(flow, Suite(flow, name), LogFollower(log))

    def _close(self, name: str, block: _Block) -> None:
        block.suite.close()
        block.flow.send("blockClosed", name=name)

    def _job_finished(self, job: JobResult) -> None:
        block = self._blocks.pop(job.id, None) or self._open(job.id, self._folder / job.dir / LOG)
        block.flow.text(block.log.lines(final=True))
        if not self._for_merge:
            self._unpublished.append(job)
            if not self._stopped:  # after a stop, the reports must not wait for a zip
                self._publish_jobs()
            self._report_tests(job, block.suite)
            if job.started is not None:
                self._build.send("buildStatisticValue", key=f"lanes.seconds.{job.id}", value=f"{job.seconds:.3f}")
        self._close(job.id, block)
        if summary.never_ran(job):
            return  # the summary has these, grouped by reason
        if job.outcome in GREEN:
            self._build.text(summary.job_lines(job), "WARNING" if job.outcome == "flaky" else "NORMAL")
            return
        self._build.text([*summary.job_lines(job), *summary.failed_tests(job), *summary.rerun(job)], "WARNING")
        if not job.allow_failure:
            self._problem(f"{job.id}: {job.outcome}: {job.reason}", about=job.id)

    def _report_tests(self, job: JobResult, suite: Suite) -> None:
        gallery = Gallery(job)
        for case in self._cases(job):
            gallery.offer(case, suite.report(case))
        if own := job_case(job):
            gallery.offer(own, suite.report(own), stands_for_job=True)
        suite.attach(gallery.attachments())

    def _cases(self, job: JobResult) -> Iterator[Case]:
        if job.tests.total:
            with suppress(Unreadable):  # the run's junit.xml names such a file
                yield from read_cases(self._folder / job.dir / "junit.xml")

    def _publish_jobs(self) -> None:
        while self._unpublished:
            self._artifacts.publish_job(self._unpublished.pop(0))

    def _problem(self, description: str, about: str) -> None:
        identity = f"lanes_{checksum(about)}"  # lets TeamCity tell a known problem from a new one
        self._build.send("buildProblem", description=one_line(description, MAX_PROBLEM_LENGTH), identity=identity)

    def _run_finished(self, result: RunResult, folder: Path) -> None:
        while self._blocks:
            self._close(*self._blocks.popitem())
        for problem in result.problems:
            self._problem(problem, about=problem)
        if not self._for_merge:
            suite = Suite(self._build, "lanes")
            for case in problem_cases(result.problems):
                suite.report(case)
            suite.close()
            for name, number in asdict(result.tests).items():
                self._build.send("buildStatisticValue", key=f"lanes.tests.{name}", value=number)
            self._artifacts.publish_reports()
            self._publish_jobs()
        self._build.text(summary.summary(result, folder))
        if result.jobs:
            self._build.send("buildStatus", text=f"{{build.status.text}}; jobs: {summary.describe_jobs(result.jobs)}")
