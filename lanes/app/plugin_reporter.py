"""Passes events to a reporter from another package, in such a way that it cannot change the run's result."""

from copy import deepcopy

from lanes.errors import UsageError
from lanes.events import Event, RunFinished
from lanes.plugins import Plugin, PluginError
from lanes.report.reporter_options import ReporterOptions
from lanes.run_outcome import conclude
from lanes.secrets.masker import Masker


class PluginReporter:
    """A reporter that gives a plugin its own copy of each event, and raises `PluginError` if the plugin fails."""

    def __init__(self, plugin: Plugin, options: ReporterOptions, masker: Masker) -> None:
        self._plugin = plugin
        self._masker = masker
        try:
            self._reporter = plugin.create(options, methods=["handle"])
        except PluginError as error:
            raise UsageError(f"{error}.") from None

    def handle(self, event: Event) -> None:
        try:
            self._plugin.call(self._reporter, "handle", deepcopy(event))
        except PluginError as error:
            if isinstance(event, RunFinished):
                # The built-in reporters get this event next, and must not announce a pass. The event bus has
                # already masked the event, so the added text is masked here.
                event.result.problems.append(self._masker.clean(str(error)))
                conclude(event.result)
            raise
