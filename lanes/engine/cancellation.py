"""How a process learns that the run is stopping."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from lanes.system.signals import Handler, Waiter, alarm_in

RELEASE = signal.SIGINT  # ends a --hold, and nothing else
STOP = signal.SIGTERM
ABANDON = signal.SIGUSR1  # also cuts the job's `teardown` short

_stop_time: float | None = None


def note_stop() -> float:
    """Record that the run is stopping, and return when this process first learned it."""
    global _stop_time
    _stop_time = _stop_time or time.monotonic()
    return _stop_time


def forget_stop() -> None:
    """Call it when a run begins, because one Nox process may make several."""
    global _stop_time
    _stop_time = None


def stop_time() -> float | None:
    """Return when this process learned that the run is stopping, by `time.monotonic`. A blocked signal counts too."""
    if _stop_time is None and STOP in signal.sigpending():
        note_stop()
    return _stop_time


class Stopped(BaseException):
    """Not an `Exception`, so that no library on the way swallows it."""


class TimedOut(BaseException):
    pass


class Cancellation:
    def __init__(self) -> None:
        self.waiter = Waiter()
        self.released = False
        self.stopped_at: float | None = None
        self.abandoned = False
        self._interruptible = False

    def handlers(self) -> dict[int, Handler]:
        # SIGCHLD has one only so that it ends a wait.
        numbers = (RELEASE, STOP, ABANDON, signal.SIGHUP, signal.SIGALRM, signal.SIGCHLD)
        return dict.fromkeys(numbers, self._handle)

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        if number not in (signal.SIGCHLD, signal.SIGALRM):
            self.released = True
        if number in (STOP, ABANDON, signal.SIGHUP):
            self.stopped_at = note_stop()
            self.abandoned |= number == ABANDON
        if self._interruptible and (self.stopped_at or number == signal.SIGALRM):
            self._interruptible = False  # once: the clean-up that follows must not be interrupted too
            raise Stopped if self.stopped_at else TimedOut

    @contextmanager
    def interruptible(self, seconds: float | None) -> Iterator[None]:
        """A stop or the time limit raises out of whatever call is blocking."""
        if self._interruptible:  # the outer limit holds
            yield
            return
        try:
            self._interruptible = True
            if self.stopped_at:
                raise Stopped
            alarm_in(seconds or 0)
            yield
        finally:
            self._interruptible = False
            alarm_in(0)
