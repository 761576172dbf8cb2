"""Makes a pytest process write the stacks of its threads to a file when Lanes asks for them, at a timeout."""

from __future__ import annotations

import faulthandler
import os
import signal

from .pytest_stream import Stream


def dump_stacks_on_request(path: str) -> None:
    """Append the stacks of all threads to the file whenever the process gets SIGURG.

    The handler stays until the process ends, because a thread that a test has left may hang the interpreter's exit.
    """
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    faulthandler.register(signal.SIGURG, descriptor, chain=True)
    # faulthandler writes a few bytes at a time, so the stacks of two processes in one file would be unreadable.
    # Lanes gets the stacks of a forked child as it gets those of any other Python process.
    os.register_at_fork(after_in_child=lambda: faulthandler.unregister(signal.SIGURG))


class NodeStacks:
    """A pytest plugin that gives a process of xdist or of a pool its own file for stacks, and reports its test."""

    def __init__(self, path: str, stream: Stream) -> None:
        self._stream = stream
        self._process = os.getpid()
        dump_stacks_on_request(f"{path}-{self._process}")
        stream.write_assigned("", self._process)  # The process may hang before its first test, as it collects.

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._stream.write_assigned(nodeid, self._process)
