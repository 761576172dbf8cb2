"""Masks the secrets in each event of a run, such as a job's start or end, and passes the event to every reporter."""

import time
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Protocol, TypeVar, runtime_checkable

from lanes.engine.bug_report import describe_error
from lanes.engine.channel import ScreenOutput
from lanes.errors import Interruption
from lanes.events import Event, Reporter
from lanes.secrets.mask_fields import mask_fields
from lanes.secrets.masker import Masker
from lanes.system.signals import alarm_in

_STUCK_AFTER_SECONDS = 0.5
_STUCK_REASON = "its reader has stopped reading"


Message = TypeVar("Message")


@runtime_checkable
class ScreenReporter(Reporter, Protocol):
    """A reporter that also shows the output of the job that has the terminal."""

    def show(self, output: ScreenOutput) -> None: ...


class ReporterStuck(Interruption):
    """A reporter has caught the `TimeoutError` that was meant to end it, as a loop that retries a request does."""


class EventBus:
    """Passes each event to the reporters, one after another.

    A reporter that raises gets no further events, and its error is appended to `problems`, which makes the run red.
    The jobs go on.
    """

    def __init__(self, reporters: Iterable[Reporter], problems: list[str], masker: Masker | None = None) -> None:
        self._reporters = list(reporters)
        self._problems = problems
        self._masker = Masker.for_process() if masker is None else masker
        self._writing_since: float | None = None
        self._has_timed_out = False  # Whether the current reporter was already interrupted in this event.

    def handle(self, event: Event) -> None:
        """Mask an event, and pass it to the reporters."""
        self.handle_masked(mask_fields(event, self._masker))

    def handle_masked(self, event: Event) -> None:
        """Pass an event that a slot has already masked to the reporters. Not masking it twice halves its cost."""
        for reporter in tuple(self._reporters):
            self._call(reporter, reporter.handle, event)

    def show(self, output: ScreenOutput) -> None:
        """Pass output of the job that has the terminal to the reporter that prints there."""
        for reporter in self._screen_reporters:
            if reporter in self._reporters:
                self._call(reporter, reporter.show, output)

    @cached_property
    def _screen_reporters(self) -> list[ScreenReporter]:
        return [reporter for reporter in self._reporters if isinstance(reporter, ScreenReporter)]

    def _call(self, reporter: Reporter, method: Callable[[Message], None], message: Message) -> None:
        try:
            self._writing_since = time.monotonic()
            method(message)
        except SystemExit as error:
            if error.code:  # Outside a run, as in a merge, SIGTERM arrives as this exception.
                raise
            self._drop(reporter, error)  # `sys.exit(0)` must not end an unfinished run with success.
        except ReporterStuck:
            self._drop(reporter, TimeoutError(_STUCK_REASON))
        except Exception as error:
            self._drop(reporter, error)
        finally:
            self._writing_since = None
            self._has_timed_out = False

    def give_up_if_stuck(self) -> None:
        """Raise `TimeoutError` if a reporter has spent half a second or more on one event, as in a blocked write.

        Call this from the SIGALRM handler, so that the exception interrupts the reporter. Otherwise a console that has
        stopped reading would keep a stopped run from writing its reports. If the reporter catches the exception and
        carries on, the next alarm raises `ReporterStuck`.
        """
        if self._writing_since is None:
            return
        # Look again later: this write may have only just begun, and the next reporter may get stuck too.
        alarm_in(_STUCK_AFTER_SECONDS)
        if self._has_timed_out:
            raise ReporterStuck
        if time.monotonic() - self._writing_since >= _STUCK_AFTER_SECONDS:
            self._has_timed_out = True
            raise TimeoutError(_STUCK_REASON)

    def _drop(self, reporter: Reporter, error: BaseException) -> None:
        self._writing_since = None
        self._reporters.remove(reporter)
        if isinstance(error, OSError):
            self._problems.append(f"the run's output could not be written: {error.strerror or error}")
        else:
            self._problems.append(describe_error(error, self._masker))
