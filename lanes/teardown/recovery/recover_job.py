"""The teardown of a job that its slot could not finish, from the run's journal."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.journal import OutputKind, Released, Resource, Working
from lanes.engine.mask_files import Withheld
from lanes.engine.snapshots import Stamp, written_since
from lanes.errors import JobError
from lanes.events import JobFinished
from lanes.executors.docker.permissions import restore_ownership
from lanes.executors.host.stack_dumps import dump
from lanes.publish.upload import publish_job
from lanes.results import JobResult
from lanes.runners.junit_files import is_old_behind_a_new_link, is_report
from lanes.secrets.scan_folder import UNSAFE
from lanes.system.filesystem import remove_drafts, remove_tree
from lanes.teardown.recovery import recover_tests
from lanes.teardown.recovery.job_files import ContainerFiles, HostFiles
from lanes.teardown.recovery.orphans import Orphans
from lanes.teardown.recovery.recovery_context import RecoveryContext
from lanes.teardown.steps import Teardown

# Folders below a job's. Each is checked for secrets by itself, so a teardown that lacks them withholds no more.
LATE = "recovered"  # what could be saved only after the job had finished
STRAYS = "strays"  # dumps of the containers that tests started


class RecoveryTeardown(Teardown):
    """A step that fails is a note on the job, and a problem of the teardown.

    A job that has finished gets only what is left: its containers are saved and removed, and so are its folders.
    """

    def __init__(self, run: RecoveryContext, result: JobResult) -> None:
        self.finished = result.id in run.journal_state.finished
        self.removes_strays = False  # any job of the run may have started them, so one is chosen
        self._run = run
        self._job_folder = run.folder / result.dir
        folder = self._job_folder / LATE if self.finished else self._job_folder
        super().__init__(result, run.id, run.folder, folder, run.masker)
        self._record = run.journal_state.working.get(result.id) or Working(result.id, "", (), (), {}, False)
        self._undo = ExitStack()
        self._unsaved: set[Resource] = set()  # containers whose evidence could not be saved
        self._is_checked = True  # for secrets

    def take(self, step: Callable[[], object]) -> None:
        with self._run.step(self.result.notes):
            step()

    def end_processes(self) -> None:
        orphans = Orphans(self._run.id, self.result.id, self._working.keep_processes)
        if not self.finished and (running := orphans.running()):
            with self._run.step(self.result.notes):
                (self._folder / "dumps").mkdir(parents=True, exist_ok=True)
                dump(running, self._folder / "dumps", self._masker.clean, timed_out=False)
            orphans.end()

    def run_teardown_commands(self) -> None:
        if self._working.has_teardown and not self.finished:
            self._note("its teardown may not have run: the process that had its environment was killed")

    def reclaim_files(self) -> None:
        for folder in (self._job_folder, *self._own_folders()):
            with self._run.step(self.result.notes):
                restore_ownership(folder, self._run.root, anyones=True)

    def keep_artifacts(self) -> None:
        if not self._working.format and isinstance(files := self._files, ContainerFiles):
            # Lanes 0.1 kept a container's globs in its label alone.
            work = files.container.work
            self._record = replace(self._record, artifacts=work.artifacts, junit=work.junit)
        with self._saving_from(self._container):
            super().keep_artifacts()

    def collect_from_containers(self) -> None:
        for resource in self._docker_resources():
            from lanes.executors.docker.crash_cleanup import save_evidence

            with self._saving_from(resource):
                save_evidence(resource.kind, resource.name, self._run.id, self._folder)

    def keep_tests(self) -> None:
        if self.finished:
            return
        remove_drafts(self._folder)
        self.result.attempts = attempt = recover_tests.last_attempt(self._folder)
        with self._saving_from(self._container):
            if not recover_tests.are_saved(self._run.journal_state, self._working, self._folder, attempt):
                self._save_tests(attempt)

    def check_sdists(self) -> None:
        try:
            if not self.finished:
                super().check_sdists()
        except JobError as finding:  # about the job, and no failure of its teardown
            self._note(str(finding))

    def list_evidence(self) -> None:
        if self.finished or not self._is_checked:
            return
        self.take(super().list_evidence)
        recover_tests.count(self.result, self._folder / "junit.xml")
        if (self._folder / UNSAFE).exists():
            self.result.failures = []  # result.json is published, and their text has not been fully checked

    def publish(self) -> None:
        if self._folder.is_dir():
            self._publish_job()

    def remove_containers(self) -> None:
        with self._run.step(self.result.notes):
            self._undo.close()
        for resource in self._docker_resources():
            from lanes.executors.docker.crash_cleanup import remove

            if resource not in self._unsaved:
                with self._run.step(self.result.notes):
                    remove(resource.kind, resource.name, self._run.id)
                    self._release(resource)
        if self.removes_strays:
            self._remove_strays()

    def remove_folders(self) -> None:
        for resource in self._folders():
            with self._run.step(self.result.notes):
                if not self._run.is_reused(resource):
                    remove_tree(Path(resource.name))
                self._release(resource)

    def record_result(self) -> None:
        """Put the job on record as finished, unless a repeat has yet to check its files for secrets."""
        if self._is_checked:
            self._run.journal.note(JobFinished(self.result))

    @property
    def _working(self) -> Working:
        return self._record

    @property
    def _workspace(self) -> Path:
        return Path(self._working.workspace)

    @property
    def _is_log_masked(self) -> bool:
        return False

    @cached_property
    def _scratch(self) -> Path | None:
        """The first folder that a job puts on record, and the last that it removes."""
        folders = self._folders()
        return Path(folders[-1].name) if folders and Path(folders[-1].name).is_dir() else None

    @cached_property
    def _container(self) -> Resource | None:
        """The container that the job ran in, if that is still on record."""
        for resource in self._docker_resources():
            from lanes.executors.docker.resources import CONTAINER

            if resource.kind == CONTAINER:
                return resource
        return None

    @cached_property
    def _files(self) -> HostFiles | ContainerFiles | None:
        """The files in the job's container if it has one, and else those on the host. None if they are gone."""
        if self._container:
            from lanes.executors.docker.crash_cleanup import job_files

            with self._saving_from(self._container):
                found = self._undo.enter_context(job_files(self._container.name, self._run.id, self._working.project))
                if found:
                    return ContainerFiles(found, self._new_temporary_folder())
            return None
        if self.finished or self._working.in_container or not self._working.workspace:
            return None
        return HostFiles(self._working)

    @contextmanager
    def _saving_from(self, container: Resource | None) -> Iterator[None]:
        """Report a failure in the block, and then leave the container for a repeat: it holds the only copy."""
        with self._run.step(self.result.notes):
            try:
                yield
            except Exception:
                if container:
                    self._unsaved.add(container)
                raise

    def _job_files(self, wanted: str) -> HostFiles | ContainerFiles | None:
        in_own_folder = any(map(self._workspace.is_relative_to, self._own_folders()))
        if isinstance(self._files, HostFiles) and self._run.superseded and not in_own_folder:
            self._note(f"its {wanted} were not collected, because a later run may have written over them")
            return None
        return self._files

    def _written_artifacts(self, stamps: Mapping[str, Stamp]) -> list[str]:
        return self._written("artifacts", self._working.artifacts, stamps)

    def _written(self, kind: OutputKind, globs: tuple[str, ...], stamps: Mapping[str, Stamp]) -> list[str]:
        if snapshot := self._run.journal_state.snapshots.get((self.result.id, kind, globs)):
            written = written_since(snapshot, stamps)
            if kind == "junit" and not self._working.in_container:
                return [name for name in written if not is_old_behind_a_new_link(self._workspace, name, snapshot.taken)]
            return written
        if self._working.format or self._files is None:
            return []  # the job was killed before its commands started
        return sorted(stamps.keys() & self._files.written_by_the_clock(globs))

    def _save_tests(self, attempt: int) -> None:
        scratch = self._scratch or self._new_temporary_folder()
        if isinstance(self._files, ContainerFiles):
            self._files.container.fetch_scratch(recover_tests.IN_SCRATCH, scratch)
        declared: dict[str, Path] = {}
        if self._working.junit and (files := self._job_files("JUnit files")):
            for glob in self._working.junit:
                written = self._written("junit", (glob,), files.stamps([glob]))
                declared |= files.fetch_files([name for name in written if is_report(name, glob)])
        for flaw in recover_tests.save(self._working, attempt, scratch, declared, self._folder, self._masker.clean):
            self._note(flaw)

    def _mask(self, folder: Path, secrets: Mapping[str, str], credentials: Mapping[str, str]) -> None:
        if not folder.is_dir():
            return
        try:
            super()._mask(folder, secrets, credentials)
        except Withheld as withheld:
            self._note(str(withheld))
        except Exception:
            self._is_checked = self._run.all_checked = False
            raise

    def _publish_job(self) -> None:
        run = self._run
        if self._is_checked and (target := run.journal_state.opened.publish):
            with run.step(self.result.problems):
                publish_job(target, run.root, run.folder, run.id, self.result.dir, scratch=self._scratch)

    def _remove_strays(self) -> None:
        from lanes.executors.docker.crash_cleanup import remove_run

        folder = self._job_folder / STRAYS
        with self._run.step(self.result.notes):
            remove_run(self._run.id, folder, self._masker)
        if folder.is_dir():
            secrets: dict[str, str] = {}
            credentials: dict[str, str] = {}
            for working in self._run.journal_state.working.values():
                secrets |= working.secrets
                credentials |= working.credentials
            self._mask(folder, secrets, credentials)
            self._publish_job()

    def _new_temporary_folder(self) -> Path:
        return Path(self._undo.enter_context(tempfile.TemporaryDirectory(dir=self._scratch)))

    def _resources(self) -> list[Resource]:
        """Return the job's resources, newest first: a network can go only after its containers."""
        return [each for each in reversed(self._run.journal_state.resources) if each.job == self.result.id]

    def _docker_resources(self) -> list[Resource]:
        return [each for each in self._resources() if each.kind != "folder"]

    def _folders(self) -> list[Resource]:
        return [each for each in self._resources() if each.kind == "folder"]

    def _own_folders(self) -> list[Path]:
        return [Path(each.name) for each in self._folders() if not self._run.is_reused(each)]

    def _release(self, resource: Resource) -> None:
        del self._run.journal_state.resources[resource]
        self._run.journal.note(Released(resource))

    def _note(self, text: str) -> None:
        if (note := self._masker.clean(text)) not in self.result.notes:
            self.result.notes.append(note)
            self._run.remarks.append(f"{self.result.id}: {note}")
