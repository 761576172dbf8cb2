"""The guardian: a process that waits for the run's other processes to end, and finishes what they have not."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lanes.engine.cancellation import note_stop
from lanes.system import processes


@contextmanager
def guarded(finish: Callable[[], object]) -> Iterator[int]:
    """Every process forked inside the block holds the guardian's pipe open, and no job's process does."""
    pipe, inlet = os.pipe()

    def watch() -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.read(pipe, 1)
        note_stop()  # so that a hung Docker daemon cannot keep the reports waiting
        finish()

    pid = processes.fork(watch, close=[inlet])
    os.close(pipe)
    try:
        yield pid
        processes.send(pid, signal.SIGKILL)
    finally:
        os.close(inlet)
        processes.wait_for(pid)
