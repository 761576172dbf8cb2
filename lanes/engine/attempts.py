"""A job's own commands: `setup`, the attempts with their `check`, and `teardown`."""

from collections.abc import Callable

from msgspec.structs import replace

from lanes import text
from lanes.config.model.field_types import Steps
from lanes.engine.artifacts import ArtifactCollector, receive
from lanes.engine.cancellation import Stopped
from lanes.engine.exit_status import judge_exit
from lanes.engine.protocols import Runner
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.outcome import AttemptReport, Finding, FindingKind, Verdict, decide_outcome, findings_of
from lanes.results import PASSING
from lanes.system.filesystem import remove_tree

_LEAST_TEARDOWN = 10.0


class Attempts:
    def __init__(self, supervisor: Supervisor, runner: Runner) -> None:
        self._supervisor = supervisor
        self._ctx = supervisor.ctx
        self._job = supervisor.job.definition
        self._runner = runner
        self.artifacts = ArtifactCollector(supervisor)

    def run(self) -> None:
        """Puts each attempt's verdict in the job's result as it comes, so that a later fault loses none."""
        if self._job.setup:
            self._set_up()
        result = self._ctx.output.result
        earlier: list[str] = []  # why each earlier attempt did not pass
        changed_files = self._watch_tracked_files()
        for number in range(1, self._job.retries + 2):
            self._supervisor.attempt = result.attempts = number
            self._supervisor.limit(self._job.timeout)
            report = replace(self._runner.attempt(self._supervisor), earlier_failures=list(earlier))
            verdict = self._decide(report)
            if earlier and verdict.outcome == "skipped":
                result.reason += f"; its retry was skipped: {verdict.reason}"
                break
            self._enter(report, verdict)
            if verdict.outcome in PASSING and (failure := self._hook("check", self._job.check)):
                report = replace(report, findings=[failure])
                verdict = self._conclude(report)
            self._supervisor.workspace.verify()
            will_retry = verdict.retry and number <= self._job.retries and not self._ctx.cancellation.released
            cleared_by_retry = bool(earlier) and verdict.outcome in PASSING
            if (will_retry or cleared_by_retry) and (names := changed_files()):
                self._refuse_retry(report, earlier[:1] if cleared_by_retry else [], names)
                break
            if not will_retry:
                break
            earlier.append(verdict.reason)
            self._prepare_retry(verdict)

    def tear_down(self) -> None:
        seconds = max(self._job.timeout, _LEAST_TEARDOWN)
        try:
            if failure := self._hook("teardown", self._job.teardown, seconds):
                raise JobError(failure.reason)
        except Stopped:
            raise JobError("its teardown was cut short") from None

    def _set_up(self) -> None:
        if failure := self._hook("setup", self._job.setup):
            raise JobError(failure.reason)
        self._supervisor.executor.keep_running()

    def _hook(self, key: str, steps: Steps, seconds: float | None = None) -> Finding | None:
        """Return the finding of the first step that does not pass. Teardown runs the later steps all the same."""
        supervisor, seconds, tearing_down = self._supervisor, seconds or self._job.timeout, key == "teardown"
        supervisor.limit(seconds, tearing_down)
        env = {} if tearing_down or self._job.container else {"LANES_ROOT": str(self._ctx.paths.project)}
        failure = None
        for step in steps:
            try:
                [exit] = supervisor.execute(supervisor.step(step, env=env))
                if exit.stopped:
                    raise Stopped
                finding = judge_exit(exit, seconds, isinstance(step, str))
            except JobError as error:
                finding = Finding(FindingKind.UNTRUSTWORTHY, str(error))
            if finding:
                failure = failure or replace(finding, reason=f"its {key} failed: {finding.reason}")
                if not tearing_down or finding.kind == FindingKind.CUT_SHORT:
                    break
        return failure

    def _watch_tracked_files(self) -> Callable[[], list[str]]:
        """Return a function that lists the tracked files changed from now on, where a retry would work on them."""
        if not self._job.retries or self._job.workspace_kind == "sandbox":
            return list
        from lanes.engine.tracked_files import TrackedFileWatch

        return TrackedFileWatch(self._supervisor).changed

    def _refuse_retry(self, report: AttemptReport, cleared: list[str], names: list[str]) -> None:
        """Let the failure stand. `cleared` has its reason where a retry has already passed on the changed files."""
        reason = f"a retry cannot clear that, because tracked files have changed: {text.list_briefly(names)}"
        standing = [*report.findings, *findings_of(FindingKind.COMMAND_FAILED, cleared)]
        self._conclude(replace(report, findings=[*standing, Finding(FindingKind.MISSING_EVIDENCE, reason)]))

    def _conclude(self, report: AttemptReport) -> Verdict:
        verdict = self._decide(report)
        self._enter(report, verdict)
        return verdict

    def _decide(self, report: AttemptReport) -> Verdict:
        ctx = self._ctx
        ctx.output.result.min_tests = self._job.min_tests
        if self._job.min_tests is None and (self._job.suite or self._job.junit or report.tests.total):
            ctx.output.result.min_tests = 1
        if ctx.job.extra_args:
            from lanes.injected.pytest_options import LISTING_FLAGS

            if not LISTING_FLAGS.isdisjoint(ctx.job.extra_args):
                ctx.output.result.min_tests = 0
        narrowed = bool(ctx.output.result.narrowed or ctx.job.extra_args)
        return decide_outcome(replace(report, partial=report.partial or narrowed), ctx.output.result.min_tests)

    def _enter(self, report: AttemptReport, verdict: Verdict) -> None:
        result = self._ctx.output.result
        result.outcome, result.reason = verdict.outcome, verdict.reason
        result.tests, result.failures, result.audit = report.tests, report.failures, report.audit
        result.explained_by_tests = verdict.explained_by_tests
        result.skipped_for = "session" if verdict.outcome == "skipped" else ""

    def _prepare_retry(self, verdict: Verdict) -> None:
        import shutil

        ctx, number = self._ctx, self._supervisor.attempt
        self._supervisor.end_processes(everything=False)
        kept = ctx.paths.folder / "attempts" / str(number)
        kept.mkdir(parents=True, exist_ok=True)
        self.artifacts.keep(kept)
        # A copy: if the next attempt leaves no results, these are still the job's.
        if (ctx.paths.folder / "junit.xml").exists():
            shutil.copyfile(ctx.paths.folder / "junit.xml", kept / "junit.xml")
        if (ctx.paths.folder / "dumps").exists():
            (ctx.paths.folder / "dumps").rename(kept / "dumps")
        text = f"{verdict.reason}; attempt {number + 1} of {self._job.retries + 1}"
        ctx.output.log.say(text)
        ctx.output.progress(text, lasting=True)
        if self._job.workspace_kind == "sandbox":
            self._renew_sandbox()
        elif not self._job.suite:  # a suite's retry runs only some tests, so the earlier files still count
            self.artifacts.restart()

    def _renew_sandbox(self) -> None:
        """Start over, so that the next attempt is not graded on anything that the last one left."""
        supervisor = self._supervisor
        supervisor.end_processes(everything=True)
        if self._job.teardown:
            self.tear_down()
            supervisor.end_processes(everything=True)
        with self._ctx.cancellation.interruptible(self._job.timeout):
            temporary = self._ctx.paths.scratch / "tmp"
            remove_tree(temporary)
            temporary.mkdir()
            if self._ctx.needed:
                remove_tree(self._ctx.paths.scratch / "needs")
                self._ctx.output.result.received.clear()
                receive(self._ctx)
            supervisor.workspace.reset()
            supervisor.executor.reset(supervisor.workspace)
        self.artifacts.restart()
        if self._job.setup:
            self._set_up()
