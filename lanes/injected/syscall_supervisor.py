"""Is the program of the supervising process, which `syscall_observer.Observer` starts.

It ends when no filtered process is left, and its starter has finished or ended. It must not end earlier, because every
intercepted call of a surviving process would then fail with ENOSYS.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import gc
import os
import resource
import select
import sys
from _thread import start_new_thread
from contextlib import suppress

from . import syscall_messages as messages
from .syscall_filter import Kernel, Unobservable
from .syscall_listener import Dispatcher, continue_one_call, has_ended
from .syscall_memory import open_memory
from .syscall_processes import start_time_of

_PROBE_SECONDS = 30
_STARTER_CHECK_SECONDS = 0.2


def main() -> None:
    """Report on standard output whether observing works here, and then serve. All signals are blocked already."""
    folder, token, starter = sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
    if os.fork():  # The starter reaps this process at once, so that it has no child to wait for.
        os._exit(0)
    os.setsid()
    os.chdir("/")
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2:
            with suppress(OSError):
                os.close(descriptor)
    with suppress(OSError, ValueError):  # Each running process needs a descriptor.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    gc.disable()  # The records hold no cycles.
    try:
        kernel = Kernel()
        kernel.set_process_name(messages.SUPERVISOR_NAME)
        _probe(kernel)
        supervisor = Supervisor(Dispatcher(kernel, token, folder), token, starter)
    except (Unobservable, OSError) as error:
        os.write(1, str(error).encode())
        os._exit(1)
    os.write(1, messages.OK + b"%d" % os.getpid())
    os.dup2(2, 1)
    supervisor.accept_requests()


def _probe(kernel: Kernel) -> None:
    """Observe one call of a child, because a process that has installed a filter can never remove it."""
    if os.readlink("/proc/self") != str(os.getpid()):
        raise Unobservable("/proc shows the processes of another namespace")
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    ours, theirs = _socket.socketpair()
    child = os.fork()
    if not child:
        try:
            kernel.install_filter(theirs.fileno())
            os.stat("/")
            os._exit(0)
        except Unobservable as error:
            messages.send(theirs, b" " + str(error).encode())
        finally:
            os._exit(1)
    theirs.close()
    try:
        listener = messages.receive_descriptor(ours)
        if listener is None:
            raise Unobservable(messages.receive_all(ours).decode() or "this system forbids seccomp filters")
        if select.select([listener], [], [], _PROBE_SECONDS)[0] and not has_ended(listener, 0):
            continue_one_call(listener)
            select.select([ours], [], [], _PROBE_SECONDS)
        os.close(listener)
    finally:
        ours.close()
        status = os.waitpid(child, 0)[1]
    if status:
        raise Unobservable("this system's seccomp cannot let an intercepted call continue")


class Supervisor:
    def __init__(self, dispatcher: Dispatcher, token: int, starter: int) -> None:
        self._dispatcher = dispatcher
        self._server = messages.listen(f"{messages.SUPERVISOR_NAME}-{token}")
        self._starter = starter
        self._starter_start_time = start_time_of(starter)
        self._is_finished = False
        self._requests = 0  # A request to observe lasts until the last process under its filter has ended.
        self._asked = 0
        self._listeners: list[int] = []

    def accept_requests(self) -> None:
        while True:
            with suppress(OSError, RuntimeError):  # Running out of descriptors or threads must not end the process.
                if select.select([self._server], [], [], _STARTER_CHECK_SECONDS)[0]:
                    self._accept()
            with self._dispatcher.lock:
                self._exit_if_unneeded()

    def _accept(self) -> None:
        with self._dispatcher.lock:
            connection = messages.accept(self._server)
            start_new_thread(self._answer, (connection,))
            self._requests += 1

    def _exit_if_unneeded(self) -> None:
        if self._requests:
            return
        start_time = start_time_of(self._starter)
        if self._is_finished or start_time is None or start_time != self._starter_start_time:
            os._exit(0)

    def _answer(self, connection: _socket.socket) -> None:
        try:
            pid = messages.peer_of(connection)
            request = connection.recv(1)
            if request == messages.OBSERVE:
                self._observe(connection, pid)
            elif request == messages.FINISH:
                self._finish(connection)
        except OSError:
            pass  # The client sees the connection close.
        finally:
            connection.close()
            with self._dispatcher.lock:
                self._requests -= 1
                self._exit_if_unneeded()

    def _observe(self, connection: _socket.socket, pid: int) -> None:
        with self._dispatcher.lock:
            self._asked += 1
        obstacle = _obstacle(pid)
        if obstacle:
            messages.send(connection, obstacle.encode())
            return
        with self._dispatcher.lock:
            self._dispatcher.processes.add_root(pid)
        messages.send(connection, messages.OK)
        listener = messages.receive_descriptor(connection)
        if listener is None:
            return
        with self._dispatcher.lock:
            self._listeners.append(listener)
        try:
            start_new_thread(self._dispatcher.serve, (listener,))
        except RuntimeError:
            self._dispatcher.serve(listener)
        while not has_ended(listener, None):
            pass
        # A starter that has observed itself is gone by now, although /proc may show it for a moment longer.
        self._is_finished |= pid == self._starter

    def _finish(self, connection: _socket.socket) -> None:
        with self._dispatcher.lock:
            observation = self._dispatcher.processes.outermost.observation
            if len(self._listeners) < max(self._asked, 1):
                observation.add_blind_spot("one of its commands ran unobserved")
            data = self._dispatcher.serialize(observation)
            self._dispatcher.recorder.stop_reason = "the observation had already ended"
            self._is_finished = True
            is_ending = all(has_ended(listener, 0) for listener in self._listeners)
        messages.send(connection, messages.OK + (messages.ENDING if is_ending else messages.STAYING) + data)
        if is_ending:
            os._exit(0)


def _obstacle(pid: int) -> str | None:
    """Return why the calls of a process could not be understood, if there is a reason."""
    try:
        os.close(open_memory(pid))
        for name in ("root", "ns/mnt"):
            if not os.path.samefile(f"/proc/{pid}/{name}", f"/proc/self/{name}"):
                return "the process sees other files than the observer does"
    except OSError as error:
        return f"this system does not let the observer read another process's memory ({error.strerror})"
    return None
