"""One job from its first folder to its last."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from lanes import text
from lanes.engine import artifacts, mask_files
from lanes.engine.attempts import Attempts
from lanes.engine.cancellation import Stopped, TimedOut
from lanes.engine.exit_status import STOPPED
from lanes.engine.job_context import JobContext
from lanes.engine.job_errors import describe_exception, end_with, record_problem
from lanes.engine.journal import WORKING_FORMAT, TestsSaved, Working
from lanes.engine.protocols import Executor, JobTeardown, Runner, Workspace
from lanes.engine.scratch_dir import ScratchDir
from lanes.engine.supervisor import Supervisor
from lanes.outcome import AttemptReport
from lanes.results import JobResult
from lanes.secrets.mask_fields import mask_fields


class OpenJob(Struct):
    """What has been made for a job so far, and so needs a teardown."""

    scratch: ScratchDir
    working: Working
    executor: Executor | None = None
    workspace: Workspace | None = None
    supervisor: Supervisor | None = None
    attempts: Attempts | None = None


class Factories(Struct, frozen=True, kw_only=True):
    """The functions through which the engine creates a job's components, without importing any of them.

    Each must be defined at the top level of a module, because a spawned slot receives it by its import path.
    """

    workspace: Callable[[JobContext], Workspace]
    executor: Callable[[JobContext], Executor]
    runner: Callable[[JobContext], Runner]
    cached: Callable[[JobContext, Callable[[], JobResult]], JobResult]  # Returns a cached pass, or runs the job.
    teardown: Callable[[JobContext, OpenJob], JobTeardown]


class JobLifecycle:
    def __init__(self, ctx: JobContext, factories: Factories) -> None:
        self._ctx = ctx
        self._factories = factories
        self._job = OpenJob(ScratchDir(ctx), _describe(ctx))
        self._teardown = factories.teardown(ctx, self._job)

    def run(self) -> JobResult:
        ctx, began = self._ctx, time.monotonic()
        with self._deciding():
            self._job.scratch.make()
            ctx.output.result = self._factories.cached(ctx, self._work)
        self._teardown.close()
        self._check_log()
        ctx.output.log.close()
        ctx.output.result.seconds = round(time.monotonic() - began, 3)
        return ctx.output.result

    def _work(self) -> JobResult:
        ctx = self._ctx
        with self._deciding():
            with ctx.cancellation.interruptible(None if ctx.run.plan.request.hold else ctx.job.definition.timeout):
                attempts = self._prepare()
            attempts.run()
        self._hold()
        self._teardown.save_evidence()
        self._check_log()
        ctx.output.result = mask_fields(ctx.output.result, ctx.output.masker)  # The cache may store it.
        return ctx.output.result

    def _prepare(self) -> Attempts:
        ctx, job = self._ctx, self._job
        job.executor = self._factories.executor(ctx)
        job.executor.begin()
        job.workspace = self._factories.workspace(ctx)
        if ctx.needed:
            artifacts.receive(ctx)
        job.workspace.open()
        self._put_on_record(job.workspace)
        job.supervisor = Supervisor(ctx, job.workspace, job.executor)
        job.executor.open(job.workspace)
        job.attempts = Attempts(job.supervisor, _JournaledRunner(self._factories.runner(ctx)))
        return job.attempts

    def _put_on_record(self, workspace: Workspace) -> None:
        ctx = self._ctx
        self._job.working = replace(
            self._job.working,
            workspace=str(workspace.root),
            project=str(workspace.root.relative_to(workspace.top)),
            since=time.time(),
        )
        ctx.run.journal.write(self._job.working)

    def _hold(self) -> None:
        ctx, job = self._ctx, self._job
        if ctx.run.plan.request.hold and job.supervisor and job.attempts and job.supervisor.executor.supports_hold:
            ctx.output.progress(f"{ctx.output.result.outcome}; held until Ctrl-C", lasting=True)
            job.supervisor.hold()

    def _check_log(self) -> None:
        fault, self._ctx.output.log.fault = self._ctx.output.log.fault, None
        if fault:
            record_problem(self._ctx, describe_exception(self._ctx, fault))

    @contextmanager
    def _deciding(self) -> Iterator[None]:
        """Whatever goes wrong here is the job's outcome."""
        ctx = self._ctx
        try:
            yield
        except Stopped:
            end_with(ctx, "cancelled", STOPPED)
        except TimedOut:
            limit = text.duration(ctx.job.definition.timeout)
            end_with(ctx, "inconclusive", f"timed out after {limit}, while it was being prepared")
        except Exception as error:
            end_with(ctx, "error", describe_exception(ctx, error))


class _JournaledRunner:
    """Puts on record that an attempt's tests are in `junit.xml`, so that crash recovery reads no later report."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        report = self._runner.attempt(supervisor)
        if report.tests.total:
            supervisor.ctx.run.journal.note(TestsSaved(supervisor.job.id, supervisor.attempt))
        return report


def _describe(ctx: JobContext) -> Working:
    """Return what a teardown must know about the job, less its workspace."""
    job = ctx.job.definition
    secrets, credentials = mask_files.fingerprints(ctx)
    return Working(
        format=WORKING_FORMAT,
        job=ctx.job.id,
        label=ctx.job.label,
        workspace="",
        cwd=job.cwd,
        in_container=bool(job.container),
        has_suite=bool(job.suite),
        has_teardown=bool(job.teardown),
        artifacts=job.artifacts.paths,
        unchanged=job.artifacts.unchanged,
        junit=job.junit,
        keep_processes=job.keep_processes,
        secrets=secrets,
        credentials=credentials,
        is_published=ctx.run.plan.on_ci or ctx.run.plan.settings.publish is not None,
        trust_archives=job.trust_archives,
    )
