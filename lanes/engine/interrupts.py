"""Handles Ctrl-C, SIGTERM and SIGHUP in the main process, and signals the slots to finish or stop their jobs.

`cancellation.py` defines those signals, called orders, and handles them in a slot. docs/design/cancellation.md explains
the design.
"""

import math
import signal
import time
from collections.abc import Callable
from types import FrameType

from lanes.engine.cancellation import ABANDON, DRAIN, STOP, forget_stop, record_stop
from lanes.events import RunStopping
from lanes.system.processes import signal_name
from lanes.system.signals import Handler, alarm_in

# Provisional reports are written this many seconds after a stop, because a CI server soon follows up with a kill:
# https://docs.github.com/en/actions/reference/workflow-cancellation-reference
REPORT_WITHIN = 3.5
# Slots are killed this many seconds after a stop. The teardown steps that have a time limit take about half as long.
KILL_SLOTS_AFTER = 180.0
# Two SIGINTs within this many seconds count as one. A launcher may forward a Ctrl-C that the terminal has already
# delivered, as `uv run` can: https://github.com/astral-sh/uv/pull/11009
_DUPLICATE_SIGINT_SECONDS = 0.05


class Interrupts:
    """Holds the main process's signal handlers, and records how far the cancellation of the run has got.

    The handlers signal the slots directly, because the main loop may be blocked in a write to the console. Everything
    else is left to that loop, through `pending_events` and `reports_due`.
    """

    def __init__(self, on_ci: bool, signal_slots: Callable[[int], None], on_alarm: Callable[[], None]) -> None:
        self.signal: int | None = None  # The signal that interrupted the run. It determines the exit code.
        self.order: int | None = None  # The latest order to the slots: `DRAIN`, `STOP` or `ABANDON`.
        self.pending_events: list[RunStopping] = []
        self.reports_due = False
        self.drains_on_ctrl_c = True  # The first Ctrl-C outside CI lets the running attempts finish.
        self._on_ci = on_ci
        self._signal_slots = signal_slots
        self._on_alarm = on_alarm
        self._last_signal_at = -math.inf
        self._kill_slots_at = math.inf
        forget_stop()

    def handlers(self) -> dict[int, Handler]:
        """Return the handler for each signal. SIGHUP gets none if it is being ignored, as under `nohup`."""
        handlers: dict[int, Handler] = {
            signal.SIGINT: self._handle_interrupt,
            signal.SIGTERM: self._handle_interrupt,
            signal.SIGALRM: self._handle_alarm,
        }
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            handlers[signal.SIGHUP] = self._handle_interrupt
        return handlers

    def stop(self, reason: str) -> None:
        """Order the slots to stop their jobs, unless they have that order already."""
        if self.order in (None, DRAIN):
            self._give_order(STOP, f"{reason}: stopping the running jobs")
            self._kill_slots_at = record_stop() + KILL_SLOTS_AFTER

    def kill_stuck_slots(self) -> None:
        """Kill the slots if the run was stopped more than `KILL_SLOTS_AFTER` seconds ago.

        A slot may hang in a call that no other signal ends. The main process then tears the slot's job down.
        """
        if time.monotonic() > self._kill_slots_at:
            self._signal_slots(signal.SIGKILL)

    def _handle_interrupt(self, number: int, _frame: FrameType | None) -> None:
        """Stop the run at once, unless the signal is a Ctrl-C outside CI.

        There, the first Ctrl-C lets the running attempts finish, the second stops them, and the third also cuts the
        jobs' `teardown` commands short.
        """
        now = time.monotonic()
        if number != signal.SIGINT or self._on_ci:
            self._stop_for_signal(number, signal_name(number))
        elif now - self._last_signal_at < _DUPLICATE_SIGINT_SECONDS:
            return
        elif self.order is None and self.drains_on_ctrl_c:
            self.signal = number
            self._give_order(DRAIN, "Ctrl-C: starting nothing new. Press it again to stop the running jobs")
        elif self.order in (None, DRAIN):
            self._stop_for_signal(number, "Ctrl-C")
        else:
            self.signal = self.signal or number
            self._give_order(ABANDON, "Ctrl-C: cutting the jobs' teardown short")
        self._last_signal_at = now

    def _stop_for_signal(self, number: int, reason: str) -> None:
        if self.signal is None or self.order == DRAIN:
            self.signal = number
            alarm_in(REPORT_WITHIN)
        self.stop(reason)

    def _give_order(self, order: int, reason: str) -> None:
        self.order = order
        self._signal_slots(order)
        self.pending_events.append(RunStopping(reason, at_once=order != DRAIN))

    def _handle_alarm(self, _number: int, _frame: FrameType | None) -> None:
        self.reports_due = True
        self._on_alarm()  # This may raise, to interrupt a reporter that is stuck.
