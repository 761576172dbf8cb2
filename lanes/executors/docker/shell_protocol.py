"""A shell inside a container that takes its scripts on standard input.

What goes this way is in no launch setting and on no command line, and it takes a millisecond where an exec takes
a hundred. The shell reports each script's status in its own output, because the end of the stream means nothing:
a background child keeps it open.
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

    from lanes.executors.docker.client.socket_client import LocalClient
    from lanes.executors.docker.client.sockets import DaemonSocket


SH = "/bin/sh"
STDOUT, STDERR = 1, 2
Sink = Callable[[int, bytes], object]

_HEADER = struct.Struct(">BxxxL")
_STATUS_DIGITS = 3


def write_all(descriptor: int, data: bytes) -> None:
    with suppress(BrokenPipeError):
        while data:
            data = data[os.write(descriptor, data) :]


def exit_code(api: APIClient, exec_id: str, deadline: float = math.inf) -> int | None:
    """None if it still runs at the deadline."""
    while (state := api.exec_inspect(exec_id))["Running"] or state["ExitCode"] is None:
        if time.monotonic() > deadline:
            return None
        time.sleep(0.05)
    return int(state["ExitCode"])


class Stream:
    """A connection that the daemon has handed over to a process."""

    def __init__(self, handed_over: Any) -> None:
        self._owner = getattr(handed_over, "_response", handed_over)  # closes the connection when it is collected
        self.socket: DaemonSocket = getattr(handed_over, "_sock", handed_over)
        self.socket.settimeout(None)

    def frames(self) -> Iterator[tuple[int, bytes]]:
        while len(header := self._read(_HEADER.size)) == _HEADER.size:
            channel, size = _HEADER.unpack(header)
            yield channel, self._read(size)

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size and (more := self.socket.recv(size - len(data))):
            data += more
        return data

    def close(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # wakes a thread that is reading
        self._owner.close()


class StatusFinder:
    """Takes a status out of one channel's output, wherever the pieces were cut."""

    def __init__(self, marker: bytes) -> None:
        self._marker = marker
        self.held = b""
        self.status: int | None = None

    def feed(self, data: bytes) -> bytes:
        data, self.held = self.held + data, b""
        before, found, after = data.partition(self._marker)
        if len(after) >= _STATUS_DIGITS:
            self.status = int(after[:_STATUS_DIGITS])
            return before + after[_STATUS_DIGITS:]
        start = len(before) if found else data.rfind(self._marker[:1])
        if start >= 0 and self._marker.startswith(data[start : start + len(self._marker)]):
            data, self.held = data[:start], data[start:]
        return data


class Shell:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._marker = f"\x1e{os.urandom(8).hex()}"
        self.owes_answer = False

    @classmethod
    def attach(cls, api: APIClient | LocalClient, container: str) -> Self:
        """To the container's main process."""
        return cls(Stream(api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})))

    @classmethod
    def beside(cls, api: APIClient, container: str) -> Self:
        exec_id = api.exec_create(container, [SH], stdin=True)["Id"]
        return cls(Stream(api.exec_start(exec_id, socket=True)))

    def run(self, script: str, sink: Sink) -> int:
        """Returns once `sink` has all that the script wrote. Raises `ShellEnded` if the shell ends first."""
        if self.owes_answer:
            raise TimeoutError("the container does not answer")
        self.owes_answer = True
        report = f"printf '{self._marker}%0{_STATUS_DIGITS}d'"
        finders = {channel: StatusFinder(self._marker.encode()) for channel in (STDOUT, STDERR)}
        with suppress(ConnectionError):
            self.stream.socket.sendall(os.fsencode(f"{{ {script}\n}} </dev/null; {report} $?; {report} 0 >&2\n"))
            for channel, data in self.stream.frames():
                if output := finders[channel].feed(data):
                    sink(channel, output)
                if (status := finders[STDOUT].status) is not None and finders[STDERR].status is not None:
                    self.owes_answer = False
                    return status
        self.owes_answer = False
        for channel, finder in finders.items():
            sink(channel, finder.held)
        raise ShellEnded("the container's shell has ended")

    def ask(self, script: str, seconds: float) -> bytes:
        """The script's standard output. Raises `TimeoutError` after that long a silence."""
        output = {STDOUT: bytearray(), STDERR: bytearray()}
        self.stream.socket.settimeout(seconds)
        self.run(script, lambda channel, data: output[channel].extend(data))
        return bytes(output[STDOUT])

    def close(self) -> None:
        self.stream.close()
