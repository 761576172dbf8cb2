"""Tears a job down in the slot that ran it, whatever its outcome. If the slot was killed, `recovery/` does it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.config.model.publish_settings import Publish
from lanes.engine.cancellation import MAX_UPLOAD_SECONDS_AFTER_STOP, Cancellation, Stopped, TimedOut
from lanes.engine.executor_protocol import JobFiles
from lanes.engine.job_lifecycle import OpenJob
from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.engine.job_resources import JobResources
from lanes.engine.journal import JobFacts
from lanes.engine.snapshots import Stamp
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.teardown.steps import CHECK_STEPS, CLOSING_STEPS, EVIDENCE_STEPS, ArtifactMatches, Teardown, run_steps

if TYPE_CHECKING:
    from lanes.combined_coverage.job_coverage import JobCoverage

# A job that ends sooner than this cannot have started a container, so Lanes does not look for any that it left.
MIN_SECONDS_TO_USE_DOCKER = 0.1


class NormalTeardown(Teardown):
    """Runs the teardown steps through the job's live supervisor, executor and workspace.

    A step that fails goes to `record_problem`, which keeps the job from being green.
    """

    def __init__(
        self,
        job: OpenJob,
        paths: JobPaths,
        output: JobOutput,
        resources: JobResources,
        cancellation: Cancellation,
        *,
        run_id: str,
        publish_target: Publish | None,
        check_artifacts: Callable[[JobFiles, ArtifactMatches], None],
        create_coverage: Callable[[Supervisor], JobCoverage | None],
        record_problem: Callable[[str], None],
        describe_exception: Callable[[Exception], str],
    ) -> None:
        super().__init__(output.result, run_id, paths.run_folder, paths.folder, output.masker)
        self._job = job
        self._paths = paths
        self._output = output
        self._resources = resources
        self._cancellation = cancellation
        self._publish_target = publish_target
        self._check_artifacts = check_artifacts
        self._create_coverage = create_coverage
        self._coverage: JobCoverage | None = None
        self._record_problem = record_problem
        self._describe_exception = describe_exception

    def watch(self, supervisor: Supervisor) -> None:
        """Install the coverage hook if the job needs it."""
        self._coverage = self._create_coverage(supervisor)
        if self._coverage:
            self._coverage.install_hook()

    def save_evidence(self) -> None:
        """End the job's processes, run its `teardown` commands, and save its evidence. A cache hit skips this."""
        run_steps(EVIDENCE_STEPS, [self])

    def release(self) -> None:
        """Remove all that was created for the job except its folder, without publishing that."""
        run_steps([step for step in CLOSING_STEPS if step != "publish"], [self])

    def close(self) -> None:
        """Publish the job's folder, and remove everything else that was created for the job."""
        self.result = self._output.result  # A cache hit replaces the result object.
        if self.result.outcome == "cached" and self._masker:
            run_steps(CHECK_STEPS, [self])  # The run that stored the result may not have known this run's secrets.
        run_steps(CLOSING_STEPS, [self])

    def run_step(self, step: Callable[[], object]) -> None:
        try:
            step()
        except (Stopped, TimedOut):
            self._record_problem("a step of its teardown was cut short")
        except Exception as error:
            self._record_problem(self._describe_exception(error))

    def end_processes(self) -> None:
        if self._job.supervisor and self._job.attempts:
            self._job.supervisor.end_processes(everything=True)

    def run_teardown_commands(self) -> None:
        supervisor = self._job.supervisor
        attempts = self._job.attempts
        if not (supervisor and attempts):
            return
        if self._job_facts.has_teardown:
            self.run_step(attempts.tear_down)
            self.run_step(self.end_processes)
        supervisor.close()

    def reclaim_files(self) -> None:
        """Remove the containers that the job's commands left behind, and make the current user own their files.

        This covers only the job's folder and its temporary folders. It is skipped for a job that runs in a container,
        which cannot have mounted those folders.
        """
        executor = self._job.executor
        if not (executor and self._job.supervisor and self._job.attempts) or executor.works_on_copy:
            return
        if time.time() - (self.result.started or 0) < MIN_SECONDS_TO_USE_DOCKER:
            return
        from lanes.executors.docker.client.socket_client import has_containers
        from lanes.executors.docker.permissions import reclaim_job_folders

        if not executor.removes_leaked_containers and has_containers(self._run_id):
            from lanes.executors.docker.client.daemon import Daemon
            from lanes.executors.docker.leaked_containers import LeakedContainers

            with Daemon() as daemon:
                LeakedContainers(
                    self._run_id, self._job.supervisor.job.id, self._paths, self._output, self._resources
                ).remove(daemon)
        reclaim_job_folders(self.result.id, self._paths, self._output)

    def keep_artifacts(self) -> None:
        super().keep_artifacts()
        if self._artifact_matches and self._job.executor:
            self._check_artifacts(self._job.executor, self._artifact_matches)

    def collect_from_containers(self) -> None:
        if self._job.supervisor:
            self._job.supervisor.executor.save_container_evidence()

    def keep_tests(self) -> None:
        """Count the tests in `junit.xml` if an error has ended the attempt after its runner had written that file."""
        junit = self._paths.folder / "junit.xml"
        if self.result.outcome == "error" and self._job.attempts and not self.result.tests.total and junit.exists():
            from lanes.teardown.recovery.recover_tests import count_tests

            with suppress(JobError):  # The job itself may have written a file that is no JUnit.
                count_tests(self.result, junit)

    def keep_coverage(self) -> None:
        if self._coverage and self._job.attempts:
            self._coverage.finish()

    def publish(self) -> None:
        """Upload the job's folder. A failed upload makes the run red, whatever the job's outcome.

        If the run is stopped during the upload, the upload starts again with a time limit.
        """
        if self._publish_target is None:
            return
        from lanes.publish.upload import publish_job

        paths = self._paths
        upload = partial(
            publish_job,
            self._publish_target,
            paths.project,
            paths.run_folder,
            self._run_id,
            self.result.dir,
            scratch=paths.scratch,
        )
        try:
            try:
                with self._cancellation.interruptible(None):
                    upload()
            except Stopped:
                upload(MAX_UPLOAD_SECONDS_AFTER_STOP)
        except Exception as error:
            self.result.problems.append(self._describe_exception(error))

    def remove_containers(self) -> None:
        if self._job.executor:
            self._job.executor.close()

    def remove_folders(self) -> None:
        if self._job.workspace:
            self.run_step(self._job.workspace.close)
        self._job.scratch.remove()

    @property
    def _job_facts(self) -> JobFacts:
        return self._job.job_facts

    @property
    def _workspace(self) -> Path:
        assert self._job.workspace
        return self._job.workspace.root

    @property
    def _is_log_masked(self) -> bool:
        return self._output.log.is_fully_masked

    def _job_files(self, wanted: str) -> JobFiles | None:
        return self._job.executor if self._job.attempts else None

    def _written_artifacts(self, stamps: Mapping[str, Stamp]) -> list[str]:
        assert self._job.attempts
        return self._job.attempts.artifacts.written(stamps)

    def _note(self, text: str) -> None:
        self._output.note(text)
