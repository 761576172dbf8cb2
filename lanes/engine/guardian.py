"""Starts the guardian: a process that finishes a run's teardown and reports if the main process dies."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from lanes.engine.bug_report import exit_on_error
from lanes.engine.cancellation import record_stop
from lanes.secrets.masker import Masker
from lanes.system import processes


class Guardian(Struct, frozen=True):
    """A running guardian. It waits until every process has closed `descriptor`, the writing end of its pipe."""

    pid: int
    descriptor: int


@contextmanager
def guarded(finish: Callable[[], object], masker: Masker) -> Iterator[Guardian]:
    """Start a guardian, which calls `finish` if the block raises or this process is killed.

    Each slot holds the guardian's pipe open, so `finish` runs only after the slots have torn their jobs down.
    """
    reader, writer = os.pipe()

    def watch() -> None:
        with exit_on_error("the process that finishes a killed run", masker):
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda *_: None)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.read(reader, 1)  # Nothing is ever written, so this returns once every writer has closed the pipe.
            record_stop()  # This limits the wait for a hung Docker daemon, which would delay the reports.
            finish()

    started_reader, started_writer = os.pipe()
    pid = processes.fork(watch, close=[writer, started_reader, started_writer])
    os.close(reader)
    os.close(started_writer)
    try:
        # Until the guardian has a session of its own, a SIGKILL for this process group would end it too.
        with open(started_reader, "rb", buffering=0) as started:
            started.read(1)
        yield Guardian(pid, writer)
        processes.send(pid, signal.SIGKILL)
    finally:
        os.close(writer)
        processes.wait_for(pid)
