"""Hands events to the reporters. A reporter that fails is dropped and makes the run red; the jobs go on."""

import time
from collections.abc import Iterable

from lanes.events import Event, Reporter
from lanes.system.signals import alarm_in

_STUCK_AFTER = 0.5


class EventBus:
    def __init__(self, reporters: Iterable[Reporter], problems: list[str]) -> None:
        self._reporters = list(reporters)
        self._problems = problems
        self._writing_since: float | None = None

    def handle(self, event: Event) -> None:
        for reporter in tuple(self._reporters):
            try:
                self._writing_since = time.monotonic()
                reporter.handle(event)
            except OSError as error:
                self._drop(reporter, f"the run's output could not be written: {error.strerror or error}")
            except Exception as error:
                self._drop(reporter, f"a fault in Lanes' {type(reporter).__name__}: {type(error).__name__}: {error}")
            finally:
                self._writing_since = None

    def give_up_if_stuck(self) -> None:
        """For a signal handler: a reader that has stopped reading must not hold back the reports."""
        if self._writing_since is None:
            return
        if time.monotonic() - self._writing_since >= _STUCK_AFTER:
            raise TimeoutError("its reader has stopped reading")
        alarm_in(_STUCK_AFTER)  # it may only have met an ordinary write

    def _drop(self, reporter: Reporter, problem: str) -> None:
        self._writing_since = None
        self._reporters.remove(reporter)
        self._problems.append(problem)
