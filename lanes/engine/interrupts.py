"""What each signal to the main process means."""

import math
import signal
import time
from collections.abc import Callable
from types import FrameType

from lanes.engine.cancellation import ABANDON, RELEASE, STOP, forget_stop, note_stop
from lanes.events import RunStopping
from lanes.system.processes import signal_name
from lanes.system.signals import Handler, alarm_in

REPORT_WITHIN = 3.5  # of a stop; CI servers follow up with SIGKILL after 5 seconds or so
GIVE_UP_AFTER = 180.0  # a stop; the steps of teardown that have a limit take about half of it
_ECHO = 0.05  # a launcher such as `uv run` passes on the Ctrl-C that the terminal has already delivered


class Interrupts:
    """Its handlers tell the slots at once, because the main loop may be stuck in a write."""

    def __init__(self, on_ci: bool, tell_slots: Callable[[int], None], overdue: Callable[[], None]) -> None:
        self.signal: int | None = None
        self.order: int | None = None  # the strongest that the slots were given
        self.news: list[RunStopping] = []
        self.reports_due = False
        self._on_ci = on_ci
        self._tell_slots = tell_slots
        self._overdue = overdue
        self._last = -_ECHO
        self._give_up_at = math.inf
        forget_stop()

    def handlers(self) -> dict[int, Handler]:
        hangup = () if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else (signal.SIGHUP,)  # nohup
        return {**dict.fromkeys((signal.SIGINT, signal.SIGTERM, *hangup), self._handle), signal.SIGALRM: self._alarm}

    def stop(self, reason: str) -> None:
        if self.order in (None, RELEASE):
            self._give(STOP, f"{reason}: stopping the running jobs")
            self._give_up_at = note_stop() + GIVE_UP_AFTER

    def kill_stuck_slots(self) -> None:
        """One may hang in a call that no signal ends. Its teardown then falls to the main process."""
        if time.monotonic() > self._give_up_at:
            self._tell_slots(signal.SIGKILL)

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        now = time.monotonic()
        if number != signal.SIGINT or self._on_ci:
            self._stop_for(number, signal_name(number))
        elif now - self._last < _ECHO:
            return
        elif self.order is None:
            self.signal = number
            self._give(RELEASE, "Ctrl-C: starting nothing new. Press it again to stop the running jobs")
        elif self.order == RELEASE:
            self._stop_for(number, "Ctrl-C")
        else:
            self.signal = self.signal or number
            self._give(ABANDON, "Ctrl-C: cutting the jobs' teardown short")
        self._last = now

    def _stop_for(self, number: int, reason: str) -> None:
        if self.signal is None or self.order == RELEASE:
            self.signal = number
            alarm_in(REPORT_WITHIN)
        self.stop(reason)

    def _give(self, order: int, reason: str) -> None:
        self.order = order
        self._tell_slots(order)
        self.news.append(RunStopping(reason, at_once=order != RELEASE))

    def _alarm(self, _number: int, _frame: FrameType | None) -> None:
        self.reports_due = True
        self._overdue()
