"""Starts the workers of a pool from a process of its own, which kills them all as soon as the controller is gone.

For forked workers, the server is a fork of the controller, and keeps the state that the controller had at that moment.
For fresh workers, it is a new interpreter, because forking the controller is not safe then.
"""

from __future__ import annotations

import _socket
import os
import select
import signal
import socket
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress

from .pytest_pool_channel import PACKAGE_PARENT, Channel

_GRACE_SECONDS = 5
_Socket = socket.socket  # It is bound now, because pytest-socket replaces it.


class WorkerServer:
    """The controller's handle on the server.

    `events` yields ("started", serial, process id) and ("exited", serial, exit code). Serials count workers from 0.
    """

    def __init__(self, connection: socket.socket, wait: Callable[[], object], is_fresh: bool) -> None:
        self.events = Channel(os.dup(connection.fileno()))
        self.is_fresh = is_fresh
        self._connection = connection
        self._wait = wait

    def start_worker(self) -> Channel:
        """Have a worker started, and return the channel to it."""
        ours, theirs = _socket_pair()
        with theirs:
            socket.send_fds(self._connection, [b"."], [theirs.fileno()])
        return Channel(ours.detach())

    def close(self) -> None:
        """End the server, and with it any worker that is left. Closing again does nothing."""
        if self._connection.fileno() < 0:
            return
        with suppress(OSError):  # Unlike closing, this works even if a forked process still has the socket.
            self._connection.shutdown(socket.SHUT_RDWR)
        self._connection.close()
        self.events.close()
        with suppress(ChildProcessError):  # A conftest.py may reap all children, or ignore SIGCHLD.
            self._wait()


def fork_server(after_fork: Callable[[], None]) -> WorkerServer | Channel:
    """Fork a server, and return its handle. Like `os.fork`, the call also returns in each worker, with its channel.

    The server and each worker call `after_fork` first.
    """
    ours, theirs = _socket_pair()
    flush_output()
    process = _fork_quietly()
    if process:
        theirs.close()
        return WorkerServer(ours, lambda: os.waitpid(process, 0), is_fresh=False)
    ours.close()
    return _serve(theirs, after_fork)


def spawn_server() -> WorkerServer:
    """Start a server whose workers each wait for a message with a folder, a command and its environment, and run it."""
    import subprocess

    ours, theirs = _socket_pair()
    code = f"import sys; sys.path[0] = {PACKAGE_PARENT!r}; import {__name__} as server; server.serve_fresh()"
    # No module of the project, and no `sitecustomize`, may load in the server.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON") or name == "PYTHONHOME"}
    with theirs:
        command = [sys.executable, "-S", "-B", "-c", code, str(theirs.fileno())]
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=env)
    return WorkerServer(ours, process.wait, is_fresh=True)


def serve_fresh() -> None:
    """Run the server that `spawn_server` has started. A worker's last argument is the descriptor of its channel."""
    os.set_inheritable(int(sys.argv[1]), False)
    channel = _serve(socket.socket(fileno=int(sys.argv[1])), after_fork=lambda: None)
    folder, command, environment = channel.receive()
    os.set_inheritable(channel.fileno(), True)
    os.chdir(folder)
    os.execve(command[0], [*command, str(channel.fileno())], environment)


def flush_output() -> None:
    """Write out what the standard streams have buffered. A fork would repeat it, and `os._exit` would lose it."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]


def _fork_quietly() -> int:
    """Fork without Python's warning about threads. `ForkHazards` has found any that there are to be harmless."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    """Return two connected sockets that block, even if a conftest.py has set a default timeout or forbidden sockets."""
    first, second = (_Socket(fileno=end.detach()) for end in _socket.socketpair())
    first.setblocking(True)
    second.setblocking(True)
    return first, second


def _serve(connection: socket.socket, after_fork: Callable[[], None]) -> Channel:
    """Fork a worker for each request, and return only in the workers. The server never runs its caller's code."""
    try:
        after_fork()
        if channel := _Server(connection).run():
            after_fork()
            return channel
    except (ConnectionError, KeyboardInterrupt):
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(0)


class _Server:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._events = Channel(os.dup(connection.fileno()))
        self._serials: dict[int, int] = {}  # The process id of each running worker maps to its serial.
        self._started = 0
        self._signals, self._signals_writer = os.pipe()
        os.set_blocking(self._signals_writer, False)
        self._earlier_wakeup = signal.set_wakeup_fd(self._signals_writer)
        self._is_terminated = False
        # A worker's exit has to wake the server up. The other signals must not end it while the workers clean up.
        self._earlier_handlers = {
            number: signal.signal(number, self._on_signal) for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM)
        }

    def _on_signal(self, number: int, frame: object) -> None:
        self._is_terminated |= number == signal.SIGTERM

    def run(self) -> Channel | None:
        """Return the channel in each new worker, and None in the server once the controller is gone."""
        try:
            while True:
                ready, _, _ = select.select([self._connection.fileno(), self._signals], [], [])
                if self._signals in ready:
                    os.read(self._signals, 4096)
                    for serial, code in self._reap():
                        self._events.send("exited", serial, code)
                if self._connection.fileno() in ready:
                    _, descriptors, _, _ = socket.recv_fds(self._connection, 1, 1)
                    if not descriptors:
                        return None
                    if channel := self._fork(descriptors[0]):
                        return channel
        finally:
            self._end_workers()

    def _end_workers(self) -> None:
        """Kill the workers. If the whole process group has got SIGTERM, their handlers first get some time."""
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._is_terminated and self._serials and time.monotonic() < deadline:
            time.sleep(0.01)
            self._reap()
        for process in self._serials:
            os.kill(process, signal.SIGKILL)
        for process in self._serials:
            os.waitpid(process, 0)

    def _fork(self, descriptor: int) -> Channel | None:
        process = _fork_quietly()
        if process:
            os.close(descriptor)
            self._serials[process] = self._started
            self._events.send("started", self._started, process)
            self._started += 1
            return None
        self._serials.clear()
        signal.set_wakeup_fd(self._earlier_wakeup)
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        self._connection.close()
        self._events.close()
        os.close(self._signals)
        os.close(self._signals_writer)
        os.set_inheritable(descriptor, False)
        return Channel(descriptor)

    def _reap(self) -> list[tuple[int, int]]:
        """Return the serial and exit code of each worker that has exited since the last call."""
        exits = []
        for process in list(self._serials):
            ended, status = os.waitpid(process, os.WNOHANG)
            if ended:
                exits.append((self._serials.pop(process), os.waitstatus_to_exitcode(status)))
        return exits
