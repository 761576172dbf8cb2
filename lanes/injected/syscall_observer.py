"""Observes which files some processes use, in any language, by intercepting their system calls on Linux.

This module is the client. The calls are recorded by a separate process, `syscall_supervisor`. The client keeps no
descriptor, thread or child, so it leaves no trace in an observed process.
"""

from __future__ import annotations

import marshal
import os
import signal
import sys
from _socket import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from io import FileIO
from os import unlink as _unlink  # This is bound now, because tests patch `os`.

from . import syscall_filter as markers
from . import syscall_messages as messages
from .file_accesses import Observation
from .syscall_filter import Kernel, Unobservable
from .syscall_memory import lend_memory_access
from .syscall_messages import SUPERVISOR_NAME

__all__ = ["SUPERVISOR_NAME", "Observer", "Unobservable", "lend_memory_access"]

_ENDED = "the process that observes system calls has ended early"
_NESTED = "another run of Lanes already observes these system calls"
_SUPERVISOR_VARIABLES = ("LD_LIBRARY_PATH", "LANG", "LC_ALL", "LC_CTYPE")
# This imports the supervisor without the package around it, whose name differs between Lanes and a job.
_BOOTSTRAP = (
    "import sys; package = sys.modules['observer'] = type(sys)('observer'); package.__path__ = sys.argv[1:2]; "
    "from observer.syscall_supervisor import main; main()"
)


class Observer:
    """A client of one supervising process, whose id is `pid`."""

    def __init__(self, pid: int, token: int, folder: str) -> None:
        self.pid = pid
        self.handle = f"{pid}:{token}:{folder}"
        self._token = token
        self._folder = folder
        self._kernel = Kernel()
        self._pause = _Switch(self._kernel, token, markers.PAUSE)
        self._resume = _Switch(self._kernel, token, markers.RESUME)

    @classmethod
    def start(cls, folder: str) -> Observer:
        """Start the supervising process. `folder` is a private one, for scratch files."""
        if Kernel().mark(markers.PING) == 0:
            raise Unobservable(_NESTED)
        folder = os.path.abspath(folder)
        token = int.from_bytes(os.urandom(7), "little")
        try:
            os.makedirs(folder, exist_ok=True)
            report = _start_supervisor(folder, token)
        except OSError as error:
            raise Unobservable(f"the process that observes system calls could not start ({error})") from None
        return cls(int(_accepted(report)), token, folder)

    @classmethod
    def attach(cls, handle: str) -> Observer:
        """Return a client for the observer that has this `handle`. It must already observe the caller."""
        pid, token, folder = handle.split(":", 2)
        observer = cls(int(pid), int(token), folder)
        observer._command(markers.HELLO)
        return observer

    def observe_this_process(self) -> None:
        """Observe all threads of this process and all its future descendants, for good.

        This works between fork and exec. After `Unobservable`, the process is not filtered, and `finish` will report a
        blind spot.
        """
        with self._request(messages.OBSERVE) as connection:
            _accepted(connection.recv(1024))
            if self._kernel.mark(markers.PING) == 0:
                raise Unobservable(_NESTED)
            flags = markers.ADOPTS_ORPHANS if self._kernel.adopts_orphans() else 0
            if self._kernel.install_filter(connection.fileno()):
                flags |= markers.LOST_PRIVILEGES
        self._command(markers.HELLO, flags)

    def begin_scope(self) -> None:
        """Attribute the calls of this process, and of the descendants that it starts from now on, to a new scope."""
        self._command(markers.BEGIN_SCOPE)

    def end_scope(self) -> Observation:
        """Return what the scope that this process began has used.

        From now on, the calls of this process and of its new descendants are not recorded. Those of the descendants
        that are already running count for every open scope.
        """
        path = f"{self._folder}/{self._token}-{self._command(markers.END_SCOPE)}"
        try:
            with FileIO(path) as file:
                data = file.readall()
            _unlink(path)
        except OSError as error:
            raise Unobservable(f"the observation could not be read ({error})") from None
        return _parse(data)

    def paused(self) -> AbstractContextManager[None]:
        """Return a context in which this thread's calls are not recorded. Other threads and children are not paused."""
        return self._pause

    def resumed(self) -> AbstractContextManager[None]:
        """Return a context in which this thread's calls are recorded, even inside `paused`."""
        return self._resume

    def finish(self) -> Observation:
        """Return all that was seen outside scopes, and end the supervisor.

        If an observed process is still running, the supervisor stays to let its calls through, and ends after it.
        """
        with self._request(messages.FINISH) as connection:
            answer = _accepted(messages.receive_all(connection))
        if answer.startswith(messages.ENDING):
            with suppress(ChildProcessError):  # It is a child only of a process that adopts orphans.
                os.waitpid(self.pid, 0)
        return _parse(answer[1:])

    def close(self) -> None:
        """End the supervisor as `finish` does, unless it has ended already."""
        with suppress(Unobservable):
            self.finish()

    def _command(self, command: int, flags: int = 0) -> int:
        answer = self._kernel.mark(command, self._token, flags)
        if answer >= 0:
            return answer
        if self._kernel.mark(markers.PING) == 0:
            raise Unobservable("the process that observes system calls has no record of this scope")
        raise Unobservable(f"{_ENDED}, or does not observe this process")

    @contextmanager
    def _request(self, request: bytes) -> Iterator[socket]:
        try:
            with closing(messages.connect(f"{SUPERVISOR_NAME}-{self._token}")) as connection:
                messages.send(connection, request)
                yield connection
        except OSError:
            raise Unobservable(_ENDED) from None


class _Switch:
    """Pauses or resumes recording for a block. If the supervisor has ended, `end_scope` is the one to say so."""

    def __init__(self, kernel: Kernel, token: int, command: int) -> None:
        self._mark = kernel.mark
        self._token = token
        self._command = command

    def __enter__(self) -> None:
        self._mark(self._command, self._token)

    def __exit__(self, *_: object) -> None:
        self._mark(markers.RESTORE, self._token)


def _start_supervisor(folder: str, token: int) -> bytes:
    """Start the supervisor, and return its report."""
    options = ["-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", *(["-B"] if sys.dont_write_bytecode else [])]
    package = os.path.dirname(__spec__.origin or "")
    argv = [sys.executable, *options, "-c", _BOOTSTRAP, package, folder, str(token), str(os.getpid())]
    env = {name: os.environ[name] for name in _SUPERVISOR_VARIABLES if name in os.environ}
    reader, writer = os.pipe()
    streams = [
        (os.POSIX_SPAWN_DUP2, writer, 1),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0),
        (os.POSIX_SPAWN_DUP2, 0, 2),
    ]
    with FileIO(reader) as report:
        try:
            child = os.posix_spawn(sys.executable, argv, env, file_actions=streams, setsigmask=signal.valid_signals())
        finally:
            os.close(writer)
        with suppress(ChildProcessError):  # SIGCHLD may be ignored.
            os.waitpid(child, 0)
        return report.read(1024)


def _accepted(answer: bytes) -> bytes:
    if not answer.startswith(messages.OK):
        raise Unobservable(answer.decode(errors="replace") or _ENDED)
    return answer[1:]


def _parse(data: bytes) -> Observation:
    try:
        return Observation.from_json(marshal.loads(data))
    except (EOFError, ValueError, TypeError):
        raise Unobservable(_ENDED) from None
