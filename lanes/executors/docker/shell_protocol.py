"""Talks to a shell inside a container, which reads scripts from its standard input.

Text that is sent this way, such as a secret, appears in no container setting and on no command line. A script also
takes about a millisecond, where `docker exec` takes a hundred.

The shell prints each script's exit status after a marker in its own output. Lanes cannot wait for the end of the stream
instead, because a background child keeps the stream open.
"""

from __future__ import annotations

import math
import os
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from lanes.executors.docker.client.api_errors import ShellEnded

if TYPE_CHECKING:
    from docker import APIClient

    from lanes.executors.docker.client.socket_client import SocketClient
    from lanes.executors.docker.client.sockets import DaemonSocket


SH = "/bin/sh"
STDOUT = 1
STDERR = 2
Sink = Callable[[int, bytes], object]  # It receives the channel, STDOUT or STDERR, and a chunk of output.

_HEADER = struct.Struct(">BxxxL")  # Docker starts each frame with its channel and its size.
_CHUNK_BYTES = 1 << 16
_STATUS_DIGITS = 3


def write_all(descriptor: int, data: bytes) -> None:
    """Write all of `data` to a descriptor. If its reader has gone, drop the rest."""
    with suppress(BrokenPipeError):
        while data:
            data = data[os.write(descriptor, data) :]


def exit_code(api: APIClient, exec_id: str, deadline: float = math.inf) -> int | None:
    """Wait for a `docker exec` process, and return its exit code, or None if it still runs at the deadline."""
    while (state := api.exec_inspect(exec_id))["Running"] or state["ExitCode"] is None:
        if time.monotonic() > deadline:
            return None
        time.sleep(0.05)
    return int(state["ExitCode"])


class Stream:
    """A connection to the standard input and output of a process in a container."""

    def __init__(self, connection: Any) -> None:
        # The SDK's response object closes the socket when it is garbage-collected, so a reference to it is kept.
        # See `_get_raw_response_socket` in https://github.com/docker/docker-py/blob/main/docker/api/client.py
        self._owner = getattr(connection, "_response", connection)
        self.socket: DaemonSocket = getattr(connection, "_sock", connection)
        self.socket.settimeout(None)

    @classmethod
    def attach(cls, api: APIClient | SocketClient, container: str) -> Self:
        """Connect to a container's main process. Call this before the container starts, so that no output is lost."""
        return cls(api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}))

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Yield the channel and the data of each chunk of output, until the stream ends."""
        while len(header := self._read(_HEADER.size)) == _HEADER.size:
            channel, size = _HEADER.unpack(header)
            yield channel, self._read(size)

    def forward_input(self, descriptor: int) -> None:
        """Send everything that can be read from `descriptor` to the process, and then close the process's input."""
        with suppress(OSError):
            while data := os.read(descriptor, _CHUNK_BYTES):
                self.socket.sendall(data)
            # This calls the base class, because a TLS socket's own `shutdown` would also end the reading.
            socket.socket.shutdown(self.socket, socket.SHUT_WR)

    def _read(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer if the stream ends first."""
        data = b""
        while len(data) < size:
            more = self.socket.recv(size - len(data))
            if not more:
                break
            data += more
        return data

    def close(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # This wakes a thread that is blocked in a read.
        self._owner.close()


class StatusFinder:
    """Separates a script's output from the marker and exit status that the shell prints after it.

    It reads either standard output or standard error, and copes with a marker that is split between chunks.
    """

    def __init__(self, marker: bytes) -> None:
        self._marker = marker
        self.held = b""  # The end of the output so far, which may be the start of the marker.
        self.status: int | None = None

    def feed(self, data: bytes) -> bytes:
        """Take the next chunk, and return the script's output in it. A possible start of the marker is held back."""
        data = self.held + data
        self.held = b""
        before, marker, after = data.partition(self._marker)
        if len(after) >= _STATUS_DIGITS:
            self.status = int(after[:_STATUS_DIGITS])
            return before + after[_STATUS_DIGITS:]
        # The chunk may end in the middle of the marker or the status. That part is held back for the next call.
        start = len(before) if marker else data.rfind(self._marker[:1])
        if start >= 0 and self._marker.startswith(data[start : start + len(self._marker)]):
            self.held = data[start:]
            return data[:start]
        return data


class Shell:
    """A shell in a container that runs one script at a time."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._marker = f"\x1e{os.urandom(8).hex()}"
        self.is_busy = False  # This stays true if the wait for a script is interrupted.

    @classmethod
    def attach(cls, api: APIClient | SocketClient, container: str) -> Self:
        """Connect to the shell that is the container's main process."""
        return cls(Stream.attach(api, container))

    @classmethod
    def start_in(cls, api: APIClient, container: str) -> Self:
        """Start another shell in a running container, and connect to it."""
        exec_id = api.exec_create(container, [SH], stdin=True)["Id"]
        return cls(Stream(api.exec_start(exec_id, socket=True)))

    def run(self, script: str, sink: Sink) -> int:
        """Run a script, pass its output to `sink`, and return its exit status.

        Raise `ShellEnded` if the shell ends before the script does.
        """
        if self.is_busy:
            raise TimeoutError("the container does not answer")
        self.is_busy = True
        report = f"printf '{self._marker}%0{_STATUS_DIGITS}d'"
        finders = {channel: StatusFinder(self._marker.encode()) for channel in (STDOUT, STDERR)}
        with suppress(ConnectionError):
            self.stream.socket.sendall(os.fsencode(f"{{ {script}\n}} </dev/null; {report} $?; {report} 0 >&2\n"))
            for channel, data in self.stream.frames():
                if output := finders[channel].feed(data):
                    sink(channel, output)
                status = finders[STDOUT].status
                if status is not None and finders[STDERR].status is not None:
                    self.is_busy = False
                    return status
        self.is_busy = False
        for channel, finder in finders.items():
            sink(channel, finder.held)
        raise ShellEnded("the container's shell has ended")

    def ask(self, script: str, seconds: float) -> bytes:
        """Run a script, and return its standard output. Raise `TimeoutError` after `seconds` without output."""
        output = {STDOUT: bytearray(), STDERR: bytearray()}
        self.stream.socket.settimeout(seconds)
        self.run(script, lambda channel, data: output[channel].extend(data))
        return bytes(output[STDOUT])

    def close(self) -> None:
        self.stream.close()
