"""One job from its first folder to its last. A step of teardown that fails is reported, and the rest still run."""

import errno
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lanes import words
from lanes.engine import artifacts
from lanes.engine.attempts import Attempts
from lanes.engine.context import JobContext, Parts
from lanes.engine.exits import STOPPED
from lanes.engine.journal import Working
from lanes.engine.masking import mask_job_folder
from lanes.engine.protocols import Place, Workspace
from lanes.engine.scratch import Scratch
from lanes.engine.session import Session
from lanes.engine.stops import Stopped, TimedOut
from lanes.errors import LanesError
from lanes.results import GREEN, JobResult, Outcome
from lanes.secrets.fingerprint import fingerprint


class Lifecycle:
    def __init__(self, ctx: JobContext, parts: Parts) -> None:
        self._ctx = ctx
        self._parts = parts
        self._opened: list[Place | Workspace] = []

    def run(self) -> JobResult:
        ctx, began, scratch = self._ctx, time.monotonic(), Scratch(self._ctx)
        with self._deciding():
            scratch.make()
            ctx.result = self._parts.cached(ctx, self._work)
        try:
            self._parts.publish(ctx)
        except Exception as error:
            ctx.result.problems.append(self._explain(error))
        for part in self._opened:
            with self._tearing_down():
                part.close()
        with self._tearing_down():
            scratch.remove()
        self._check_log()
        ctx.log.close()
        ctx.result.reason = ctx.clean(ctx.result.reason)
        ctx.result.seconds = round(time.monotonic() - began, 3)
        return ctx.result

    def _work(self) -> JobResult:
        ctx, session, attempts = self._ctx, None, None
        with self._deciding():
            with ctx.interruptible(None if ctx.run.plan.request.hold else ctx.job.definition.timeout):
                place = self._parts.place(ctx)
                self._opened.append(place)
                place.begin()
                workspace = self._parts.workspace(ctx)
                self._opened.append(workspace)
                if ctx.needed:
                    artifacts.receive(ctx)
                workspace.open()
                self._put_on_record(workspace)
                session = Session(ctx, workspace, place)
                place.open(workspace)
                attempts = Attempts(session, self._parts.driver(ctx))
            attempts.run()
        if session and attempts:
            self._hold(session)
            with self._tearing_down():
                session.end_processes(everything=True)
            if ctx.job.definition.teardown:
                with self._tearing_down():
                    attempts.tear_down()
                with self._tearing_down():
                    session.end_processes(everything=True)
            session.close()
            with self._tearing_down():
                self._parts.before_collect(ctx)
            with self._tearing_down():
                attempts.artifacts.keep(ctx.folder)
        if session:
            with self._tearing_down():
                session.place.collect()
        with self._tearing_down():
            mask_job_folder(ctx)
        with self._tearing_down():
            ctx.result.artifacts = artifacts.listed(ctx.folder, ctx.clean)
        self._check_log()
        return ctx.result

    def _put_on_record(self, workspace: Workspace) -> None:
        ctx, job = self._ctx, self._ctx.job.definition
        given = [str(secret.name) for secret in job.secrets if secret.name in ctx.run.secrets]
        marks = {name: fingerprint(ctx.run.id, ctx.run.secrets[name]) for name in given}
        root = ctx.clean(str(workspace.root))
        kept, junit = ((), ()) if job.container else (job.artifacts.paths, job.junit)  # those on the host
        working = Working(
            job=ctx.job.id,
            workspace=root,
            artifacts=kept,
            keep_processes=job.keep_processes,
            secrets=marks,
            has_teardown=bool(job.teardown),
            since=time.time(),
            junit=junit,
            label=ctx.job.label,
            project=ctx.clean(str(workspace.root.relative_to(workspace.top))),
        )
        ctx.run.journal.write(working)

    def _hold(self, session: Session) -> None:
        ctx = self._ctx
        if ctx.run.plan.request.hold and (ctx.job.definition.container or ctx.job.definition.services):
            ctx.progress(f"{ctx.result.outcome}; held until Ctrl-C", lasting=True)
            session.hold()

    def _check_log(self) -> None:
        fault, self._ctx.log.fault = self._ctx.log.fault, None
        if fault:
            with self._tearing_down():
                raise fault

    @contextmanager
    def _deciding(self) -> Iterator[None]:
        """Whatever goes wrong here is the job's outcome."""
        try:
            yield
        except Stopped:
            self._end("cancelled", STOPPED)
        except TimedOut:
            limit = words.duration(self._ctx.job.definition.timeout)
            self._end("inconclusive", f"timed out after {limit}, while it was being prepared")
        except Exception as error:
            self._end("error", self._explain(error))

    @contextmanager
    def _tearing_down(self) -> Iterator[None]:
        """What goes wrong here spoils a pass, and is a note on any other outcome."""
        try:
            yield
        except (Stopped, TimedOut):
            self._spoil("a step of its teardown was cut short")
        except Exception as error:
            self._spoil(self._explain(error))

    def _spoil(self, reason: str) -> None:
        if self._ctx.result.outcome in GREEN:
            self._end("error", reason)
        else:
            self._ctx.note(reason)

    def _end(self, outcome: Outcome, reason: str) -> None:
        result = self._ctx.result
        result.outcome, result.reason, result.explained_by_tests, result.skipped_for = outcome, reason, False, ""

    def _explain(self, error: Exception) -> str:
        ctx = self._ctx
        if isinstance(error, LanesError):
            return ctx.clean(str(error))
        if isinstance(error, OSError) and error.strerror:
            reason = ctx.clean(f"{error.strerror}: {error.filename}" if error.filename else error.strerror)
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # `allow_failure` does not excuse it
                ctx.result.problems.append(f"evidence of {ctx.job.id} is lost. {reason}")
            return reason
        import traceback

        ctx.log.say("".join(traceback.format_exception(error)))
        return ctx.clean(f"a fault in Lanes: {type(error).__name__}: {error}. The traceback is in the job's log")
