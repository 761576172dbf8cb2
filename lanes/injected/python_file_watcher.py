"""Watches the file calls that Python itself makes, for machines on which system calls cannot be observed.

It relies on audit events (https://docs.python.org/3/library/audit_events.html), and wraps the calls that raise none.
It sees nothing of what a child process or native code does, and says so in `unseen`.
"""

from __future__ import annotations

import re
import ssl
import sys
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import Any

from .file_accesses import LIST, LOOK, READ, WRITE, Observation, invalidate_stale_bytecode, kind_of_open, listing
from .python_calls import STATUS_FUNCTIONS, is_in_standard_library, replace_os_function, third_party_extension
from .unpatched_os import os

_PROCESS_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.fork", "os.forkpty")
_GIT = re.compile(r"\bgit\b")
_NETWORK_EVENTS = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname")
# Each of these events maps to its paths: the position of the argument, that of its `dir_fd`, and the kind of access.
_PATH_EVENTS: dict[str, list[tuple[int, int | None, int]]] = {
    "os.listdir": [(0, None, LIST)],
    "os.scandir": [(0, None, LIST)],
    "os.chdir": [(0, None, LOOK)],
    "os.getxattr": [(0, None, LOOK)],
    "os.mkdir": [(0, 2, WRITE)],
    "os.chmod": [(0, 2, WRITE)],
    "os.remove": [(0, 1, WRITE)],
    "os.rmdir": [(0, 1, WRITE)],
    "os.truncate": [(0, None, WRITE)],
    "os.utime": [(0, 3, WRITE)],
    "os.symlink": [(1, 2, WRITE)],
    "os.link": [(0, 2, READ), (1, 3, WRITE)],
    "os.rename": [(0, 2, READ | WRITE), (1, 3, WRITE)],
}
# These modules of the standard library open files, or start processes, with no audit event.
_UNSEEN_MODULES = ("_dbm", "_gdbm", "_tkinter", "multiprocessing.popen_spawn_posix", "multiprocessing.forkserver")


class PythonFileWatcher:
    """Records this process's accesses to files. Its methods are those of the system call observer."""

    def __init__(self) -> None:
        """Start to watch. An audit hook cannot be removed, so outside a scope it only does nothing."""
        self.unseen = ""  # This clause says why the latest scope may have used any file.
        self._observation: Observation | None = None
        self._pauses: dict[int, int] = {}  # This counts the open pauses of each thread.
        self._real_paths: dict[str, str] = {}
        self._opened: dict[int, str] = {}  # These are the paths of the descriptors that `os.open` has returned.
        for name in STATUS_FUNCTIONS:
            replace_os_function(name, self._call_status_function)
        replace_os_function("open", self._call_open)
        replace_os_function("scandir", self._call_scandir)
        for name in STATUS_FUNCTIONS:  # The import system calls these through the module that `os` has them from.
            setattr(sys.modules[os.name], name, getattr(sys.modules["os"], name))
        for name in ("load_cert_chain", "load_verify_locations"):
            setattr(ssl.SSLContext, name, self._reading_its_arguments(getattr(ssl.SSLContext, name)))
        sys.addaudithook(self._on_event)

    def begin_scope(self) -> None:
        self._observation = Observation()
        self._real_paths.clear()
        self.unseen = ""

    def end_scope(self) -> Observation:
        observation, self._observation = self._observation, None
        assert observation
        if module := third_party_extension():
            self.unseen = f"loads the extension module {module}"
        for module in _UNSEEN_MODULES:
            if module in sys.modules:
                self.unseen = f"uses {module}"
        return observation

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._pause_count(self._pauses.get(get_ident(), 0) + 1):
            yield

    @contextmanager
    def resumed(self) -> Iterator[None]:
        with self._pause_count(0):
            yield

    @contextmanager
    def _pause_count(self, count: int) -> Iterator[None]:
        thread = get_ident()
        before = self._pauses.get(thread, 0)
        self._pauses[thread] = count
        try:
            yield
        finally:
            self._pauses[thread] = before

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        observation = self._observation
        if observation is None:
            return
        if event == "open":
            if not isinstance(arguments[0], int):
                self._add(arguments[0], None, kind_of_open(arguments[2]))
        elif event in _PATH_EVENTS:
            for path, folder, kind in _PATH_EVENTS[event]:
                self._add(arguments[path], None if folder is None else arguments[folder], kind)
            if event in ("os.symlink", "os.rename", "os.chdir"):  # A path may now lead elsewhere.
                self._real_paths.clear()
        elif event in _PROCESS_EVENTS:
            self.unseen = "starts a process"
            if _GIT.search(repr(arguments[:2])):  # The state of the repository does not include git's own.
                observation.add_blind_spot("it runs git")
        elif event in _NETWORK_EVENTS or (event == "socket.sendmsg" and arguments[1] is not None):
            observation.add_blind_spot("it used a network connection")
        elif event == "ctypes.dlsym":
            self.unseen = "calls a shared library"
        elif event == "sqlite3.connect":
            self.unseen = "uses SQLite, which can attach any file"
            if arguments[0] not in ("", ":memory:"):
                self._add(arguments[0], None, READ | WRITE)

    def _add(self, given: Any, folder_descriptor: int | None, kind: int) -> str | None:
        """Record an access, unless this thread is paused. Return the absolute path."""
        observation = self._observation
        if observation is None or self._pauses.get(get_ident()):
            return None
        # If the path cannot be worked out, the caller's own call is about to fail in the same way.
        with self.paused(), suppress(OSError, TypeError, ValueError):
            path = self._absolute(given, folder_descriptor)
            if path:
                if kind & READ and (clause := invalidate_stale_bytecode(path)):
                    observation.add_blind_spot(clause)
                if path not in self._real_paths:
                    self._real_paths[path] = os.path.realpath(path)
                # The path may lead through a link that a test has made in a temporary folder.
                for spelling in {path, self._real_paths[path]}:
                    observation.add(spelling, kind)
            return path
        return None

    def _absolute(self, given: Any, folder_descriptor: int | None) -> str | None:
        if isinstance(given, int):  # The file was recorded when it was opened, but listing a folder is more.
            return self._opened.get(given)
        path = os.fsdecode("." if given is None else given)
        if os.path.isabs(path):
            return path
        folder = os.getcwd() if folder_descriptor in (None, -1) else self._opened.get(folder_descriptor or 0)
        if folder is None:
            self.unseen = "uses a folder's descriptor"
            return None
        return folder if path == "." else os.path.join(folder, path)

    def _call_status_function(self, original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._add(arguments[0] if arguments else options.get("path"), options.get("dir_fd"), LOOK)
        return original(*arguments, **options)

    def _call_open(self, original: Callable[..., int], path: Any, flags: int, *others: Any, **options: Any) -> int:
        """Call `os.open`, whose audit event lacks `dir_fd`."""
        absolute = self._add(path, options.get("dir_fd"), kind_of_open(flags))
        with self.paused():
            descriptor = original(path, flags, *others, **options)
        self._opened.pop(descriptor, None)
        if absolute:
            self._opened[descriptor] = absolute
        return descriptor

    def _call_scandir(self, original: Callable[..., Any], path: Any = None) -> Any:
        """Call `os.scandir`. Unless the standard library asks, each entry counts, as its `stat` raises no event."""
        caller = sys._getframe(2).f_globals.get("__file__") or ""
        if not is_in_standard_library(caller) and (folder := self._add(path, None, LIST)):
            with self.paused():
                names = listing(folder) or []
            for name in names:
                self._add(os.path.join(folder, name.rstrip("/")), None, LOOK)
        return original(path)

    def _reading_its_arguments(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Return a method of `SSLContext` that records the files and folders which OpenSSL is about to read."""
        read = partial(self._add, folder_descriptor=None, kind=READ | LIST)

        @wraps(method)
        def wrapper(context: Any, *arguments: Any, **options: Any) -> Any:
            named = [options.get(name) for name in ("certfile", "keyfile", "cafile", "capath")]
            for path in filter(None, [*arguments[:2], *named]):
                read(path)
            return method(context, *arguments, **options)

        return wrapper
