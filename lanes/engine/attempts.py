"""Runs a job's own commands: `setup`, each attempt with its `check`, the retries, and `teardown`."""

from collections.abc import Callable

from msgspec.structs import replace

from lanes import text
from lanes.config.model.field_types import Steps
from lanes.engine.artifacts import ArtifactCollector
from lanes.engine.cancellation import Stopped
from lanes.engine.exit_status import judge_exit
from lanes.engine.job_errors import override_outcome
from lanes.engine.protocols import Runner
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.outcome import AttemptReport, Finding, FindingKind, Verdict, decide_outcome, findings_of
from lanes.results import PASSING
from lanes.system.filesystem import remove_tree

_MIN_TEARDOWN_SECONDS = 10.0


class Attempts:
    """Runs a job's command, and repeats it after a failure as often as `retries` allows."""

    def __init__(self, supervisor: Supervisor, runner: Runner, receive_artifacts: Callable[[], None]) -> None:
        """Take the first snapshot of the job's artifacts.

        `receive_artifacts` fills `$LANES_NEEDS` again when a sandbox is rebuilt for a retry.
        """
        self._supervisor = supervisor
        self._job = supervisor.job.definition
        self._paths = supervisor.paths
        self._output = supervisor.output
        self._runner = runner
        self._receive_artifacts = receive_artifacts
        self.artifacts = ArtifactCollector(supervisor)

    def run(self) -> None:
        """Run the job's `setup` commands, and then its first attempt and any retries.

        Each verdict goes into the job's result at once, so that an error in a later attempt does not lose it.
        """
        self._set_up()
        supervisor = self._supervisor
        result = self._output.result
        earlier_failures: list[str] = []
        changed_files = self._watch_tracked_files()
        for number in range(1, self._job.retries + 2):
            supervisor.attempt = number
            result.attempts = number
            supervisor.set_time_limit(self._job.timeout)
            report = replace(self._runner.attempt(supervisor), earlier_failures=list(earlier_failures))
            verdict = self._decide(report)
            if earlier_failures and verdict.outcome == "skipped":
                result.reason += f"; its retry was skipped: {verdict.reason}"
                break
            self._record(report, verdict)
            if verdict.outcome in PASSING and (failure := self._run_steps("check", self._job.check)):
                report = replace(report, findings=[failure])
                verdict = self._decide_and_record(report)
            supervisor.workspace.verify()
            will_retry = verdict.retry and number <= self._job.retries and not supervisor.cancellation.is_draining
            will_retry = will_retry and not self._is_over_budget()
            passed_on_retry = bool(earlier_failures) and verdict.outcome in PASSING
            if (will_retry or passed_on_retry) and (names := changed_files()):
                self._refuse_retry(report, earlier_failures[:1] if passed_on_retry else [], names)
                break
            if not will_retry:
                break
            earlier_failures.append(verdict.reason)
            self._prepare_retry(verdict)
        if self._is_excusable_in_checkout and result.outcome in self._output.excusable:
            self._refuse_excuse(changed_files())

    def tear_down(self) -> None:
        """Run the job's `teardown` commands, and raise `JobError` if one fails or they are cut short."""
        seconds = max(self._job.timeout, _MIN_TEARDOWN_SECONDS)
        try:
            failure = self._run_steps("teardown", self._job.teardown, seconds)
        except Stopped:
            raise JobError("its teardown was cut short") from None
        if failure:
            raise JobError(failure.reason)

    def _is_over_budget(self) -> bool:
        from lanes.engine.budget import exceeded_so_far

        return bool(exceeded_so_far(self._supervisor.job, self._output.result))

    def _set_up(self) -> None:
        """Run the job's `setup` commands. A process that they start, such as a server, stays up across retries."""
        if not self._job.setup:
            return
        if failure := self._run_steps("setup", self._job.setup):
            raise JobError(failure.reason)
        self._supervisor.executor.keep_running()

    def _run_steps(self, key: str, steps: Steps, seconds: float | None = None) -> Finding | None:
        """Run the commands of `setup`, `check` or `teardown`, and return the first failure, or None if all succeed.

        A failure skips the remaining commands. In `teardown`, it does so only if the command was killed or timed out.
        """
        supervisor = self._supervisor
        seconds = seconds or self._job.timeout
        tearing_down = key == "teardown"
        supervisor.set_time_limit(seconds, tearing_down)
        env = dict(supervisor.workspace.check_env) if key == "check" else {}
        if supervisor.executor.sees_host_files and not tearing_down:
            env["LANES_ROOT"] = str(self._paths.project)
        failure = None
        for step in steps:
            try:
                [exit] = supervisor.execute(supervisor.spec_for_step(step, env=env))
                if exit.stopped:
                    raise Stopped
                finding = judge_exit(exit, seconds, isinstance(step, str))
            except JobError as error:
                finding = Finding(FindingKind.UNTRUSTWORTHY, str(error))
            if finding:
                if failure is None:
                    failure = replace(finding, reason=f"its {key} failed: {finding.reason}")
                if not tearing_down or finding.kind == FindingKind.CUT_SHORT:
                    break
        return failure

    def _watch_tracked_files(self) -> Callable[[], list[str]]:
        """Return a function that lists the files which git tracks and which have changed since this call.

        It lists none unless a retry or a later trial could pass on those files.
        """
        is_refilled = self._job.starts_afresh and self._job.workspace_kind != "checkout"
        if is_refilled or not (self._job.retries or self._is_excusable_in_checkout):
            return list
        from lanes.engine.tracked_files import TrackedFileWatch

        return TrackedFileWatch(self._supervisor).changed

    @property
    def _is_excusable_in_checkout(self) -> bool:
        """Whether this is a trial that its job could excuse, and that leaves its changes to the next trial."""
        return bool(self._output.excusable) and self._job.workspace_kind == "checkout"

    def _refuse_excuse(self, changed: list[str]) -> None:
        """Make a failed trial an error if it has changed tracked files. A formatter would pass all later trials."""
        if changed:
            failure = text.without_full_stop(self._output.result.reason)
            reason = (
                f"{failure}; later trials would not test the commit, because "
                f"tracked files have changed: {text.list_briefly(changed)}. Set 'workspace: copy'"
            )
            override_outcome(self._output, FindingKind.UNTRUSTWORTHY, reason)

    def _refuse_retry(self, report: AttemptReport, earlier_failures: list[str], changed: list[str]) -> None:
        """Record the job as not passed, because an attempt changed tracked files and a retry would not test the commit.

        If a retry has already passed on such files, `earlier_failures` holds the reason why the first attempt failed.
        Otherwise it is empty.
        """
        reason = f"a retry cannot clear that, because tracked files have changed: {text.list_briefly(changed)}"
        failures = [*report.findings, *findings_of(FindingKind.COMMAND_FAILED, earlier_failures)]
        self._decide_and_record(replace(report, findings=[*failures, Finding(FindingKind.MISSING_EVIDENCE, reason)]))

    def _decide_and_record(self, report: AttemptReport) -> Verdict:
        verdict = self._decide(report)
        self._record(report, verdict)
        return verdict

    def _decide(self, report: AttemptReport) -> Verdict:
        """Return the verdict on an attempt, and store in the job's result the minimum number of tests it had to run."""
        result = self._output.result
        result.min_tests = self._min_tests(report)
        partial = report.partial or bool(result.narrowed or self._supervisor.job.extra_args)
        verdict = decide_outcome(replace(report, partial=partial), result.min_tests)
        has_fault = any(finding.kind == FindingKind.UNTRUSTWORTHY for finding in report.findings)
        if has_fault and verdict.outcome in self._output.excusable:
            # A failed test outranks a fault such as a failed audit, so `pass_rate` would excuse both.
            return replace(verdict, outcome="error", explained_by_tests=False)
        return verdict

    def _min_tests(self, report: AttemptReport) -> int | None:
        """Return how many tests an attempt must run, or None if the job is not expected to have tests."""
        if self._supervisor.job.only_lists_tests:
            return 0
        if self._job.min_tests is None and (self._job.suite or self._job.junit or report.tests.total):
            return 1
        return self._job.min_tests

    def _record(self, report: AttemptReport, verdict: Verdict) -> None:
        result = self._output.result
        result.outcome = verdict.outcome
        result.reason = verdict.reason
        result.explained_by_tests = verdict.explained_by_tests
        result.skipped_for = "session" if verdict.outcome == "skipped" else ""
        result.tests = report.tests
        result.failures = report.failures
        result.flaky_tests = report.flaky_tests
        result.hung_tests = report.hung_tests
        result.audit = report.audit

    def _prepare_retry(self, verdict: Verdict) -> None:
        """End the failed attempt's processes, save its evidence, and get ready for the next attempt."""
        self._supervisor.end_processes(everything=False)
        self._save_attempt()
        message = f"{verdict.reason}; attempt {self._supervisor.attempt + 1} of {self._job.retries + 1}"
        self._output.log.say(message)
        self._output.progress(message, lasting=True)
        if self._job.starts_afresh:
            self._renew_workspace()
        elif not self._job.suite:  # A suite's retry runs only some tests, so the earlier artifacts still count.
            self.artifacts.restart()

    def _save_attempt(self) -> None:
        """Save the attempt's artifacts, test results and dumps in `attempts/<number>`."""
        import shutil

        job_folder = self._paths.folder
        target = job_folder / "attempts" / str(self._supervisor.attempt)
        target.mkdir(parents=True, exist_ok=True)
        self.artifacts.keep(target)
        # The results are copied, not moved: they remain the job's results if the next attempt writes none.
        if (job_folder / "junit.xml").exists():
            shutil.copyfile(job_folder / "junit.xml", target / "junit.xml")
        if (job_folder / "dumps").exists():
            (job_folder / "dumps").rename(target / "dumps")

    def _renew_workspace(self) -> None:
        """Rebuild the job's own files before a retry, so that the retry cannot pass on what the last attempt left.

        The job's `teardown` commands run before that, and its `setup` commands run again afterwards.
        """
        supervisor = self._supervisor
        supervisor.end_processes(everything=True)
        if self._job.teardown:
            self.tear_down()
            supervisor.end_processes(everything=True)
        with supervisor.cancellation.interruptible(self._job.timeout):
            temporary = self._paths.scratch / "tmp"
            remove_tree(temporary)
            temporary.mkdir()
            remove_tree(self._paths.needs)
            self._output.result.received.clear()
            self._receive_artifacts()
            supervisor.workspace.reset()
            supervisor.executor.reset(supervisor.workspace)
        self.artifacts.restart()
        self._set_up()
