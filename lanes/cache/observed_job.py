"""Runs a cached job under the observer, unless that could cost it its result, and records what it has used."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lanes.cache.dependencies import Dependencies
from lanes.cache.file_roles import FileRoles
from lanes.cache.job_memory import JobMemory, is_folder
from lanes.cache.job_scope import JobScope
from lanes.cache.path_resolver import is_within
from lanes.cache.used_files import UsedFiles
from lanes.engine.executor_protocol import CommandWatch
from lanes.engine.job_output import JobOutput
from lanes.injected.file_accesses import LOST_PRIVILEGES, Access, Observation
from lanes.outcome import FindingKind, with_outcome
from lanes.results import PASSING, JobResult
from lanes.system.inherited_variables import NO_OBSERVER, is_on
from lanes.system.value_digest import digest_of
from lanes.text import list_briefly

if TYPE_CHECKING:
    from lanes.cache.observed_inputs import ObservedInputs

# These programs gain privileges, which no process can do while it is observed.
_PRIVILEGED = ("sudo", "su", "doas", "pkexec", "podman", "buildah", "fusermount", "fusermount3")
_DAEMON_STARTERS = ("gradle", "gradlew", "adb", "sccache")  # By default, `keep_processes` leaves their daemons running.
_NO_SURVIVORS = "an observed process cannot outlive its job"
_CLOCK_REALTIME_COARSE = 5  # Linux takes a file's times from this clock.
_NOTICEABLE_DELAY = 0.1  # A job may have timed out because the observer took this share of its time limit.
_MIN_DELAY_SECONDS = 0.5  # Less than this is mostly the observer's own start, which the job does not wait for.


class _Interference(NamedTuple):
    """A way in which being observed may have changed what a job has done."""

    clause: str
    is_certain: bool = False  # It would happen in every observed run.
    spoils_pass: bool = False  # Not even a pass can be trusted.


class ObservedJob:
    """The observation of one job. `watch_commands` gives the job's executor an observer, or takes it away."""

    def __init__(
        self,
        output: JobOutput,
        memory: JobMemory,
        folder: Path,
        watch_commands: Callable[[CommandWatch | None], None],
        list_lanes_folders: Callable[[], Iterable[str]],
        has_plugins: bool,
    ) -> None:
        self._output = output
        self._memory = memory
        self._folder = folder
        self._watch_commands = watch_commands
        self._list_lanes_folders = list_lanes_folders
        self._has_plugins = has_plugins
        self._observation: Observation | None = None
        self._started = 0

    def roles(self, dependencies: Dependencies) -> FileRoles:
        """Return the object that classifies the job's paths."""
        return FileRoles(dependencies, self._memory, self._list_lanes_folders())

    def run(
        self,
        before: Dependencies,
        run_job: Callable[[], JobResult],
        obstacle_to_second_run: Callable[[set[str]], str | None],
    ) -> JobResult:
        """Run the job, observed if that seems harmless. If it turns out not to be, run the job again, unobserved."""
        scope = before.scope
        if scope.definition.trust_inputs or is_on(os.environ.get(NO_OBSERVER)):
            return run_job()
        if obstacle := self._find_obstacle(scope):
            self._note_whole_key(scope, f"it runs unobserved, because {obstacle}")
            return run_job()
        from lanes.executors.host.command_observer import CommandObserver
        from lanes.injected.syscall_observer import Unobservable

        try:
            observer = CommandObserver(self._folder, scope.top)
        except Unobservable as error:
            self._note_whole_key(scope, f"it runs unobserved, because {error}")
            return run_job()
        try:
            self._started = time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)
            self._watch_commands(observer)
            result = run_job()
            self._observation = observer.finish()
        finally:
            self._watch_commands(None)
            observer.close()
        is_delayed = observer.cpu_seconds > max(_NOTICEABLE_DELAY * scope.definition.timeout, _MIN_DELAY_SECONDS)
        interference = _find_interference(result, self._observation.interference, observer.ended_daemons, is_delayed)
        if interference is None:
            return result
        accesses = self._observation.accesses
        written = {os.path.realpath(path) for path, access in accesses.items() if access.written or access.appended}
        self._observation = None
        obstacle = obstacle_to_second_run(written)
        if not obstacle and result.outcome not in PASSING and (changed := self._changed_inputs(accesses, before)):
            obstacle = f"{list_briefly(changed)} changed"
        if obstacle:
            self._stop_observing(scope, interference)
            reason = f"{interference.clause}, and it cannot run again unobserved, because {obstacle}"
            if interference.spoils_pass and result.outcome in PASSING:
                return with_outcome(result, FindingKind.UNTRUSTWORTHY, self._output.masker.clean(reason))
            self._output.note(reason, this_run_only=True)
            return result
        return self._run_again(scope, run_job, interference)

    def remember_outputs(self, dependencies: Dependencies) -> None:
        """Remember which files a job that has failed has made."""
        if self._observation:
            self._sort_files(self._observation, dependencies)

    def record(self, after: Dependencies, check_unchanged: Callable[[bool], None]) -> tuple[UsedFiles | None, bool]:
        """Return what a job that has passed has used, if it was observed, and whether its key can be the narrow one.

        `check_unchanged` gets the second answer, and checks that key. Raise `Uncacheable` if an input has changed.
        """
        if self._observation is None:
            check_unchanged(False)
            return None, False
        from lanes.cache.index_connections import blind_spots_beside_index

        scope = after.scope
        inputs = self._sort_files(self._observation, after)
        reasons = [*self._unobserved_readers(scope), *blind_spots_beside_index(self._observation), *inputs.blind_spots]
        # Lanes itself reads all the files of a copy or a sandbox.
        is_narrow = not reasons and scope.definition.workspace_kind == "checkout"
        check_unchanged(is_narrow)
        used = inputs.record(is_narrow)
        if self._output.masker and self._output.masker.holds(used.names()):
            check_unchanged(False)
            self._note_whole_key(scope, "the name of a file that it used holds a secret")
            return None, False
        if reasons:
            self._note_whole_key(scope, reasons[0])
        return used, is_narrow

    def _sort_files(self, observation: Observation, dependencies: Dependencies) -> "ObservedInputs":
        """Tell the job's inputs from its outputs, and remember the outputs."""
        from lanes.cache.file_uses import FileUses
        from lanes.cache.observed_inputs import ObservedInputs

        uses = FileUses(observation.accesses, str(dependencies.scope.top), self._started)
        inputs = ObservedInputs(uses, dependencies, self.roles(dependencies), self._started)
        inputs.remember_outputs(self._output.masker)
        return inputs

    def _changed_inputs(self, accesses: Mapping[str, Access], dependencies: Dependencies) -> list[str]:
        """Return the checkout's files, ignored or not, that the job has read, looked for or listed, and then changed.

        A test that has failed and written its missing snapshot would pass a second time.
        """
        from lanes.cache.file_uses import FileUses

        roles = self.roles(dependencies)
        uses = FileUses(accesses, roles.top, self._started).by_path
        names = []
        for path, use in uses.items():
            if not (use.is_written and use.has_changed) or is_folder(use.state):
                continue
            if not is_within(path, roles.top) or roles.belongs_to_lanes(path) or roles.cache_folder_of(path):
                continue
            folder = uses.get(os.path.dirname(path))
            is_in_listing = folder is not None and folder.is_listed and not roles.is_by_product(path)
            if is_in_listing or not (use.is_overwritten_first or use.is_only_appended):
                names.append(roles.name_of(use.place))
        return sorted(names)

    def _run_again(self, scope: JobScope, run_job: Callable[[], JobResult], interference: _Interference) -> JobResult:
        first_outcome = self._output.result.outcome
        message = f"{interference.clause}; running it again from the start, unobserved"
        self._output.log.say(message)
        self._output.progress(message, lasting=True)
        result = run_job()
        self._output.note(f"it ran twice, the second time unobserved: {interference.clause}", this_run_only=True)
        # A job that fails either way has a fault of its own, and is worth observing once that is fixed.
        if interference.is_certain or result.outcome not in (first_outcome, "cancelled"):
            self._stop_observing(scope, interference)
        return result

    def _stop_observing(self, scope: JobScope, interference: _Interference) -> None:
        """Remember not to observe the job again until its definition changes."""
        self._memory.own.interference = self._output.masker.clean(interference.clause)
        self._memory.own.definition = digest_of(scope.definition)
        self._memory.save()
        self._note_whole_key(scope, "it runs unobserved from now on")

    def _find_obstacle(self, scope: JobScope) -> str | None:
        """Return why the job cannot or must not be observed, or None."""
        if sys.platform != "linux":
            return "only Linux lets Lanes observe a job's files"
        if scope.definition.container:
            return "it is in a container"
        if scope.definition.keeps_own_processes:
            return f"it has 'keep_processes', and {_NO_SURVIVORS}"
        for program in _DAEMON_STARTERS if scope.definition.keep_processes else ():
            if scope.commands.has_any(program):
                return f"its commands name {program}, which starts a daemon, and {_NO_SURVIVORS}"
        for program in _PRIVILEGED:
            if scope.commands.has_any(program):
                return f"its commands name {program}, which cannot gain privileges while it is observed"
        remembered = self._memory.own
        if remembered.interference and remembered.definition == digest_of(scope.definition):
            return f"in an earlier run {remembered.interference}"
        return None

    def _unobserved_readers(self, scope: JobScope) -> list[str]:
        """Return a clause for each part of the job that runs inside Lanes, and may read any file."""
        clauses = []
        if scope.definition.is_graded:
            clauses.append("Lanes itself reads the files of its assertions and skills")
        if self._has_plugins:
            clauses.append("its plugin runs inside Lanes, unobserved")
        return clauses

    def _note_whole_key(self, scope: JobScope, reason: str) -> None:
        if scope.covers_project:
            self._output.note(f"its cache key covers the whole repository: {reason}", this_run_only=True)


def _find_interference(
    result: JobResult, clauses: list[str], ended_daemons: list[str], is_delayed: bool
) -> _Interference | None:
    """Return how being observed may have changed what the job has done, or None."""
    if result.outcome == "cancelled":
        return None
    for clause in clauses:
        if clause.startswith(LOST_PRIVILEGES):  # A script may skip its tests if sudo fails.
            return _Interference(clause, is_certain=True, spoils_pass=True)
    if ended_daemons:
        return _Interference(f"it left {ended_daemons[0]} running, and {_NO_SURVIVORS}", is_certain=True)
    if result.outcome == "passed":
        return None
    if result.outcome == "inconclusive" and is_delayed:
        return _Interference("it timed out, and the observer had slowed it down")
    return _Interference(clauses[0]) if clauses else None
