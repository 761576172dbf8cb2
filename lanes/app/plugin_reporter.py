"""Passes events to a reporter from another package, in such a way that it cannot change the run's result."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

from msgspec.structs import replace

from lanes.engine.cancellation import stop_time
from lanes.engine.event_bus import ReporterStuck
from lanes.engine.interrupts import REPORT_WITHIN
from lanes.errors import UsageError
from lanes.events import Event, RunFinished
from lanes.plugin_output import STDOUT, own_stream
from lanes.plugins import Plugin, PluginError
from lanes.report.reporter_options import ReporterOptions
from lanes.run_outcome import conclude
from lanes.secrets.masker import Masker
from lanes.system.signals import alarm_in


class PluginReporter:
    """A reporter that gives a plugin its own copy of each event, and raises `PluginError` if the plugin fails."""

    def __init__(self, plugin: Plugin, options: ReporterOptions, masker: Masker) -> None:
        self._plugin = plugin
        self._masker = masker
        try:
            with plugin.masked_output(masker):
                self._reporter = plugin.create(replace(options, stream=own_stream(STDOUT)), methods=["handle"])
        except PluginError as error:
            raise UsageError(f"{error}.") from None

    def handle(self, event: Event) -> None:
        try:
            self._call_plugin(deepcopy(event))
        except PluginError as error:
            if isinstance(event, RunFinished):
                # The built-in reporters get this event next, and must not announce a pass. The event bus has
                # already masked the event, so the added text is masked here.
                event.result.problems.append(self._masker.clean(str(error)))
                conclude(event.result)
            raise

    def _call_plugin(self, event: Event) -> None:
        try:
            with _alarm_after_stop(), self._plugin.masked_output(self._masker):
                self._plugin.call(self._reporter, "handle", event)
        except (PluginError, ReporterStuck) as error:
            timed_out = isinstance(error, ReporterStuck) or isinstance(error.__cause__, TimeoutError)
            if timed_out and stop_time() is not None:
                raise self._plugin.error("did not return from handle after the run was stopped") from None
            raise


@contextmanager
def _alarm_after_stop() -> Iterator[None]:
    """If the run is stopping, make sure that an alarm is set, at which `EventBus.give_up_if_stuck` ends the block.

    The stop itself sets only one alarm, and a plugin may begin to hang after that.
    """
    if stop_time() is None or not callable(signal.getsignal(signal.SIGALRM)) or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return
    alarm_in(REPORT_WITHIN)
    yield
    alarm_in(0)
