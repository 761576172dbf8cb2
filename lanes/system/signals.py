"""Waits for descriptors and signals together, blocks signals, and sets alarms."""

import fcntl
import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FrameType

Handler = Callable[[int, FrameType | None], None]


class Waiter:
    """Waits until a descriptor is readable or a signal is handled, even a signal that came just before the wait."""

    def __init__(self) -> None:
        self.descriptors = os.pipe()
        self._wakeup_reader, self._wakeup_writer = self.descriptors
        for descriptor in self.descriptors:
            os.set_blocking(descriptor, False)

    @contextmanager
    def handling(self, handlers: Mapping[int, Handler]) -> Iterator[None]:
        """Install the handlers and unblock all signals for the block. The waiter cannot be used after the block.

        The earlier handlers are restored afterwards, because a lane may run inside a Nox process.
        """
        earlier = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        wakeup = signal.set_wakeup_fd(self._wakeup_writer, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        try:
            yield
        finally:
            signal.set_wakeup_fd(wakeup)
            for number, handler in earlier.items():
                signal.signal(number, handler)
            for descriptor in self.descriptors:
                os.close(descriptor)

    def readable(self, descriptors: Iterable[int], seconds: float | None) -> list[int]:
        """Wait for up to `seconds`, or without a limit for None, and return the descriptors that are readable."""
        poll = select.poll()
        for descriptor in (*descriptors, self._wakeup_reader):
            poll.register(descriptor, select.POLLIN)
        milliseconds = None if seconds is None else max(0, seconds * 1000)
        ready = [descriptor for descriptor, _ in poll.poll(milliseconds)]
        if self._wakeup_reader in ready:
            ready.remove(self._wakeup_reader)
            os.read(self._wakeup_reader, 4096)
        return ready


@contextmanager
def signals_blocked() -> Iterator[None]:
    """Delay every signal to the current thread until the block has ended."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def alarm_in(seconds: float) -> None:
    """Have SIGALRM sent to this process once, after `seconds`. A value of 0 cancels the alarm."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def signal_at_end_of(pipe: int, number: int) -> None:
    """Start a thread that sends this process the signal `number` once every writer has closed the pipe.

    Call this with signals blocked. The waiting thread inherits that mask, so signals keep going to the main thread.
    """

    def wait() -> None:
        os.read(pipe, 1)
        os.kill(os.getpid(), number)

    threading.Thread(target=wait, daemon=True).start()


def enlarge_pipe(pipe: int) -> None:
    """Enlarge a pipe's buffer to 1 MiB on Linux, so that a job that prints a lot needs fewer reads."""
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)
