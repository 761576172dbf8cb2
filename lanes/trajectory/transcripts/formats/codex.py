"""Reads the transcripts of Codex."""

import re

from lanes.trajectory.json_values import Json, Object, as_object, as_text, dig, first_present, parse_if_json
from lanes.trajectory.transcripts.formats.base import TURN_WITHOUT_END, TranscriptReader
from lanes.trajectory.transcripts.mcp_startup import find_server_failure
from lanes.trajectory.transcripts.model import Usage
from lanes.trajectory.transcripts.subagents import HIDDEN_SUBAGENT

NOT_CALLS = ("agent_message", "reasoning", "todo_list", "error")

_LOST_EVENTS = re.compile(r"lagged; dropped \d+")


class Codex(TranscriptReader):
    """Reads the events that `codex exec --json` prints. Any item of a type outside `NOT_CALLS` counts as a call."""

    format = "codex"
    _in_turn = False

    @staticmethod
    def recognises(event: Object) -> bool:
        return event.get("type") == "thread.started"

    def read(self, event: Object) -> bool:
        match event.get("type"):
            case "thread.started" | "turn.started" as kind:
                if self._in_turn:
                    self.note_gap(TURN_WITHOUT_END)
                self._in_turn = kind == "turn.started"
                self.ids.clear()  # Codex reuses item ids in each turn.
                self.add_prompt("")
            case "item.started" | "item.updated" | "item.completed" as kind:
                return self._read_item(as_object(event.get("item")), kind)
            case "turn.completed":
                self._in_turn = False
                self.transcript.usage = Usage()  # Each turn reports the total so far, not its own share.
                self.count_tokens(event.get("usage"), ("input_tokens",), "output_tokens")
                self.end_turn("success")
            case "turn.failed":
                self._in_turn = False
                self.fail_turn(as_text(dig(event, "error", "message")))
            case "error":
                self._read_error(as_text(event.get("message")))
                if self._in_turn:  # Codex waits without end for a service that refuses connections.
                    self.note_api_error(as_text(event.get("message")))
                return False
            case _:
                return False
        return True

    def _read_error(self, message: str) -> None:
        """Check an error message for a failed MCP server or lost events. Any other error is only a warning."""
        self.note_server_failure(find_server_failure(message))
        if _LOST_EVENTS.search(message):
            self.note_gap("Codex says that it dropped events")

    def _read_item(self, item: Object, event: str) -> bool:
        """Read one item of a turn, and return False if it should be shown as an event that was not understood."""
        kind = item.get("type")
        completed = event == "item.completed"
        if kind != "error":
            self.note_recovery()
        if kind == "agent_message" and completed:
            self.add_agent_text(as_text(item.get("text")))
        if kind == "error":
            self._read_error(as_text(item.get("message")))
        if kind in NOT_CALLS:
            return kind in ("agent_message", "reasoning")
        call = self.merge_call(item.get("id"), *_name_and_arguments(item), opens=event == "item.started")
        if kind == "collab_tool_call":
            self.note_gap(HIDDEN_SUBAGENT)
        if completed and item.get("status") != "in_progress":
            output = dig(item, "error", "message") or dig(item, "result", "content") or item.get("aggregated_output")
            failed = item.get("status") in ("failed", "declined") or item.get("error")
            self.add_result(call, "error" if failed else "ok", output)
        return True


def _name_and_arguments(item: Object) -> tuple[Json, Json]:
    """Return the tool name and the arguments of the call that an item stands for."""
    kind = item.get("type")
    if kind == "command_execution":
        if "command" not in item:
            return "shell", None
        return "shell", {"command": item["command"]}
    # Older versions of Codex give the tool's name under `name` or `function`.
    legacy_name = as_text(item.get("name") or dig(item, "function", "name"))
    if kind == "mcp_tool_call" or legacy_name:
        name = as_text(item.get("tool")) or legacy_name
        server = as_text(item.get("server"))
        if server and name:
            name = f"{server}.{name}"
        arguments = first_present(as_object(item.get("function")) | item, "arguments", "input")
        return name, parse_if_json(arguments)
    return kind, {key: value for key, value in item.items() if key not in ("id", "type", "status")}
