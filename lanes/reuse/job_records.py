"""Hands a job's test records to its pytest processes, and stores the records that those write."""

import json
import os
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from lanes.cache.digests import FileState
from lanes.engine.job_context import JobContext
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.injected.file_accesses import INTERRUPTED_CALL
from lanes.injected.partition import SelectionRules
from lanes.injected.python_calls import current_umask
from lanes.injected.reuse_dependencies import WHOLE_REPOSITORY
from lanes.injected.reuse_places import Places
from lanes.injected.reuse_record import Record, may_depend_on_whole_repository
from lanes.injected.reuse_settings import SETTINGS_SUFFIX, ReuseSettings
from lanes.reuse.idle_sessions import IdleSessions, pytest_program
from lanes.reuse.plugin_settings import job_settings
from lanes.reuse.reasons_file import write_reasons
from lanes.reuse.record_store import RecordStore, without_files
from lanes.system.inherited_variables import NO_OBSERVER, is_on


class _Report(msgspec.Struct):
    """What one call of pytest says about its use of the record."""

    reasons: dict[str, str | None]  # Each test file maps to why it runs, or to None if its results are reused.
    unobserved_because: str
    interference: str
    changed_input: str
    note: str


class JobRecords:
    """Implements `RecordKeeper`, whose docstrings describe the methods, for one job. `folder` holds its records."""

    def __init__(self, ctx: JobContext, folder: Path) -> None:
        request = ctx.run.plan.request
        must_run = request.no_cache or request.hold or ctx.job.only_lists_tests or ctx.job.trial
        self.is_reusing = request.changed and not must_run
        self._ctx = ctx
        self._store = RecordStore(folder, ctx.output.masker.clean(shlex.join(ctx.job.extra_args)), request.shard)
        self._starts_anew = request.force or request.fresh
        self._interference = ""
        self._repository: dict[str, FileState] | None = None
        self._is_repository_unchanged: bool | None = None
        self._workers: Collection[int] = ()
        self._settings: ReuseSettings | None = None
        self._idle: IdleSessions | None = None  # This is set if the job's command is pytest alone.

    def repeat_idle_session(self, supervisor: Supervisor, rules: SelectionRules) -> bytes | None:
        ctx = self._ctx
        program = pytest_program(ctx.job.definition, supervisor.env, ctx.paths.project)
        if program is None or self._starts_anew or ctx.run.plan.request.explain_changed or rules.workers > 1:
            return None
        selection = rules._replace(worker_seconds={}, processes=1)
        place = (ctx.paths.project, ctx.job.definition.cwd, bool(ctx.terminal), current_umask())
        settings = self._job_settings(supervisor)
        from_workspace = Places(settings.places).portable_text(ascii(supervisor.workspace.env))
        request = (settings.context, from_workspace, selection, place, ctx.job.definition.min_tests)
        self._idle = IdleSessions(self._store, program, request)
        session = self._idle.load()
        if session is None:
            return None
        write_reasons(ctx.paths.folder, [dict.fromkeys(session.reused)], ctx.output.masker)
        ctx.output.log.say("nothing that pytest uses has changed, so it does not start, and all results are reused")
        return session.stream

    def _job_settings(self, supervisor: Supervisor) -> ReuseSettings:
        self._settings = self._settings or job_settings(self._ctx, supervisor)
        return self._settings

    def hand_over(self, supervisor: Supervisor, folder: Path, configs: Mapping[int, Path], collects_all: bool) -> None:
        ctx = self._ctx
        if self._starts_anew and not (self._interference or ctx.run.plan.request.explain_changed):
            with suppress(OSError):
                self._store.clear()
        self._workers = list(configs)
        records = {worker: {} if self._starts_anew else self._store.load(worker) for worker in configs}
        settings = self._job_settings(supervisor)._replace(
            describes_idle_session=self._idle is not None,
            repository=self._digest_of_repository([data for calls in records.values() for data in calls.values()]),
            unobserved_because=self._interference or self._obstacle_to_observing(),
            collects_all=collects_all,
        )
        for worker, config in configs.items():
            own_folder = folder / f"reuse-{worker}"
            own_folder.mkdir()
            for call, data in records[worker].items():
                (own_folder / f"old-{call}").write_bytes(data)
            settings._replace(folder=supervisor.executor.path(own_folder)).write(Path(f"{config}{SETTINGS_SUFFIX}"))

    def _obstacle_to_observing(self) -> str:
        if is_on(os.environ.get(NO_OBSERVER)):
            return f"${NO_OBSERVER} is set"
        if self._ctx.job.definition.keeps_own_processes:
            return "a process in 'keep_processes' would need the observer after the job has ended"
        return "" if self._starts_anew else self._store.unobserved_because

    def _digest_of_repository(self, records: list[bytes]) -> str:
        """Return a digest of all the repository's files, or an empty text if the stored records need none."""
        if records and not self._interference and not any(map(may_depend_on_whole_repository, records)):
            return ""
        from lanes.reuse.repository_state import digest_of_repository

        self._repository = self._read_repository()
        self._is_repository_unchanged = None
        return digest_of_repository(self._repository)

    def _read_repository(self) -> dict[str, FileState] | None:
        from lanes.cache.output_files import result_folders
        from lanes.reuse.repository_state import read_repository

        ctx = self._ctx
        plan = ctx.run.plan
        excluded = result_folders(ctx.paths, ctx.run.id, plan.settings.publish)
        job = ctx.job.definition
        is_in_checkout = job.workspace_kind == "checkout" and not job.container
        copied_at = None if is_in_checkout else ctx.output.result.started
        with ctx.cancellation.interruptible(None):
            return read_repository(ctx.paths, job.inputs, (*job.artifacts.paths, *job.junit), excluded, copied_at)

    def was_disturbed(self, supervisor: Supervisor, folder: Path, has_failed: bool) -> bool:
        reports = []
        for worker in self._workers:
            supervisor.executor.fetch(folder / f"reuse-{worker}")
            with suppress(FileNotFoundError, ValueError):  # pytest was killed, or the disk is full.
                lines = (folder / f"reuse-{worker}" / "reports").read_bytes().splitlines()
                reports += [msgspec.convert(json.loads(line), _Report) for line in lines]
        output = self._ctx.output
        if self._interference:
            self._conclude_unobserved_run(has_failed)
        elif interference := _find_interference(reports, has_failed):
            changed_input = next((report.changed_input for report in reports if report.changed_input), None)
            if not (has_failed and changed_input):
                self._interference = output.masker.clean(interference)
                output.log.say(f"{interference}, which may have changed a result, so pytest now runs unobserved")
                return True
            # A test that has failed and written its missing snapshot would pass a second time.
            output.note(
                f"{interference}, and pytest did not run again unobserved, because it had changed {changed_input}"
            )
            with suppress(OSError):
                self._store.remember_unobserved(output.masker.clean(interference))
        self._add_notes(reports)
        write_reasons(self._ctx.paths.folder, [report.reasons for report in reports], output.masker)
        return False

    def store(self, supervisor: Supervisor, folder: Path, has_other_failure: bool) -> None:
        paths = {worker: list((folder / f"reuse-{worker}").glob("new-*")) for worker in self._workers}
        if has_other_failure:
            if any(paths.values()):
                self._note_no_record("the command has a failure that no test explains")
            return
        try:
            supervisor.workspace.verify()
            for worker, own_paths in paths.items():
                for path in own_paths:
                    data = self._without_secrets(self._without_outdated_repository(path.read_bytes()))
                    self._store.save(worker, int(path.name.removeprefix("new-")), data)
            if self._idle:
                self._idle.save(folder / "reuse-1" / "idle", folder / "stream-1", self._ctx.output.masker)
        except (JobError, OSError) as error:
            self._note_no_record(str(error))

    def _note_no_record(self, reason: str) -> None:
        self._ctx.output.note(f"--changed stored no record: {reason}", this_run_only=True)

    def _conclude_unobserved_run(self, has_failed: bool) -> None:
        """Remember the interference, unless the tests fail either way and so have a fault of their own."""
        self._ctx.output.note(f"pytest ran twice, the second time unobserved: {self._interference}", this_run_only=True)
        if not (has_failed and self._interference.startswith(INTERRUPTED_CALL)):
            with suppress(OSError):
                self._store.remember_unobserved(self._interference)

    def _add_notes(self, reports: list[_Report]) -> None:
        for report in reports:
            if report.note:
                self._ctx.output.note(report.note, this_run_only=True)
            elif report.unobserved_because:
                self._ctx.output.note(
                    f"--changed watches only Python's own calls, because {report.unobserved_because}. A test file that "
                    "starts a process or loads a third-party extension depends on the whole repository",
                    this_run_only=True,
                )

    def _without_outdated_repository(self, data: bytes) -> bytes:
        """Remove the test files that depend on the whole repository, if a file of it has changed during the run."""
        if self._repository is None or not may_depend_on_whole_repository(data):
            return data
        if self._is_repository_unchanged is None:
            is_stopped = self._ctx.cancellation.stopped_at is not None
            self._is_repository_unchanged = not is_stopped and self._read_repository() == self._repository
        if self._is_repository_unchanged:
            return data

        def depends_on_it(record: Record, file: str) -> bool:
            facts = (*record.files[file].start_up.facts, *record.files[file].own.facts)
            return any(fact.kind == WHOLE_REPOSITORY for fact in facts)

        return without_files(data, "it depends on the whole repository, which changed while it ran", depends_on_it)

    def _without_secrets(self, data: bytes) -> bytes:
        """Remove the test files whose results or paths hold a secret. Raise `JobError` if that is not enough."""
        holds_secret = self._ctx.output.masker.holds
        if not holds_secret(data):
            return data

        def entry_holds_secret(record: Record, file: str) -> bool:
            return holds_secret(json.dumps(record.files[file][1:]).encode())

        data = without_files(data, "its results hold a secret, so they are not stored", entry_holds_secret)
        if holds_secret(data):
            raise JobError("it would hold a secret")
        return data

    def forget_failed(self, files: Collection[str]) -> None:
        try:
            self._store.forget_failed(files)
        except OSError as error:
            self._ctx.output.note(f"the record for --changed could not be updated: {error}", this_run_only=True)


def _find_interference(reports: list[_Report], has_failed: bool) -> str | None:
    """Return a clause that says how observing may have changed a result, or None.

    An interrupted call is mostly harmless. A lack of privileges counts even after a pass, as a test may skip for it.
    """
    for report in reports:
        if report.interference and (has_failed or not report.interference.startswith(INTERRUPTED_CALL)):
            return report.interference
    return None
