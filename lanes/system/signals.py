"""Waiting for descriptors and signals at once."""

import os
import select
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FrameType

Handler = Callable[[int, FrameType | None], None]


class Waiter:
    """A handled signal ends the wait, even one that arrives just before it."""

    def __init__(self) -> None:
        self.descriptors = self._wakeup, self._poke = os.pipe()
        for descriptor in self.descriptors:
            os.set_blocking(descriptor, False)

    @contextmanager
    def handling(self, handlers: Mapping[int, Handler]) -> Iterator[None]:
        """Puts back the earlier handlers afterwards, because a lane may run inside Nox."""
        earlier = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        wakeup = signal.set_wakeup_fd(self._poke, warn_on_full_buffer=False)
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
        poll = select.poll()
        for descriptor in (*descriptors, self._wakeup):
            poll.register(descriptor, select.POLLIN)
        ready = [descriptor for descriptor, _ in poll.poll(None if seconds is None else max(0, seconds * 1000))]
        if self._wakeup in ready:
            ready.remove(self._wakeup)
            os.read(self._wakeup, 4096)
        return ready


@contextmanager
def signals_blocked() -> Iterator[None]:
    """Signals wait until the block has ended."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def alarm_in(seconds: float) -> None:
    """SIGALRM, once. Zero calls it off."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def signal_at_end_of(pipe: int, number: int) -> None:
    """Sends this process the signal once every writer has closed the pipe. Call it with signals blocked."""
    import _thread

    def wait() -> None:
        os.read(pipe, 1)
        os.kill(os.getpid(), number)

    _thread.start_new_thread(wait, ())


def widen(pipe: int) -> None:
    """Fewer, larger reads for a job that prints a lot."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)
