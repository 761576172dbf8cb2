"""Records what a build backend uses: files, folder listings, variables, git's answers and the project's own code.

It runs inside the backend's process, and relies on audit events: https://docs.python.org/3/library/audit_events.html
"""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from importlib.machinery import SourceFileLoader

from . import build_callers, build_compilers, build_git_queries
from .build_file_states import content_of, kind_of, names_in
from .python_calls import STANDARD_LIBRARY, STATUS_FUNCTIONS, replace_os_function, third_party_extension

TYPE_CHECKING = False  # Every build loads this file, so it avoids importing `typing`.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from types import CodeType, FrameType
    from typing import Any

# These commands only describe the machine, or look for the `.hg` folder that setuptools-scm also looks for itself.
_HARMLESS_COMMANDS = (("uname", "-p"), ("hg", "root"))
# After one of these audit events, the build may have used anything.
_UNOBSERVABLE_EVENTS = {
    "os.system": "runs a shell",
    "os.exec": "runs another program",
    "os.spawn": "runs another program",
    "os.fork": "starts other processes",
    "os.forkpty": "starts other processes",
    "socket.connect": "uses the network",
    "sqlite3.connect": "opens a database",
}


class Observer:
    """Watches the current process from the call of `start` on.

    Paths in `work`, which is deleted after the build, are left out. The `tool_folders` change in every run, so in them
    only the files that the build reads count. Each of these folders ends with a slash.
    """

    def __init__(self, tool_folders: Sequence[str], work: str) -> None:
        self._never_inputs = (sys.prefix + os.sep, work, STANDARD_LIBRARY, "/proc/", "/sys/")
        self._ignored = (*tool_folders, *self._never_inputs)
        self._work = work
        self._busy_threads: set[int] = set()
        self._contents: dict[str, str] = {}
        self._kinds: dict[str, str] = {}
        self._listings: dict[str, list[str]] = {}
        self._patterns: dict[str, set[str]] = {}  # For each listing, the globs for the names that its readers use.
        self._written: set[str] = set()
        self._logs: set[str] = set()  # The files that the build has appended to.
        self._replaced_trees: set[str] = set()
        self._variables: set[str] = set()
        self._git = build_git_queries.GitQueries()
        self._compilers = build_compilers.CompilerCalls(work, self._on_read)
        self._programs: set[str] = set()
        self._unobservable = ""
        self._project_code: list[CodeType] = []
        self._code_names: set[str] = set()
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._on_open,
            "os.listdir": self._on_listing,
            "os.scandir": self._on_listing,
            "os.mkdir": self._on_write,
            "os.chmod": self._on_write,
            "os.remove": self._on_write,
            "os.rmdir": self._on_write,
            "os.link": self._on_link,
            "os.symlink": self._on_link,
            "os.rename": self._on_rename,
            "shutil.rmtree": self._on_replace,
            "subprocess.Popen": self._on_subprocess,
            "os.posix_spawn": self._on_spawn,
            "ctypes.dlopen": self._on_library,
            "exec": self._on_exec,
        }

    def start(self) -> None:
        """Start to watch. An audit hook cannot be removed, so this lasts until the process ends."""
        for name in STATUS_FUNCTIONS:
            replace_os_function(name, self._call_status_function)
        self._watch_variables()
        self._compile_project_modules_afresh()
        sys.addaudithook(self._on_event)

    def fork(self) -> int:
        """Fork as `os.fork` does. The parent must then `adopt` what `finish` returns in the child."""
        before = self._unobservable
        child = os.fork()
        self._unobservable = before
        return child

    def adopt(self, used: dict[str, Any]) -> None:
        """Take over the records of a child process, which began as a copy of this observer's."""
        self._contents = used["contents"]
        self._kinds = used["kinds"]
        for folder, patterns, names in used["listings"]:
            self._listings[folder] = names
            self._patterns[folder] = set(patterns)
        self._variables.update(used["variables"])
        self._git.answers = used["git_answers"]
        self._compilers.answers = used["compiler_answers"]
        self._programs.update(used["programs"])
        self._unobservable = used["unobservable"]
        self._code_names.update(used["code_names"])

    def finish(self) -> dict[str, Any]:
        """Return what the build has used, as JSON values. Whatever it wrote is recorded as the build left it."""
        self._busy_threads.add(get_ident())
        variables = sorted(self._variables)
        self._record_written_paths()
        self._check_loaded_modules()
        if not self._git.finish():
            self._programs.add("git")
        listings = []
        for folder, names in self._listings.items():
            listings.append((folder, sorted(self._patterns[folder]), names))
        return {
            "contents": self._contents,
            "kinds": self._kinds,
            "listings": listings,
            "variables": variables,
            "git_answers": self._git.answers,
            "compiler_answers": self._compilers.answers,
            "programs": sorted(self._programs | self._compilers.compilers_of_lost_sources()),
            "unobservable": self._unobservable,
            "code_names": sorted(self._code_names | _names_in_code(self._project_code)),
        }

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in self._handlers:
            self._handle(self._handlers[event], *arguments)
        elif event in _UNOBSERVABLE_EVENTS:
            self._unobservable = _UNOBSERVABLE_EVENTS[event]

    def _handle(self, handler: Callable[..., None], *arguments: object) -> None:
        """Call a handler, unless the event comes from the observer's own work."""
        thread = get_ident()
        if thread in self._busy_threads:
            return
        self._busy_threads.add(thread)
        try:
            handler(*arguments)
        except (OSError, TypeError, ValueError):  # The backend's own call is about to fail in the same way.
            pass
        finally:
            self._busy_threads.discard(thread)

    def _watched_path(self, path: Any, is_read: bool = False) -> str | None:
        """Return the absolute form of a path, or None if it is ignored or is a file descriptor."""
        if isinstance(path, int):
            return None
        absolute = os.path.abspath(os.fsdecode(path or "."))
        return None if (absolute + os.sep).startswith(self._never_inputs if is_read else self._ignored) else absolute

    def _on_open(self, given: Any, _mode: object, flags: int) -> None:
        if flags & os.O_ACCMODE == os.O_RDONLY:
            self._on_read(given)
        elif (path := self._watched_path(given)) is not None:
            self._written.add(path)
            if flags & os.O_APPEND:
                self._logs.add(path)

    def _on_read(self, given: Any) -> None:
        path = self._watched_path(given, is_read=True)
        if path is not None and path not in self._written:
            content = content_of(path)
            if self._contents.setdefault(path, content) != content:
                self._contents[path] = "edited during the build"

    def _on_status(self, given: Any) -> None:
        path = self._watched_path(given)
        # Resolving a path in `work` looks at each folder above it, and those are temporary too.
        if path is not None and path not in self._kinds and not self._work.startswith(path + os.sep):
            self._kinds[path] = kind_of(path)

    def _on_listing(self, given: Any) -> None:
        if (path := self._watched_path(given)) is None:
            return
        if path not in self._listings:
            self._listings[path] = names_in(path)
        self._patterns.setdefault(path, set()).update(build_callers.names_used(_calling_frame()))

    def _on_write(self, given: Any, *_others: object) -> None:
        if (path := self._watched_path(given)) is not None:
            self._written.add(path)

    def _on_link(self, source: Any, target: Any, *_others: object) -> None:
        self._on_read(source)
        self._on_write(target)

    def _on_replace(self, given: Any, *_others: object) -> None:
        if (path := self._watched_path(given)) is not None:
            self._written.add(path)
            self._replaced_trees.add(path + os.sep)

    def _on_rename(self, source: Any, target: Any, *_others: object) -> None:
        self._on_replace(source)
        self._on_replace(target)

    def _on_library(self, name: object) -> None:
        if name is not None:  # None stands for the running program, in which `packaging` looks for the C library.
            self._unobservable = "calls a shared library"

    def _on_spawn(self, program: Any, *_others: object) -> None:
        if _calling_frame().f_globals.get("__name__") != "subprocess":  # That module has an event of its own.
            self._programs.add(os.path.basename(os.fsdecode(program)))

    def _on_subprocess(self, program: Any, arguments: Sequence[Any], folder: Any, env: Any) -> None:
        name = os.path.basename(os.fsdecode(program))
        argv = tuple(map(os.fsdecode, arguments))
        folder = os.path.abspath(os.fsdecode(folder or "."))
        if name == "git" and build_git_queries.is_query(argv):
            self._git.expect(argv, folder)
        elif self._compilers.record(argv, folder, env):
            self._variables.update(build_compilers.VARIABLES)
        elif argv not in _HARMLESS_COMMANDS:
            self._programs.add(name)

    def _on_exec(self, code: CodeType) -> None:
        origin = code.co_filename
        if origin.startswith("<"):  # This is code from a string, and setuptools runs `setup.py` as one.
            caller = _calling_frame().f_code.co_filename
            # Poetry generates the code that validates its settings.
            if origin.startswith("<frozen") or caller.startswith(STANDARD_LIBRARY) or "/fastjsonschema/" in caller:
                return
        elif self._watched_path(origin) is None:
            return
        self._project_code.append(code)

    def _call_status_function(self, original: Callable[..., Any], path: Any, *arguments: Any, **options: Any) -> Any:
        self._handle(self._on_status, path)
        return original(path, *arguments, **options)

    def _watch_variables(self) -> None:
        names = self._variables

        class WatchedEnviron(os._Environ):  # type: ignore[type-arg]
            def __getitem__(self, name: Any) -> Any:
                names.update(build_callers.variables_used(sys._getframe(1), os.fsdecode(name)))
                return super().__getitem__(name)

            def __iter__(self) -> Iterator[Any]:
                names.update(build_callers.variables_used(sys._getframe(1), "*"))
                return super().__iter__()

        os.environ.__class__ = os.environb.__class__ = WatchedEnviron

    def _compile_project_modules_afresh(self) -> None:
        """Keep Python from using the project's bytecode, which survives an edit that keeps a file's size and time."""
        get_code = SourceFileLoader.get_code

        def fresh_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if self._watched_path(loader.path) is None:
                return get_code(loader, name)
            return loader.source_to_code(loader.get_data(loader.path), loader.path)

        SourceFileLoader.get_code = fresh_code  # type: ignore[method-assign, assignment]

    def _record_written_paths(self) -> None:
        """Update the records of what the build itself has changed, so that its own output does not outdate it."""
        trees = tuple(self._replaced_trees)
        for records, read in ((self._contents, content_of), (self._kinds, kind_of), (self._listings, names_in)):
            for path in records:
                if path in self._written or path.startswith(trees):
                    records[path] = read(path)  # type: ignore[assignment]
        source = os.getcwd() + os.sep
        for path in self._written:
            folder, name = os.path.split(path)
            # The build for another Python rewrites these. Of them, setuptools takes over only the list of sources.
            if folder.endswith(".egg-info") and name != "SOURCES.txt":
                self._contents.pop(path, None)
            elif path.startswith(source) and path not in self._logs:
                self._contents[path] = content_of(path)  # If a generated file is edited, it must be generated again.
            if folder in self._listings and name != "__pycache__":
                names = set(self._listings[folder]) - {name, f"{name}/"}
                if os.path.lexists(path):
                    names.add(name + "/" * os.path.isdir(path))
                self._listings[folder] = sorted(names)

    def _check_loaded_modules(self) -> None:
        """Note any module that can read files without an audit event."""
        if any(name.startswith("multiprocessing.popen_") for name in list(sys.modules)):
            self._unobservable = "starts other processes"
        elif name := third_party_extension():
            self._unobservable = f"loads the extension module {name}"


def _calling_frame() -> FrameType:
    """Return the frame of the code that caused the current audit event."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, replace_os_function.__module__):
        frame = frame.f_back
    return frame


def _names_in_code(codes: Sequence[CodeType]) -> set[str]:
    """Return what the code refers to: each global as `NAME`, attribute as `.NAME` and package as `import NAME`."""
    names: set[str] = set()
    pending = list(codes)
    while pending:
        import dis

        code = pending.pop()
        pending += [constant for constant in code.co_consts if isinstance(constant, type(code))]
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                names.add(f"import {instruction.argval.partition('.')[0]}")
            elif instruction.opname in ("IMPORT_FROM", "LOAD_ATTR", "LOAD_METHOD"):
                names.add(f".{instruction.argval}")
            elif instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
                names.add(instruction.argval)
    return names
