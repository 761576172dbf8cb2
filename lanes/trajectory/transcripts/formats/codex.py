"""Reads what `codex exec --json` prints, and what Lanes adds to that from Codex's session files."""

import re
from collections.abc import Callable

from lanes.trajectory.json_values import Object, as_object, as_text, dig, to_text
from lanes.trajectory.transcripts.codex_files.stream_items import (
    NOT_CALLS,
    SESSION_CALL,
    SESSION_EVENT,
    SESSION_TEXT,
    VERSION,
    name_and_arguments,
)
from lanes.trajectory.transcripts.formats.base import TURN_WITHOUT_END, TranscriptReader
from lanes.trajectory.transcripts.mcp_startup import find_server_failure
from lanes.trajectory.transcripts.model import Status, Usage
from lanes.trajectory.transcripts.subagents import HIDDEN_SUBAGENT

BARE_STREAM = (
    "`codex exec --json` does not print every call. Let a job run Codex, or give Lanes Codex's session file, "
    "which is in ~/.codex/sessions"
)

_LOST_EVENTS = re.compile(r"lagged; dropped \d+")


class Codex(TranscriptReader):
    """Reads the events that `codex exec --json` prints. Any item of a type outside `NOT_CALLS` counts as a call.

    Codex prints nothing for `view_image`, `write_stdin`, a refused command or a sub-agent's calls. So a turn is known
    to be complete only if it has a `SESSION_EVENT`.
    """

    format = "codex"

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self._in_turn = False
        self._thread = ""
        self._token_totals: dict[str, Usage] = {}  # Each turn reports its thread's total so far, not its own share.
        self._session: Object = {}  # The current turn's `SESSION_EVENT`.
        self._has_bare_turn = False

    @staticmethod
    def recognises(event: Object) -> bool:
        return event.get("type") == "thread.started"

    def read(self, event: Object) -> bool:
        match event.get("type"):
            case "thread.started" | "turn.started" as kind:
                if self._in_turn:
                    self.note_gap(TURN_WITHOUT_END)
                self._in_turn = kind == "turn.started"
                self._thread = as_text(event.get("thread_id")) or self._thread
                self._session = {}
                self.ids.clear()  # Codex reuses item ids in each turn.
                self.add_prompt("")
            case "item.started" | "item.updated" | "item.completed" as kind:
                return self._read_item(as_object(event.get("item")), kind)
            case "turn.completed" | "turn.failed" | "turn.aborted":
                self._read_end_of_turn(event)
            case "error":
                self._read_error(as_text(event.get("message")))
                if self._in_turn:  # Codex waits without end for a service that refuses connections.
                    self.note_api_error(as_text(event.get("message")))
                return False
            case kind if kind == SESSION_EVENT and event.get("version") == VERSION:
                self._read_session_event(event)
            case kind if kind == SESSION_TEXT:
                self._read_session_text(as_text(event.get("role")), to_text(event.get("text")))
            case _:
                return False
        return True

    def finish(self) -> None:
        super().finish()
        if self._has_bare_turn or not self._session:
            self.note_gap(BARE_STREAM)

    def shows_calls_of_subagent(self, launcher: str) -> bool:
        return bool(self._session) and launcher == "spawn_agent"

    def _read_end_of_turn(self, event: Object) -> None:
        self._in_turn = False
        self._has_bare_turn |= not self._session
        if "usage" in event:
            total = Usage.from_json(event["usage"], ("input_tokens",), "output_tokens")
            if "usage" not in self._session:  # The session's count includes the sub-agents, and this one does not.
                self.transcript.usage += total.since(self._token_totals.get(self._thread, Usage()))
            self._token_totals[self._thread] = total
        if event["type"] == "turn.failed":
            self.fail_turn(as_text(dig(event, "error", "message")))
        else:
            self.end_turn("success" if event["type"] == "turn.completed" else "incomplete")

    def _read_session_event(self, event: Object) -> None:
        self._session = event
        self.note_gap(as_text(event.get("gap")))
        self.count_tokens(event.get("usage"), ("input_tokens",), "output_tokens")
        for subagent, error in as_object(event.get("subagent_errors")).items():
            self.note_recovery(subagent)
            self.note_api_error(as_text(error), subagent=subagent)

    def _read_session_text(self, role: str, text: str) -> None:
        if role == "agent":
            self.add_agent_text(text)
        elif role == "user":
            self.add_prompt(text)
        elif text.strip():
            self.renderer.write_entry("script" if role == "script" else "sub-agent", text)

    def _read_error(self, message: str) -> None:
        """Check an error message for a failed MCP server or lost events. Any other error is only a warning."""
        self.note_server_failure(find_server_failure(message))
        if _LOST_EVENTS.search(message):
            self.note_gap("Codex says that it dropped events")

    def _read_item(self, item: Object, event: str) -> bool:
        """Read one item of a turn, and return False if it should be shown as an event that was not understood."""
        kind = item.get("type")
        completed = event == "item.completed"
        if kind == "agent_message" and completed:
            self.add_agent_text(as_text(item.get("text")))
        if kind == "error":
            self._read_error(as_text(item.get("message")))
        elif kind != SESSION_CALL:
            self.note_recovery()
        if kind in NOT_CALLS:
            return kind in ("agent_message", "reasoning")
        call = self.merge_call(item.get("id"), *name_and_arguments(item), opens=event == "item.started")
        if kind == "collab_tool_call" and SESSION_CALL not in item:
            self.note_gap(HIDDEN_SUBAGENT if self._session else f"{HIDDEN_SUBAGENT}: {BARE_STREAM}")
        if completed and item.get("status") != "in_progress":
            output = dig(item, "error", "message") or dig(item, "result", "content") or item.get("aggregated_output")
            self.add_result(call, _status_of(item), output)
        return True


def _status_of(item: Object) -> Status:
    if item.get("status") in ("failed", "declined") or item.get("error"):
        return "error"
    return "unknown" if item.get("status") == "unknown" else "ok"
