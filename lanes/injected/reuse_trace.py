"""Traces what a pytest process uses: files, folders, modules and functions.

The controller's trace covers pytest's start-up. A unit's trace covers the rest of that unit's process, from the fork.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Sequence
from importlib.util import cache_from_source
from pathlib import Path
from typing import NamedTuple

from .executed_functions import Executed, FunctionTracer
from .file_accesses import INTERRUPTED_CALL, LOOK, Access, Observation, drop_stale_bytecode, stamp
from .python_calls import loaded_files
from .reuse_file_states import modules_by_name
from .reuse_import_watch import ImportWatch
from .reuse_places import JOB_FOLDER, REPOSITORY, Places, is_coverage_data, shown
from .reuse_project_files import ProjectFiles
from .syscall_observer import Observer, Unobservable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .python_file_watcher import PythonFileWatcher

StampData = Sequence[int]  # This is a `Stamp` that has travelled as JSON.
FunctionKey = tuple[int, str]  # This is a code object's first line and name.


class Trace(NamedTuple):
    """What a process has used, by absolute path. It is JSON data, so that a unit can send it to the controller."""

    files: dict[str, StampData | None]  # The whole of each file counts. None stands for a file that was absent.
    outputs: dict[str, StampData | None]  # These count like `files`, unless the session changes them afterwards.
    listings: dict[str, list[str]]
    lookups: list[tuple[str, str, list[str]]]  # Each is a folder, a module's name, and the entries that had the name.
    # Each source file maps to its stamp, the functions that ran, and those whose line numbers were looked at.
    sources: dict[str, tuple[StampData, list[FunctionKey], list[FunctionKey]]]
    unseen: str  # If this clause is set, such as "starts a process", any file of the repository may have been used.
    problem: str  # If this clause is set, the trace proves nothing.
    interference: str  # This clause says how observing may have changed the result.
    changed_input: str  # The process has used this file of the repository, and has then changed it.


class Tracer:
    """Traces the current process from its creation on, and then each unit that is forked from it.

    `handle_file` is shared by the processes of one worker. It holds the handle of their system call observer.
    """

    def __init__(self, places: Places, handle_file: Path, unobserved_because: str) -> None:
        self.unobserved_because = unobserved_because  # If this clause is set, only Python's own calls are watched.
        self._places = places
        self.project_files = ProjectFiles(places)
        self._inherited: dict[str, Executed] = {}  # This ran before the fork, and is in the controller's trace.
        self._watcher: PythonFileWatcher | None = None
        self.observer = self._start_observer(handle_file)
        self._imports = ImportWatch(self.observer, self.project_files.includes)
        self._functions = FunctionTracer(self.project_files.includes)
        self._before_start = Observation()
        self._unseen = ""
        self._add_earlier_imports()
        self.observer.begin_scope()

    def _start_observer(self, handle_file: Path) -> Observer | PythonFileWatcher:
        if not self.unobserved_because:
            try:
                return _attach_or_start(handle_file)
            except Unobservable as cause:
                self.unobserved_because = str(cause)
        from .python_file_watcher import PythonFileWatcher

        self._watcher = PythonFileWatcher()
        return self._watcher

    def _add_earlier_imports(self) -> None:
        """Record the modules that were imported before the trace began. What they did meanwhile is not known."""
        for entry in sys.path:
            self._before_start.add(os.path.abspath(entry), LOOK)
        for name, file in loaded_files().items():
            self._before_start.add(file, LOOK)
            if self.project_files.includes(file):
                self._unseen = f"imports {name} before pytest starts"
                bytecode = cache_from_source(file)
                if stamp(bytecode) and (drop_stale_bytecode(bytecode) or not stamp(bytecode)):
                    self._before_start.add_blind_spot(f"it may have run the old bytecode of {name}")

    def begin_again(self) -> None:
        """Begin another trace after `finish`: that of a forked unit, or of the rest of an idle session."""
        self._functions.continue_in_fork()
        self._imports.forget()
        self._before_start = Observation()
        self._unseen = ""
        self.observer.begin_scope()

    def finish(self, is_start_up: bool, option_paths: Collection[str]) -> Trace:
        """End the trace. The start-up is repeated in every run, so unlike a unit it need not leave its outputs.

        `option_paths` are the values of pytest's options, as paths. pytest looks at a report's file before writing it.
        """
        executed = self._functions.executed()
        try:
            observation = self.observer.end_scope()
        except Unobservable as cause:
            return Trace({}, {}, {}, [], {}, "", str(cause), "", "")
        accesses = self._before_start.accesses | observation.accesses
        if self._watcher:  # No audit event shows which file an extension module was loaded from.
            for file in loaded_files().values():
                if file not in accesses and not file.endswith(".py"):
                    accesses[file] = Access(stamp(file), LOOK)
        problems = [*observation.blind_spots, *self._before_start.blind_spots, self._imports.blind_spot]
        # An interrupted call is mostly harmless. The other kinds of interference can make a test skip or pass.
        problems += [clause for clause in observation.interference if not clause.startswith(INTERRUPTED_CALL)]
        trace = Trace(
            files={},
            outputs={},
            listings={},
            lookups=self._lookups(),
            sources={},
            unseen=self._unseen or (self._watcher.unseen if self._watcher else ""),
            problem=next(filter(None, problems), ""),
            interference=strongest_interference(observation.interference),
            changed_input=self._changed_input(accesses),
        )
        self._add_sources(trace, executed, accesses)
        self._inherited = executed
        for path, access in accesses.items():
            if not self._places.is_input(path):
                self._add_temporary_path(trace, path, accesses)
            elif access.kinds == LOOK and path in option_paths:
                trace.outputs[path] = access.first_state
            elif problem := self._add_access(trace, path, access, is_start_up):
                trace = trace._replace(problem=trace.problem or problem)
        return trace

    def _add_temporary_path(self, trace: Trace, path: str, accesses: dict[str, Access]) -> None:
        """Add a listing of `$TMPDIR`, or a look for an absent entry. An earlier command may add one in a later run."""
        folder = self._places.temporary_folder + "/"
        access = accesses[path]
        if f"{path}/" == folder and access.first_listing is not None:
            trace.listings[path] = access.first_listing
        elif access.first_state is None and path.startswith(folder):
            entry = folder + path[len(folder) :].partition("/")[0]
            if not (entry in accesses and accesses[entry].written) and stamp(entry) is None:
                trace.files[entry] = None

    def _changed_input(self, accesses: dict[str, Access]) -> str:
        """Return a file of the repository that the process has read, looked for or listed, and then changed, or ""."""
        places = self._places
        for path, access in accesses.items():
            if not (access.written or access.appended):
                continue
            folder = accesses.get(os.path.dirname(path))
            was_used = not (access.overwritten_first or access.only_appended) or (folder and folder.listed)
            if not was_used or os.path.isdir(path):
                continue
            if places.is_in_repository(path) and places.is_input(path) and stamp(path) != access.first_state:
                return shown(places.portable(path))
        return ""

    def _lookups(self) -> list[tuple[str, str, list[str]]]:
        indexes: dict[int, dict[str, list[str]]] = {}
        lookups = []
        for (folder, name), entries in self._imports.lookups.items():
            if id(entries) not in indexes:
                indexes[id(entries)] = modules_by_name(entries)
            if self._places.is_input(folder) or folder == self._places.temporary_folder:
                lookups.append((folder, name, indexes[id(entries)].get(name, [])))
        return lookups

    def _add_sources(self, trace: Trace, executed: dict[str, Executed], accesses: dict[str, Access]) -> None:
        """Add the source files that were imported or ran. Take those out of `accesses` that count by function."""
        imports = self._imports
        for path in imports.loaded.difference(executed).union(imports.inspected):
            if self._places.is_input(path):
                trace.files[path] = imports.sources[path]
        nothing = Executed(frozenset(), frozenset(), False)
        for path, now in executed.items():
            access = accesses.get(path)
            before = self._inherited.get(path, nothing)
            if now == before and path in self._inherited:
                continue
            if path not in imports.sources:  # Another loader has read the file, and the observer has seen that.
                imports.sources[path] = access.first_state if access else None
            file_stamp = imports.sources[path]
            if file_stamp is None:
                trace.files[path] = stamp(path)
            elif now.is_whole or (access and (access.kinds != LOOK or access.by_other_process)):
                trace.files[path] = file_stamp
            else:
                accesses.pop(path, None)
                functions = sorted(now.functions - before.functions)
                trace.sources[path] = (file_stamp, functions, sorted(now.positioned - before.positioned))

    def _add_access(self, trace: Trace, path: str, access: Access, is_start_up: bool) -> str | None:
        """Add what one path contributes to the trace. Return a clause if its earlier state can no longer be told."""
        if is_coverage_data(path) and (is_start_up or access.written or access.first_state is None):
            return None
        if access.first_listing is not None and access.first_state is not None:
            trace.listings[path] = access.first_listing
        if access.kinds == LOOK and (path in self._inherited or self._places.is_above_a_place(path)):
            # A child process that runs a module from its bytecode only looks at the source, but depends on all of it.
            if path in self._inherited and access.by_other_process:
                trace.files[path] = access.first_state
            return None
        portable = self._places.portable(path)
        if access.overwritten_first or access.only_appended:
            folder = os.path.dirname(path)
            if self._places.is_input(folder) and not self._places.is_above_a_place(folder):
                trace.files.setdefault(folder, stamp(folder))
            # A later command may need the output, so the test runs again unless that is as the test has left it.
            is_kept = portable.startswith(JOB_FOLDER) or (portable.startswith(REPOSITORY) and not access.only_appended)
            if is_kept and not is_start_up:
                trace.outputs[path] = stamp(path)
            return None
        if is_start_up and access.written and access.first_state is None and os.path.isdir(path):
            trace.files[path] = None  # The next start-up's own trace shows whether the folder was absent again.
            return None
        if (access.written or access.appended) and (access.first_state is None) != (stamp(path) is None):
            return f"it created or removed {shown(portable)}"
        trace.files.setdefault(path, access.first_state)
        return None


def _attach_or_start(handle_file: Path) -> Observer:
    """Return the observer that already covers this process, as it covers a fresh worker, or else start one."""
    if handle_file.exists():
        try:
            return Observer.attach(handle_file.read_text())
        except Unobservable:
            pass  # The handle belongs to an earlier call of pytest.
    observer = Observer.start(str(handle_file.parent))
    try:
        observer.observe_this_process()
    except Unobservable:
        observer.close()
        raise
    handle_file.write_text(observer.handle)
    return observer


def strongest_interference(clauses: Sequence[str]) -> str:
    """Return one of the clauses, or an empty text. An interrupted call comes last, as it is mostly harmless."""
    return min(filter(None, clauses), key=lambda clause: clause.startswith(INTERRUPTED_CALL), default="")
