"""Reads a transcript through the parser of an agent plugin."""

from collections.abc import Callable
from typing import ClassVar

import msgspec

from lanes.plugins import Plugin, find_plugin
from lanes.trajectory.agents.agent_vendor import Message, ToolCall, ToolResult, TranscriptEvent, TurnEnded
from lanes.trajectory.json_values import Object
from lanes.trajectory.transcripts.formats.base import TranscriptReader


def plugin_formats(vendor: str) -> list[type[TranscriptReader]]:
    """Return a list with the class that reads the transcripts of an agent plugin through its `parse_event`.

    The list is empty for a built-in vendor, and for a plugin without that method.
    """
    plugin = find_plugin("agent", vendor)
    if plugin.is_builtin or not hasattr(plugin.create(methods=["command_for"]), "parse_event"):
        return []
    # A reader takes its format's name from its class, so each vendor gets a subclass.
    return [type("PluginReader", (_PluginReader,), {"plugin": plugin, "format": vendor})]


class _PluginReader(TranscriptReader):
    """Records the events that a plugin's `parse_event` returns, after checking their types."""

    plugin: ClassVar[Plugin]

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self._parser = self.plugin.create(methods=["parse_event"])

    @staticmethod
    def recognises(event: Object) -> bool:
        return True  # This reader is offered only for a transcript that the plugin's own agent printed.

    def read(self, event: Object) -> bool:
        with self.plugin.guard("parse_event"):
            returned = self._parser.parse_event(event)
            if returned is None:
                return False
            parsed_events = [_validated(parsed) for parsed in returned]
        for parsed in parsed_events:
            self._record(parsed)
        return True

    def _record(self, event: TranscriptEvent) -> None:
        match event:
            case Message(role="user"):
                self.add_prompt(event.text)
            case Message():
                self.transcript.outcome = "incomplete"
                self.add_agent_text(event.text)
            case ToolCall():
                self.add_call(event.id, event.name, event.arguments)
            case ToolResult():
                self.add_result(self.find_call(event.id), "ok" if event.succeeded else "error", event.output)
            case TurnEnded(succeeded=True):
                self.end_turn("success")
            case TurnEnded():
                self.fail_turn(event.error)


def _validated(event: object) -> TranscriptEvent:
    """Return a copy of the event, or raise an exception if it or one of its fields has the wrong type."""
    if not isinstance(event, TranscriptEvent):
        raise TypeError(f"it returned a value of type {type(event).__name__}, which is not a transcript event")
    copy: TranscriptEvent = msgspec.json.decode(msgspec.json.encode(event), type=type(event))
    return copy
