"""Handles the signals by which the main process tells a slot to stop, and interrupts the slot's blocking calls.

The main process sends these signals, called orders, from `interrupts.py`. docs/design/cancellation.md explains the
design.
"""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from lanes.errors import Interruption
from lanes.system.signals import Handler, Waiter, alarm_in

# The orders that the main process gives to a slot, from the mildest to the strongest.
DRAIN = signal.SIGINT  # Let the current attempt finish, but start no retry, and end a `--hold`.
STOP = signal.SIGTERM  # End the job's processes now, and tear the job down.
ABANDON = signal.SIGUSR1  # Stop, and also cut the job's `teardown` commands short.

MAX_UPLOAD_SECONDS_AFTER_STOP = 30.0

_stop_time: float | None = None


def record_stop() -> float:
    """Record that the run is stopping, and return when this process first learned it, by `time.monotonic`."""
    global _stop_time
    if _stop_time is None:
        _stop_time = time.monotonic()
    return _stop_time


def forget_stop() -> None:
    """Clear the recorded stop time. Call this when a run begins, because one Nox process may make several runs."""
    global _stop_time
    _stop_time = None


def stop_time() -> float | None:
    """Return when this process learned that the run is stopping, by `time.monotonic`, or None if it is not stopping.

    A stop signal counts even while it is blocked and has not been handled.
    """
    if _stop_time is None and STOP in signal.sigpending():
        record_stop()
    return _stop_time


class Stopped(Interruption):
    """The run was stopped. This is not an `Exception`, so that a library's `except Exception` cannot swallow it."""


class TimedOut(Interruption):
    """The time limit of an `interruptible` block has passed. Like `Stopped`, this is not an `Exception`.

    Its text, if it has any, says what was running, as a phrase that starts with "while".
    """


class Cancellation:
    """Holds a slot's signal handlers, and records which stop signals have arrived during the run."""

    def __init__(self) -> None:
        self.waiter = Waiter()
        self.is_draining = False  # Any order sets this, because the stronger orders include `DRAIN`.
        self.stopped_at: float | None = None
        self.is_abandoned = False
        self._is_interruptible = False

    def handlers(self) -> dict[int, Handler]:
        """Return the handler for each signal. SIGCHLD has one only so that a child's exit wakes the waiter."""
        numbers = (DRAIN, STOP, ABANDON, signal.SIGHUP, signal.SIGALRM, signal.SIGCHLD)
        return dict.fromkeys(numbers, self._handle)

    @contextmanager
    def interruptible(self, seconds: float | None, seconds_after_stop: float = 0) -> Iterator[None]:
        """Raise `Stopped` in the block if the run is stopped, or `TimedOut` after `seconds`, even in a blocking call.

        Outside such a block, a signal only sets this object's attributes. In nested blocks, the outer limit applies.
        If the run is stopping already, the block gets `seconds_after_stop`, and by default does not start.
        """
        if self._is_interruptible:
            yield
            return
        try:
            self._is_interruptible = True
            if self.stopped_at:
                if not seconds_after_stop:
                    raise Stopped
                seconds = seconds_after_stop
            alarm_in(seconds or 0)
            yield
        finally:
            self._is_interruptible = False
            alarm_in(0)

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Suspend an enclosing `interruptible` block and its clock, for code that handles stops and time limits itself.

        If the run was stopped meanwhile, `Stopped` is raised when the block ends.
        """
        if not self._is_interruptible:
            yield
            return
        self._is_interruptible = False
        seconds_left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        try:
            yield
        finally:
            self._is_interruptible = True
            if self.stopped_at:
                self._is_interruptible = False
                raise Stopped
            alarm_in(seconds_left)

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        if number not in (signal.SIGCHLD, signal.SIGALRM):
            self.is_draining = True
        if number in (STOP, ABANDON, signal.SIGHUP):
            self.stopped_at = record_stop()
        if number == ABANDON:
            self.is_abandoned = True
        if self._is_interruptible and number not in (signal.SIGCHLD, DRAIN):
            self._is_interruptible = False  # A second signal must not interrupt the clean-up after the first.
            raise Stopped if self.stopped_at else TimedOut
