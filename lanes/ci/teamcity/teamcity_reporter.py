"""Reports a run on TeamCity: a log block and a test suite for each job, build problems, statistics and artifacts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from msgspec import Struct
from msgspec.structs import asdict

from lanes import events
from lanes.ci.teamcity.artifact_limits import DEFAULT_LIMITS, ArtifactLimits
from lanes.ci.teamcity.build_artifacts import ArtifactPublisher
from lanes.ci.teamcity.media_attachments import AttachmentMatcher
from lanes.ci.teamcity.service_messages import Flow
from lanes.ci.teamcity.suite_messages import SuiteReporter
from lanes.junit.reader import Unreadable, read_cases
from lanes.report import summary
from lanes.report.coverage_text import coverage_failures
from lanes.report.failure_details import FailureDetails
from lanes.report.log_tail import LogFollower
from lanes.report.run_junit import coverage_cases, job_case, problem_cases
from lanes.report.sanitize import one_line
from lanes.report.styled_lines import labelled_paragraph
from lanes.results import GREEN, LOG, Case, Coverage, JobResult, RunResult
from lanes.spending import total_tokens
from lanes.text import checksum

# TeamCity truncates a longer description of a build problem:
# https://www.jetbrains.com/help/teamcity/service-messages.html#Reporting+Build+Problems
MAX_PROBLEM_LENGTH = 4000


class _JobBlock(Struct):
    """A job's collapsible block in the build log, while that block is open."""

    flow: Flow
    suite: SuiteReporter
    follower: LogFollower


class TeamCityReporter:
    """Writes the events of a run as service messages. Each job has its own flow, so parallel jobs all stream output.

    With `for_merge`, no tests, statistics or artifacts are reported, because the later `lanes merge` reports them.
    """

    def __init__(self, stream: TextIO, for_merge: bool = False, limits: ArtifactLimits = DEFAULT_LIMITS) -> None:
        self._stream = stream
        self._for_merge = for_merge
        self._limits = limits
        self._main_flow = Flow(stream)
        self._open_blocks: dict[str, _JobBlock] = {}  # The keys are job ids.
        self._flow_count = 0
        self._is_stopping_at_once = False
        self._failure_details = FailureDetails()

    def handle(self, event: events.Event) -> None:
        match event:
            case events.RunStarted(run, folder):
                self._run_id = run.id
                self._run_folder = folder
                self._publisher = ArtifactPublisher(self._main_flow, folder, len(run.jobs), self._limits)
            case events.JobStarted(job_id, log):
                self._open_blocks[job_id] = self._open_block(job_id, log)
            case events.JobProgress(job_id, text, lasting=True) if job_id in self._open_blocks:
                block = self._open_blocks[job_id]
                block.flow.write_lines(block.follower.read_new_lines())
                block.flow.write_lines(labelled_paragraph("lanes", text))
            case events.JobsWaiting(text):
                self._main_flow.write_lines(labelled_paragraph("waiting", text))
            case events.TestFinished(job_id, case) if job_id in self._open_blocks and not self._for_merge:
                self._open_blocks[job_id].suite.report_live(case)
            case events.Tick():
                for block in self._open_blocks.values():
                    block.flow.write_lines(block.follower.read_new_lines())
            case events.JobFinished(job):
                self._finish_job_block(job)
                self._report_job_outcome(job)
            case events.RunStopping(reason, at_once):
                self._is_stopping_at_once |= at_once
                self._main_flow.write_lines(labelled_paragraph("stopping", reason), "WARNING")
            case events.RunFinished(result, folder):
                self._on_run_finished(result, folder)
        self._stream.flush()

    def _open_block(self, job_id: str, log: Path) -> _JobBlock:
        self._flow_count += 1
        flow = Flow(self._stream, f"{self._run_id}-{self._flow_count}")
        flow.send("blockOpened", name=job_id)
        return _JobBlock(flow, SuiteReporter(flow, job_id), LogFollower(log))

    def _close_block(self, job_id: str, block: _JobBlock) -> None:
        block.suite.close()
        block.flow.send("blockClosed", name=job_id)

    def _finish_job_block(self, job: JobResult) -> None:
        """Send the rest of a finished job's log, its tests, artifacts and duration, then close its block."""
        block = self._open_blocks.pop(job.id, None)
        if block is None:
            block = self._open_block(job.id, self._run_folder / job.dir / LOG)
        block.flow.write_lines(block.follower.read_new_lines(final=True))
        if not self._for_merge:
            media = self._publisher.add_job(job)
            matcher = AttachmentMatcher(media)
            self._report_tests(job, block.suite, matcher)
            self._publisher.add_media(job, media, matcher.owners(), block.suite)
            # After a signal, zipping waits until the reports are published, because SIGKILL may come first.
            if not self._is_stopping_at_once:
                self._publisher.publish_early()
            if job.started is not None:
                self._main_flow.send("buildStatisticValue", key=f"lanes.seconds.{job.id}", value=f"{job.seconds:.3f}")
                self._report_trial_statistics(job)
        self._close_block(job.id, block)

    def _report_trial_statistics(self, job: JobResult) -> None:
        """Report the job's pass rate, tokens and cost where it has them, so that TeamCity can chart them."""
        statistics: dict[str, object] = {}
        if job.trials and (completed := job.trials.completed):
            statistics["passRate"] = f"{job.trials.passed / completed:.6f}"
        if tokens := total_tokens(job.usage):
            statistics["tokens"] = tokens
        if job.cost_usd is not None:
            statistics["costUsd"] = f"{job.cost_usd:.6f}"
        for name, value in statistics.items():
            self._main_flow.send("buildStatisticValue", key=f"lanes.{name}.{job.id}", value=value)

    def _report_job_outcome(self, job: JobResult) -> None:
        """Log the job's outcome outside its collapsible block.

        A job that is not green also becomes a build problem, unless it has `allow_failure`. Nothing is sent for a job
        that was skipped, blocked or cancelled before it started.
        """
        if summary.never_ran(job):
            return  # The run's summary lists these jobs, grouped by reason.
        lines = list(summary.job_outcome_lines(job))
        if job.outcome in GREEN:
            self._main_flow.write_lines(lines, "WARNING" if job.outcome == "flaky" else "NORMAL")
            return
        lines += self._failure_details.lines(job, self._run_folder, with_log=False)
        self._main_flow.write_lines(lines, "WARNING")
        if not job.allow_failure:
            self._report_problem(f"{job.id}: {job.outcome}: {job.reason}", subject=job.id)

    def _report_tests(self, job: JobResult, suite: SuiteReporter, matcher: AttachmentMatcher) -> None:
        """Report the job's tests that were not sent live, and give all of its tests to the matcher."""
        for case in self._read_cases(job):
            test_name = suite.report(case)
            matcher.add_test(case, test_name)
        if case_for_job := job_case(job):
            test_name = suite.report(case_for_job)
            matcher.add_test(case_for_job, test_name, represents_job=True)

    def _read_cases(self, job: JobResult) -> Iterator[Case]:
        if job.tests.total:
            with suppress(Unreadable):  # The run's junit.xml reports an unreadable file as a problem.
                yield from read_cases(self._run_folder / job.dir / "junit.xml")

    def _report_problem(self, description: str, subject: str) -> None:
        """Report a build problem. TeamCity treats problems with the same `subject` as one problem across builds."""
        identity = f"lanes_{checksum(subject)}"
        self._main_flow.send("buildProblem", description=one_line(description, MAX_PROBLEM_LENGTH), identity=identity)

    def _report_coverage(self, coverage: Coverage) -> None:
        """Report the statistics from which TeamCity draws its coverage summary and charts.

        L stands for lines, which coverage.py calls statements, and R for branches. See
        https://www.jetbrains.com/help/teamcity/custom-chart.html#Default+Statistics+Values+Provided+by+TeamCity
        """
        amounts = {
            "L": (coverage.covered_statements, coverage.statements),
            "R": (coverage.covered_branches, coverage.branches),
        }
        statistics: dict[str, object] = {"lanes.coverage.percent": f"{coverage.percent:.6f}"}
        for unit, (covered, total) in amounts.items():
            if total:
                statistics[f"CodeCoverageAbs{unit}Covered"] = covered
                statistics[f"CodeCoverageAbs{unit}Total"] = total
                statistics[f"CodeCoverage{unit}"] = f"{100 * covered / total:.6f}"
        for key, value in statistics.items():
            self._main_flow.send("buildStatisticValue", key=key, value=value)

    def _on_run_finished(self, result: RunResult, folder: Path) -> None:
        while self._open_blocks:
            job_id, block = self._open_blocks.popitem()
            self._close_block(job_id, block)
        for problem in result.problems:
            self._report_problem(problem, subject=problem)
        for failure in coverage_failures(result):
            self._report_problem(failure, subject="coverage")
        if not self._for_merge:
            suite = SuiteReporter(self._main_flow, "lanes")
            for case in problem_cases(result.problems):
                suite.report(case)
            suite.close()
            suite = SuiteReporter(self._main_flow, "coverage")
            for case in coverage_cases(result):
                suite.report(case)
            suite.close()
            for name, number in asdict(result.tests).items():
                self._main_flow.send("buildStatisticValue", key=f"lanes.tests.{name}", value=number)
            # The figures of a partial run would show as a drop in the charts, and could trip a failure condition.
            if result.coverage and not result.coverage.partial:
                self._report_coverage(result.coverage)
            self._publisher.publish_the_rest()
        self._main_flow.write_lines(summary.run_summary_lines(result, folder))
        if result.jobs:
            status = f"{{build.status.text}}; jobs: {summary.describe_jobs(result.jobs)}"
            if result.coverage and not result.coverage.partial:
                status += f"; coverage: {result.coverage.display}%"
            self._main_flow.send("buildStatus", text=status)
