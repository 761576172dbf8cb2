"""One job from its first folder to its last."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from lanes import text
from lanes.engine import artifacts, mask_files
from lanes.engine.attempts import Attempts
from lanes.engine.cancellation import Stopped, TimedOut
from lanes.engine.exit_status import STOPPED
from lanes.engine.job_context import JobContext, Parts
from lanes.engine.job_errors import end_with, explain, spoil
from lanes.engine.journal import WORKING_FORMAT, TestsSaved, Working
from lanes.engine.protocols import Driver, Place, Workspace
from lanes.engine.scratch_dir import Scratch
from lanes.engine.supervisor import Session
from lanes.outcome import AttemptReport
from lanes.results import JobResult


class OpenJob(Struct):
    """What has been made for a job so far, and so needs a teardown."""

    scratch: Scratch
    working: Working
    place: Place | None = None
    workspace: Workspace | None = None
    session: Session | None = None
    attempts: Attempts | None = None


class Lifecycle:
    def __init__(self, ctx: JobContext, parts: Parts) -> None:
        self._ctx = ctx
        self._parts = parts
        self._job = OpenJob(Scratch(ctx), _describe(ctx))
        self._teardown = parts.teardown(ctx, self._job)

    def run(self) -> JobResult:
        ctx, began = self._ctx, time.monotonic()
        with self._deciding():
            self._job.scratch.make()
            ctx.result = self._parts.cached(ctx, self._work)
        self._teardown.close()
        self._check_log()
        ctx.log.close()
        ctx.result.reason = ctx.clean(ctx.result.reason)
        ctx.result.seconds = round(time.monotonic() - began, 3)
        return ctx.result

    def _work(self) -> JobResult:
        ctx = self._ctx
        with self._deciding():
            with ctx.interruptible(None if ctx.run.plan.request.hold else ctx.job.definition.timeout):
                attempts = self._prepare()
            attempts.run()
        self._hold()
        self._teardown.save_evidence()
        self._check_log()
        return ctx.result

    def _prepare(self) -> Attempts:
        ctx, job = self._ctx, self._job
        job.place = self._parts.place(ctx)
        job.place.begin()
        job.workspace = self._parts.workspace(ctx)
        if ctx.needed:
            artifacts.receive(ctx)
        job.workspace.open()
        self._put_on_record(job.workspace)
        job.session = Session(ctx, job.workspace, job.place)
        job.place.open(job.workspace)
        job.attempts = Attempts(job.session, _JournaledDriver(self._parts.driver(ctx)))
        return job.attempts

    def _put_on_record(self, workspace: Workspace) -> None:
        ctx = self._ctx
        self._job.working = replace(
            self._job.working,
            workspace=ctx.clean(str(workspace.root)),
            project=ctx.clean(str(workspace.root.relative_to(workspace.top))),
            since=time.time(),
        )
        ctx.run.journal.write(self._job.working)

    def _hold(self) -> None:
        ctx, job = self._ctx, self._job
        uses_docker = ctx.job.definition.container or ctx.job.definition.services
        if ctx.run.plan.request.hold and uses_docker and job.session and job.attempts:
            ctx.progress(f"{ctx.result.outcome}; held until Ctrl-C", lasting=True)
            job.session.hold()

    def _check_log(self) -> None:
        fault, self._ctx.log.fault = self._ctx.log.fault, None
        if fault:
            spoil(self._ctx, explain(self._ctx, fault))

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
            end_with(ctx, "error", explain(ctx, error))


class _JournaledDriver:
    """Puts on record that an attempt's tests are in `junit.xml`, so that crash recovery reads no later report."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def attempt(self, session: Session) -> AttemptReport:
        report = self._driver.attempt(session)
        if report.tests.total:
            session.ctx.run.journal.note(TestsSaved(session.ctx.job.id, session.attempt))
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
