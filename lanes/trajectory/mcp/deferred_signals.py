"""A server has a session of its own, so a signal that ends Lanes would not end it."""

import signal
from types import FrameType


class DeferredSignals:
    """Unwinds the stack at a signal, and lets the signal take its usual course once the clean-up is done."""

    def __init__(self) -> None:
        self.unwinding = False  # set while the clean-up runs, which nothing may interrupt
        self._received: int | None = None
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        heeded = (number for number in numbers if signal.getsignal(number) != signal.SIG_IGN)
        self._earlier = {number: signal.signal(number, self._handle) for number in heeded}

    def release(self) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)
        if self._received:
            signal.raise_signal(self._received)

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        self._received = number
        if not self.unwinding:
            self.unwinding = True
            # asyncio lets it through. A KeyboardInterrupt that passes an `exec` would make Python end by SIGINT.
            raise SystemExit(128 + number)
