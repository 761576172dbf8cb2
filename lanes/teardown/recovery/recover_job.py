"""The teardown of a job whose slot process could not finish it, done from the run's journal."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from lanes.engine.journal import JobFacts, OutputKind, Released, Resource
from lanes.engine.mask_files import Withheld
from lanes.engine.snapshots import Stamp
from lanes.errors import JobError
from lanes.events import JobFinished
from lanes.executors.docker.permissions import restore_ownership
from lanes.publish.upload import publish_job
from lanes.results import JobResult
from lanes.runners.junit_files import is_report
from lanes.secrets.scan_folder import UNSAFE
from lanes.system.filesystem import remove_drafts, remove_tree
from lanes.teardown.recovery import recover_tests
from lanes.teardown.recovery.job_files import ContainerFiles, HostFiles
from lanes.teardown.recovery.orphans import Orphans
from lanes.teardown.recovery.recovery_context import RecoveryContext
from lanes.teardown.steps import Teardown

# These subfolders of a job's folder are checked for secrets separately. A recovery that lacks the secrets' values then
# withholds only their files, and not the files that the job's own teardown has already checked.
_RECOVERED_FOLDER = "recovered"  # It holds what could be saved only after the job had finished.
_LEAKED_CONTAINERS_FOLDER = "strays"  # It holds the dumps of the containers that tests started.


class RecoveryTeardown(Teardown):
    """Runs the teardown steps with only the journal's records of the job.

    A step that fails becomes a note on the job, and a problem of the recovery. For a job that had already finished,
    only the resources that are still in the journal are saved and removed.
    """

    def __init__(self, run: RecoveryContext, result: JobResult) -> None:
        self.finished = result.id in run.journal_state.finished  # The job's own teardown has already run.
        self.removes_leaked_containers = False  # Any job may have started them, so the run picks one job for this.
        self._run = run
        self._job_id, self._trial = run.journal_state.trials.get(result.id, (result.id, 0))
        self._job_folder = run.folder / result.dir
        folder = self._job_folder / _RECOVERED_FOLDER if self.finished else self._job_folder
        super().__init__(result, run.id, run.folder, folder, run.masker)
        self._record = run.journal_state.job_facts.get(result.id) or _record_without_workspace(result.id)
        self._cleanup = ExitStack()
        self._unsaved: set[Resource] = set()  # The containers whose evidence could not be saved.
        self._is_checked_for_secrets = True

    def run_step(self, step: Callable[[], object]) -> None:
        with self._run.reporting_failure(self.result.notes):
            step()

    def end_processes(self) -> None:
        orphans = Orphans(self._run.id, self._job_id, self._job_facts.keep_processes, self._trial)
        if not self.finished and orphans.running():
            with self._run.reporting_failure(self.result.notes):
                (self._folder / "dumps").mkdir(parents=True, exist_ok=True)
                orphans.dump(self._folder / "dumps", self._masker)
            orphans.end()

    def run_teardown_commands(self) -> None:
        """Add a note that the job's `teardown` commands may not have run.

        Recovery cannot run them. They need the job's environment, which holds secrets and is never stored.
        """
        if self._job_facts.has_teardown and not self.finished:
            self._note("its teardown may not have run: the process that had its environment was killed")

    def reclaim_files(self) -> None:
        for folder in (self._job_folder, *self._unshared_folders()):
            with self._run.reporting_failure(self.result.notes):
                restore_ownership(folder, self._run.root, of_any_user=True)

    def keep_artifacts(self) -> None:
        if not self._job_facts.format and self._files:  # The journal is from Lanes 0.1.
            self._record = self._files.complete_old_record(self._job_facts)
        with self._saving_from(self._container):
            super().keep_artifacts()

    def collect_from_containers(self) -> None:
        for resource in self._docker_resources():
            from lanes.executors.docker.crash_cleanup import save_evidence

            with self._saving_from(resource):
                save_evidence(resource.kind, resource.name, self._run.id, self._folder)

    def keep_tests(self) -> None:
        """Write the job's `junit.xml` from the results that its last attempt had produced before the kill."""
        if self.finished:
            return
        remove_drafts(self._folder)
        attempt = recover_tests.last_attempt(self._folder)
        self.result.attempts = attempt
        with self._saving_from(self._container):
            if not recover_tests.are_saved(self._run.journal_state, self._job_facts, self._folder, attempt):
                self._save_tests(attempt)

    def check_sdists(self) -> None:
        try:
            if not self.finished:
                super().check_sdists()
        except JobError as finding:  # This is a finding about the job, and not a failure of the recovery.
            self._note(str(finding))

    def list_evidence(self) -> None:
        """Record the killed job's artifacts, test counts and test failures in its result."""
        if self.finished or not self._is_checked_for_secrets:
            return
        self.run_step(super().list_evidence)
        recover_tests.count_tests(self.result, self._folder / "junit.xml")
        if (self._folder / UNSAFE).exists():
            # result.json is published, and the tests' text may hold a secret.
            self.result.failures = []
            self.result.flaky_tests = []

    def publish(self) -> None:
        if self._folder.is_dir():
            self._publish_job()

    def remove_containers(self) -> None:
        """Remove the job's containers and networks, except for a container whose evidence could not be saved."""
        with self._run.reporting_failure(self.result.notes):
            self._cleanup.close()
        for resource in self._docker_resources():
            from lanes.executors.docker.crash_cleanup import remove

            if resource not in self._unsaved:
                with self._run.reporting_failure(self.result.notes):
                    remove(resource.kind, resource.name, self._run.id)
                    self._release(resource)
        if self.removes_leaked_containers:
            self._remove_leaked_containers()

    def remove_folders(self) -> None:
        for resource in self._folders():
            with self._run.reporting_failure(self.result.notes):
                if not self._run.is_reused(resource):
                    remove_tree(Path(resource.name))
                self._release(resource)

    def record_result(self) -> None:
        """Write the job's result to the journal, unless another recovery must still check its files for secrets."""
        if self._is_checked_for_secrets:
            self._run.journal.try_write(JobFinished(self.result))

    @property
    def _job_facts(self) -> JobFacts:
        return self._record

    @property
    def _workspace(self) -> Path:
        return Path(self._job_facts.workspace)

    @property
    def _is_log_masked(self) -> bool:
        return False

    @cached_property
    def _scratch(self) -> Path | None:
        """The job's scratch folder, if it still exists. It is the first folder that a job writes to the journal."""
        folders = self._folders()
        if folders and Path(folders[-1].name).is_dir():
            return Path(folders[-1].name)
        return None

    @cached_property
    def _container(self) -> Resource | None:
        """The container that the job ran in, if the journal still lists it."""
        for resource in self._docker_resources():
            from lanes.executors.docker.resources import CONTAINER

            if resource.kind == CONTAINER:
                return resource
        return None

    @cached_property
    def _files(self) -> HostFiles | ContainerFiles | None:
        """The job's files, in its container or on the host, or None if they are gone.

        This is the only place where recovery asks where the job ran.
        """
        if self._container:
            from lanes.executors.docker.crash_cleanup import job_files

            with self._saving_from(self._container):
                restarting = job_files(self._container.name, self._run.id, self._job_facts.project)
                if container := self._cleanup.enter_context(restarting):
                    return ContainerFiles(container, self._new_temporary_folder())
            return None
        if self.finished or self._job_facts.works_on_copy or not self._job_facts.workspace:
            return None
        return HostFiles(self._job_facts)

    @contextmanager
    def _saving_from(self, container: Resource | None) -> Iterator[None]:
        """Report any exception in the block, and in that case mark `container` so that it is not removed.

        The container may hold the only copy of the evidence that the block failed to save.
        """
        with self._run.reporting_failure(self.result.notes):
            try:
                yield
            except Exception:
                if container:
                    self._unsaved.add(container)
                raise

    def _job_files(self, wanted: str) -> HostFiles | ContainerFiles | None:
        if self._files and self._run.has_newer_run and self._files.is_shared(self._unshared_folders()):
            self._note(f"its {wanted} were not collected, because a later run may have written over them")
            return None
        return self._files

    def _written_artifacts(self, stamps: Mapping[str, Stamp]) -> list[str]:
        return self._written("artifacts", self._job_facts.artifacts, stamps)

    def _written(self, kind: OutputKind, globs: tuple[str, ...], stamps: Mapping[str, Stamp]) -> list[str]:
        """Return the names among `stamps`, the current matches of `globs`, that the last attempt wrote."""
        assert self._files
        if snapshot := self._run.journal_state.snapshots.get((self.result.id, kind, globs)):
            return self._files.written_since(snapshot, stamps)
        if self._job_facts.format:
            return []  # The job was killed before its commands started.
        return sorted(stamps.keys() & self._files.changed_since_job_began(globs))  # Lanes 0.1 took no snapshots.

    def _save_tests(self, attempt: int) -> None:
        scratch = self._scratch or self._new_temporary_folder()
        if self._files:
            self._files.fetch_scratch(recover_tests.IN_SCRATCH, scratch)
        declared: dict[str, Path] = {}
        if self._job_facts.junit and (files := self._job_files("JUnit files")):
            for glob in self._job_facts.junit:
                written = self._written("junit", (glob,), files.stamps([glob]))
                declared |= files.fetch_files([name for name in written if is_report(name, glob)])
        mask = self._masker.clean
        for problem in recover_tests.save_tests(self._job_facts, attempt, scratch, declared, self._folder, mask):
            self._note(problem)

    def _mask(self, folder: Path, secrets: Mapping[str, str], credentials: Mapping[str, str]) -> None:
        """Mask the secrets in `folder`. If that fails, the job is not published, and the journal stays for a repeat."""
        if not folder.is_dir():
            return
        try:
            super()._mask(folder, secrets, credentials)
        except Withheld as withheld:
            self._note(str(withheld))
        except Exception:
            self._is_checked_for_secrets = False
            self._run.all_checked = False
            raise

    def _publish_job(self) -> None:
        run = self._run
        if self._trial:
            return  # A repeated job is published as a whole.
        if self._is_checked_for_secrets and (target := run.journal_state.opened.publish):
            with run.reporting_failure(self.result.problems):
                publish_job(target, run.root, run.folder, run.id, self.result.dir, scratch=self._scratch)

    def _remove_leaked_containers(self) -> None:
        """Remove the containers that any job's tests started, after saving their state and logs with secrets masked."""
        from lanes.executors.docker.crash_cleanup import remove_run

        folder = self._job_folder / _LEAKED_CONTAINERS_FOLDER
        with self._run.reporting_failure(self.result.notes):
            remove_run(self._run.id, folder, self._masker)
        if folder.is_dir():
            secrets: dict[str, str] = {}
            credentials: dict[str, str] = {}
            for job_facts in self._run.journal_state.job_facts.values():
                secrets |= job_facts.secrets
                credentials |= job_facts.credentials
            self._mask(folder, secrets, credentials)
            self._publish_job()

    def _new_temporary_folder(self) -> Path:
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(dir=self._scratch)))

    def _resources(self) -> list[Resource]:
        """Return the job's resources, newest first, because a network can be removed only after its containers."""
        return [resource for resource in reversed(self._run.journal_state.resources) if resource.job == self.result.id]

    def _docker_resources(self) -> list[Resource]:
        return [resource for resource in self._resources() if resource.kind != "folder"]

    def _folders(self) -> list[Resource]:
        return [resource for resource in self._resources() if resource.kind == "folder"]

    def _unshared_folders(self) -> list[Path]:
        """Return the job's temporary folders, without those that another run is now using."""
        return [Path(resource.name) for resource in self._folders() if not self._run.is_reused(resource)]

    def _release(self, resource: Resource) -> None:
        del self._run.journal_state.resources[resource]
        self._run.journal.try_write(Released(resource))

    def _note(self, text: str) -> None:
        if (note := self._masker.clean(text)) not in self.result.notes:
            self.result.notes.append(note)
            self._run.remarks.append(f"{self.result.id}: {note}")


def _record_without_workspace(job_id: str) -> JobFacts:
    """Return empty `JobFacts` for a job that was killed before its workspace was ready and its facts were recorded."""
    return JobFacts(job_id, workspace="", artifacts=(), keep_processes=(), secrets={}, has_teardown=False)
