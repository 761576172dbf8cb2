"""Tells which functions of the project a process has executed, or has used in another way.

Code that looks at a function's code object may run a copy of it, or translate it, so such a function counts as
executed. Where even that cannot be seen, as in a forked child, the whole file counts.

From Python 3.12, one thing goes unseen: a finalizer or a signal handler that only ever runs while the interpreter
happens to be inside an audit hook or a trace function.
"""

from __future__ import annotations

import sys
import weakref
from _thread import get_ident
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from . import executed_callers as callers
from .executed_code import start_detector
from .python_calls import module_globals
from .source_outline import ALL_IMPORT_TIME_LINES, CO_OPTIMIZED
from .unpatched_os import os

_CODE_ATTRIBUTES = frozenset({"__code__", "f_code", "gi_code", "cr_code", "ag_code"})
# From Python 3.13, creating an interpreter raises no audit event. From 3.14, asyncio imports `_interpreters` anyway.
_INTERPRETERS_MODULES = (
    ("concurrent.interpreters",) if sys.version_info >= (3, 14) else ("_interpreters", "_xxsubinterpreters")
)


class Executed(NamedTuple):
    """What has run of one file. A code object is given by its `co_firstlineno` and its `co_name`."""

    functions: frozenset[tuple[int, str]]
    # The line numbers of these matter. The body of a module or a class is given by the line that was running.
    positioned: frozenset[tuple[int, str]]
    is_whole: bool  # The tracer cannot tell what has run, so the whole file counts.


class _File:
    def __init__(self) -> None:
        self.functions: set[tuple[int, str]] = set()
        self.positioned: set[tuple[int, str]] = set()
        self.is_whole = False
        self.modules: list[weakref.ref[ModuleType]] = []

    def may_have_warned(self) -> bool:
        """Return whether a warning may have named a line of the file. Python then adds a registry to the module."""
        for reference in self.modules:
            module = reference()
            if module is None or "__warningregistry__" in module_globals(module):
                return True
        return False


class FunctionTracer:
    """Traces from its creation to the end of the process, in all threads. A fork inherits what has been traced."""

    def __init__(self, is_project_file: Callable[[str], bool]) -> None:
        self._is_project_file = is_project_file
        self._files: dict[str, _File] = {}
        self._by_code_filename: dict[str, _File] = {}
        self._foreign_files: set[str] = set()
        self._fork_sites: list[tuple[CodeType, int] | None] = []
        self._busy_threads: set[int] = set()
        self._reads_traceback_lines = False
        self._detector = start_detector(self._code_started)
        self._is_blind = self._detector is None
        for module in list(sys.modules.values()):
            if issubclass(type(module), ModuleType):
                self._count_whole(module_globals(module).get("__file__"))
        self._add_audit_hook()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before_fork)

    def continue_in_fork(self) -> None:
        """Declare, in a new child, that it reports for itself, as do all children forked by the same line of code."""
        if self._fork_sites:
            own_site = self._fork_sites[-1]
            self._fork_sites = [site for site in self._fork_sites if site != own_site]

    def executed(self) -> dict[str, Executed]:
        """Return what has run so far, by absolute path, for each project file whose module code has run."""
        if self._detector is not None and not self._detector.flush():
            self._is_blind = True
        is_blind = self._is_blind or any(self._fork_sites) or not sys.modules.keys().isdisjoint(_INTERPRETERS_MODULES)
        result = {}
        for path, file in self._files.copy().items():
            functions, positioned = frozenset(file.functions), frozenset(file.positioned)
            if self._reads_traceback_lines or file.may_have_warned():
                positioned |= functions | {ALL_IMPORT_TIME_LINES}
            result[path] = Executed(functions, positioned, is_blind or file.is_whole)
        return result

    def _code_started(self, code: CodeType) -> None:
        file = self._by_code_filename.get(code.co_filename)
        if file is not None:
            file.functions.add((code.co_firstlineno, code.co_name))
            # Neither `tb_lineno` nor pytest's `excinfo.traceback[0].lineno` raises an audit event.
            names = code.co_names
            if "tb_lineno" in names or ("traceback" in names and "lineno" in names):
                self._reads_traceback_lines = True

    def _add_audit_hook(self) -> None:
        handlers: dict[str, Callable[[FrameType, tuple[Any, ...]], None]] = {
            "exec": self._on_exec,
            "object.__getattr__": self._on_attribute,
            "sys._getframe": self._on_frame_request,
            "cpython.PyInterpreterState_New": self._on_new_interpreter,
        }
        if self._detector is not None and not self._detector.sees_callbacks:
            for event in ("sys.settrace", "sys.setprofile", "sys.monitoring.register_callback"):
                handlers[event] = self._on_trace_function
            handlers["sys.addaudithook"] = self._on_audit_hook
        busy, is_finalizing, thread_id, get_frame = self._busy_threads, sys.is_finalizing, get_ident, sys._getframe

        def hook(event: str, arguments: tuple[Any, ...]) -> None:  # It uses no globals, which are gone at shutdown.
            if event not in handlers or thread_id() in busy or is_finalizing():
                return
            try:
                busy.add(thread_id())  # The handlers raise audit events themselves.
                caller = get_frame().f_back
                if caller is not None:
                    handlers[event](caller, arguments)
            except RecursionError:
                self._is_blind = True
            except BaseException:  # A signal handler may raise anything here, and the program must get it.
                self._is_blind = True
                raise
            finally:
                busy.discard(thread_id())

        sys.addaudithook(hook)
        # Another audit hook can refuse this one without an error.
        handlers["lanes.probe"] = lambda caller, arguments: arguments[0].append(True)
        answers: list[bool] = []
        sys.audit("lanes.probe", answers)
        self._is_blind = self._is_blind or not answers

    def _project_file(self, name: object) -> _File | None:
        """Return the entry for a file of the project, which is created if need be, or None for any other name."""
        if not isinstance(name, str) or name.startswith("<") or name in self._foreign_files:
            return None
        try:
            path = os.path.abspath(name)
        except OSError:  # The working directory is gone.
            return None
        if path in self._files or self._is_project_file(path):
            return self._files.setdefault(path, _File())
        self._foreign_files.add(path)
        return None

    def _count_whole(self, name: object) -> None:
        file = self._project_file(name)
        if file is not None:
            file.is_whole = True

    def _on_exec(self, caller: FrameType, arguments: tuple[Any, ...]) -> None:
        code = arguments[0]
        if not isinstance(code, CodeType):
            return
        loader, module = callers.import_in_progress(caller)
        if not issubclass(type(module), ModuleType):
            self._count_whole(code.co_filename)
            return
        # pytest's cached bytecode keeps the old `co_filename` after the project has been moved.
        file = self._project_file(module_globals(module).get("__file__"))
        if file is None:
            self._count_whole(code.co_filename)
            return
        namesake = self._by_code_filename.setdefault(code.co_filename, file)
        if namesake is not file or not _keeps_functions_apart(loader):
            file.is_whole = namesake.is_whole = True
        file.modules.append(weakref.ref(module))
        if self._detector is not None and not file.is_whole:
            self._detector.watch(code)

    def _on_attribute(self, caller: FrameType, arguments: tuple[Any, ...]) -> None:
        owner, attribute = arguments
        if attribute == "tb_frame":
            self._note_position(owner.tb_frame, owner.tb_lineno)
            return
        if attribute not in _CODE_ATTRIBUTES:
            return
        code = getattr(owner, attribute)
        file = self._by_code_filename.get(code.co_filename)
        if file is None:
            return
        use = callers.use_of_code(caller)
        if use is callers.Use.SOURCE:
            file.is_whole = True
        elif use is callers.Use.CODE and attribute == "f_code":
            self._note_position(owner, owner.f_lineno)
        elif use is callers.Use.CODE:
            file.functions.add((code.co_firstlineno, code.co_name))
            file.positioned.add((code.co_firstlineno, code.co_name))

    def _on_frame_request(self, caller: FrameType, arguments: tuple[Any, ...]) -> None:
        if not callers.may_read_line_numbers(caller):
            return
        frame: FrameType | None = caller
        while frame is not None:
            name = frame.f_globals.get("__file__")  # Unlike `f_code`, this raises no audit event.
            if type(name) is not str or name not in self._foreign_files:
                self._note_position(frame, frame.f_lineno)
            frame = frame.f_back

    def _note_position(self, frame: FrameType, line: int | None) -> None:
        code = frame.f_code
        file = self._by_code_filename.get(code.co_filename)
        if file is None:
            return
        if code.co_flags & CO_OPTIMIZED:
            file.functions.add((code.co_firstlineno, code.co_name))
            file.positioned.add((code.co_firstlineno, code.co_name))
        else:
            file.positioned.add((line, code.co_name) if line else ALL_IMPORT_TIME_LINES)

    def _on_new_interpreter(self, caller: FrameType, arguments: tuple[Any, ...]) -> None:
        self._is_blind = True

    def _on_trace_function(self, caller: FrameType, arguments: tuple[Any, ...]) -> None:
        if self._is_project_code(caller) or not callers.installs_known_trace_function(caller):
            self._is_blind = True

    def _on_audit_hook(self, caller: FrameType, arguments: tuple[Any, ...]) -> None:
        if self._is_project_code(caller):
            self._is_blind = True

    def _is_project_code(self, frame: FrameType) -> bool:
        return frame.f_code.co_filename in self._by_code_filename

    def _before_fork(self) -> None:
        """Note where a child is forked, because nothing reports the functions that it runs."""
        self._busy_threads.add(get_ident())
        try:
            caller = sys._getframe().f_back
            if caller is None:
                self._is_blind = True
                return
            site = None if callers.is_lanes(caller) else (caller.f_code, caller.f_lineno)
            self._fork_sites = [*(other for other in self._fork_sites if other != site), site]
        finally:
            self._busy_threads.discard(get_ident())


def _keeps_functions_apart(loader: object) -> bool:
    """Return whether a loader compiles each function from that function's own text. An import hook may do anything."""
    kind = type(loader)
    if kind is SourceFileLoader:
        get_code = kind.get_code
        while hasattr(get_code, "lanes_wraps"):  # Lanes' own wrappers return the code unchanged.
            get_code = get_code.lanes_wraps
        methods = (get_code, kind.get_data, kind.source_to_code)
        return all(getattr(method, "__globals__", {}).get("__name__") in callers.IMPORT_SYSTEM for method in methods)
    return (kind.__module__, kind.__name__) == (callers.PYTEST_IMPORT_HOOK, "AssertionRewritingHook")
