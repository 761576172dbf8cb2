"""Delays the signals that would end Lanes until a live check has stopped its server.

The server runs in its own process session, so it would not get the signal and would be left running.
"""

import signal
from types import FrameType


class DeferredSignals:
    """Turns SIGINT, SIGTERM and SIGHUP into an exception, so that cleanup runs before the signal takes effect."""

    def __init__(self) -> None:
        self.unwinding = False  # While this is set, cleanup is running, and a signal is only recorded.
        self._received: int | None = None
        self._previous_handlers = {}
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                self._previous_handlers[number] = signal.signal(number, self._handle)

    def release(self) -> None:
        """Restore the previous signal handlers, and raise the signal again if one was received."""
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)
        if self._received:
            signal.raise_signal(self._received)

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        self._received = number
        if not self.unwinding:
            self.unwinding = True
            # asyncio passes on only SystemExit and KeyboardInterrupt. The latter is unsuitable: once it has passed
            # through an `exec`, Python ends itself by SIGINT, whichever signal was received.
            raise SystemExit(128 + number)
