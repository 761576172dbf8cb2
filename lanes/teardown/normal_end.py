"""The teardown of a job whose slot is alive."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from lanes.engine.cancellation import Stopped, TimedOut
from lanes.engine.job_context import JobContext
from lanes.engine.job_errors import describe_exception, record_problem
from lanes.engine.job_lifecycle import OpenJob
from lanes.engine.journal import Working
from lanes.engine.protocols import JobFiles
from lanes.engine.snapshots import Stamp
from lanes.teardown.steps import CHECK_STEPS, CLOSING_STEPS, EVIDENCE_STEPS, Teardown, take_steps

TOO_QUICK_FOR_DOCKER = 0.1  # no job starts a container in less
PUBLISH_AFTER_STOP = 30.0


class NormalTeardown(Teardown):
    """A step that fails spoils a pass, and is a note on any other outcome."""

    def __init__(self, ctx: JobContext, job: OpenJob) -> None:
        super().__init__(ctx.output.result, ctx.run.id, ctx.paths.run_folder, ctx.paths.folder, ctx.output.masker)
        self._ctx = ctx
        self._job = job

    def save_evidence(self) -> None:
        take_steps(EVIDENCE_STEPS, [self])

    def close(self) -> None:
        self.result = self._ctx.output.result  # a cache hit has replaced it
        if self.result.outcome == "cached" and self._masker:
            take_steps(CHECK_STEPS, [self])  # the run that stored the pass may have known other secrets
        take_steps(CLOSING_STEPS, [self])

    def take(self, step: Callable[[], object]) -> None:
        try:
            step()
        except (Stopped, TimedOut):
            record_problem(self._ctx, "a step of its teardown was cut short")
        except Exception as error:
            record_problem(self._ctx, describe_exception(self._ctx, error))

    def end_processes(self) -> None:
        if self._job.supervisor and self._job.attempts:
            self._job.supervisor.end_processes(everything=True)

    def run_teardown_commands(self) -> None:
        supervisor, attempts = self._job.supervisor, self._job.attempts
        if not (supervisor and attempts):
            return
        if self._ctx.job.definition.teardown:
            self.take(attempts.tear_down)
            self.take(self.end_processes)
        supervisor.close()

    def reclaim_files(self) -> None:
        """Any job's tests may have started containers. A job that has its own sees to them itself."""
        ctx, job = self._ctx, self._ctx.job.definition
        if (
            not self._job.attempts
            or job.container
            or time.time() - (ctx.output.result.started or 0) < TOO_QUICK_FOR_DOCKER
        ):
            return
        from lanes.executors.docker.client.socket_client import has_containers
        from lanes.executors.docker.permissions import reclaim

        if not job.services and has_containers(ctx.run.id):
            from lanes.executors.docker import leaked_containers
            from lanes.executors.docker.client import daemon

            with daemon.Daemon() as connection:
                leaked_containers.remove_leaked_containers(ctx, connection)
        reclaim(ctx)

    def keep_artifacts(self) -> None:
        super().keep_artifacts()
        if self._artifact_matches and self._job.executor:
            from lanes.teardown import partial_builds

            partial_builds.record_outputs(self._ctx, self._artifact_matches)
            partial_builds.refuse_partial_build(self._ctx, self._job.executor, self._artifact_matches)

    def collect_from_containers(self) -> None:
        if self._job.supervisor:
            self._job.supervisor.executor.collect()

    def keep_tests(self) -> None:
        """The driver has done this at the end of each attempt."""

    def publish(self) -> None:
        """A failed upload is a problem of the run, whatever the job's outcome."""
        ctx, run = self._ctx, self._ctx.run
        if (target := run.plan.settings.publish) is None:
            return
        from lanes.publish.upload import publish_job

        send = partial(
            publish_job, target, run.plan.root, run.folder, run.id, ctx.output.result.dir, scratch=ctx.paths.scratch
        )
        try:
            try:
                with ctx.cancellation.interruptible(None):
                    send()
            except Stopped:
                send(PUBLISH_AFTER_STOP)
        except Exception as error:
            ctx.output.result.problems.append(describe_exception(ctx, error))

    def remove_containers(self) -> None:
        if self._job.executor:
            self._job.executor.close()

    def remove_folders(self) -> None:
        if self._job.workspace:
            self.take(self._job.workspace.close)
        self._job.scratch.remove()

    @property
    def _working(self) -> Working:
        return self._job.working

    @property
    def _workspace(self) -> Path:
        assert self._job.workspace
        return self._job.workspace.root

    @property
    def _is_log_masked(self) -> bool:
        return self._ctx.output.log.is_all_ours

    def _job_files(self, wanted: str) -> JobFiles | None:
        return self._job.executor if self._job.attempts else None

    def _written_artifacts(self, stamps: Mapping[str, Stamp]) -> list[str]:
        assert self._job.attempts
        return self._job.attempts.artifacts.written(stamps)

    def _note(self, text: str) -> None:
        self._ctx.output.note(text)
