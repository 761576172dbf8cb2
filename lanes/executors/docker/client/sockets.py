"""Provides sockets that give up on the Docker daemon if it stays silent while the run is being cancelled.

A socket's own timeout cannot do that: it is fixed when a wait begins, and the stop may come later. Only silence
counts, so Lanes waits for a slow daemon that keeps answering until all evidence is saved.
"""

import socket
import time
from collections.abc import Callable
from typing import Any, TypeVar

from lanes.engine.cancellation import stop_time

T = TypeVar("T")

# A stop has to end within 15 seconds, of which masking and the reports need a few.
_MIN_WAIT_AFTER_STOP = 10.0
_MAX_SILENCE_AFTER_STOP = 7.0
_POLL_SECONDS = 0.2

# The `stop_time` of the run during which this process gave up on the daemon. It is a time and not a flag, so that it
# does not affect a later run in the same process.
_given_up_at_stop: float | None = None


def give_up_if_stopping() -> None:
    """If the run is stopping, make every later Docker request of this process fail at once instead of waiting."""
    global _given_up_at_stop
    _given_up_at_stop = stop_time()


def raise_if_silent_too_long(silent_since: float) -> None:
    """Raise `TimeoutError` if the run is stopping and the daemon has been silent for too long.

    `silent_since` is when the wait for the daemon began, by `time.monotonic`.
    """
    stopped = stop_time()
    if stopped is None:
        return
    deadline = max(stopped + _MIN_WAIT_AFTER_STOP, silent_since + _MAX_SILENCE_AFTER_STOP)
    if _given_up_at_stop == stopped or time.monotonic() > deadline:
        give_up_if_stopping()
        raise TimeoutError("it did not answer while the run was stopping")


class DaemonSocket(socket.socket):
    """A socket to the Docker daemon that stops waiting if the run is stopping and the daemon stays silent.

    It waits in short steps, and calls `raise_if_silent_too_long` before each step.
    """

    # Set this on a socket that carries a command's output, because its silence says nothing about the daemon.
    may_be_silent = False
    _time_limit: float | None = None

    @staticmethod
    def take_over(connected: socket.socket, timeout: float | None) -> "DaemonSocket":
        """Move a socket's connection into a new `DaemonSocket`. The old socket object is unusable afterwards."""
        adopted = DaemonSocket(fileno=connected.detach())
        adopted.settimeout(timeout)
        return adopted

    def settimeout(self, value: float | None) -> None:
        self._time_limit = value
        super().settimeout(_POLL_SECONDS if value is None else min(value, _POLL_SECONDS))

    def gettimeout(self) -> float | None:
        return self._time_limit

    def recv(self, *arguments: Any) -> bytes:
        return self._wait_for(super().recv, *arguments)

    def recv_into(self, *arguments: Any) -> int:
        return self._wait_for(super().recv_into, *arguments)

    def send(self, *arguments: Any) -> int:
        return self._wait_for(super().send, *arguments)

    def sendall(self, data: Any, flags: int = 0) -> None:
        unsent = memoryview(data).cast("B")
        while unsent:
            unsent = unsent[self.send(unsent, flags) :]

    def _wait_for(self, transfer: Callable[..., T], *arguments: Any) -> T:
        """Repeat a send or receive until it succeeds, the timeout is over, or `raise_if_silent_too_long` raises."""
        started = time.monotonic()
        while True:
            if not self.may_be_silent:
                raise_if_silent_too_long(started)
            try:
                return transfer(*arguments)
            except TimeoutError as error:
                is_overdue = self._time_limit is not None and time.monotonic() >= started + self._time_limit
                if error.errno or is_overdue:  # An error number means that the kernel has given the connection up.
                    raise


def connect_to_path(path: str, timeout: float | None) -> DaemonSocket:
    """Return a connection to the Unix socket at `path`."""
    connection = DaemonSocket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(path)
    except OSError:
        connection.close()
        raise
    return connection
