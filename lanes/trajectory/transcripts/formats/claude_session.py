"""Reads the session files that Claude Code saves, together with the files of their sub-agents."""

from collections.abc import Callable

from lanes.trajectory.json_values import Object, as_object, as_text, content_text, dig, first_present, objects
from lanes.trajectory.transcripts.formats.claude import (
    SUBAGENT_TOOLS,
    ClaudeMessageReader,
    call_blocks,
    is_launch_result,
)
from lanes.trajectory.transcripts.subagents import Subagent

_CONTINUING_STOP_REASONS = ("tool_use", "pause_turn", "max_tokens")
# Lines of these types mention tools, but only repeat what the model was sent or what other lines show.
_BOOKKEEPING = ("attachment", "api-request", "tools-used")
_NOT_IN_THE_FILES = "a sub-agent ran, but its calls are neither in the file nor in <session>/subagents/"


class ClaudeSession(ClaudeMessageReader):
    """Reads a session file, in which each line names its parent line. A sub-agent's lines form a "sidechain".

    The format has no closing event, so the main agent's last message decides the outcome.
    """

    format = "claude-session"

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self._sidechain_count = 0
        # Some versions of Claude Code give sub-agents no id. This one record then stands for all of them.
        self._unnamed = Subagent(reported_calls=0, has_own_events=True)
        self._line_uuids: set[str] = set()
        self._missing_parents: set[str] = set()
        self._saw_stop_reason = False
        self._saw_missing_stop_reason = False

    @staticmethod
    def recognises(event: Object) -> bool:
        return "parentUuid" in event and "sessionId" in event

    def read(self, event: Object) -> bool:
        if self.read_skills(event):
            return True
        self._follow_chain(event)
        kind = as_text(event.get("type"))
        if kind.startswith(_BOOKKEEPING):
            self._read_server_states(as_object(event.get("attachment")))
            self.renderer.write_other(event)
            return True
        if kind not in ("user", "assistant") or not self.recognises(event):
            return False
        message = as_object(event.get("message"))
        text = content_text(message.get("content")).strip()
        if kind == "user" and (event.get("isMeta") or text.startswith(("<command-name>", "<local-command-"))):
            return False
        is_answer = kind == "assistant" and bool(text) and not _turn_continues(message)
        calls_before = len(self.calls)
        self.read_message(kind, event, bool(event.get("isSidechain")))
        self._read_launch_result(as_object(event.get("toolUseResult")))
        if event.get("isSidechain"):
            self._note_sidechain_line(event, len(self.calls) - calls_before, is_answer)
        elif kind == "assistant":
            has_stop_reason = message.get("stop_reason") is not None
            # Older versions never write a stop reason. But if all earlier messages have one, this one was cut short.
            broke_off = not has_stop_reason and self._saw_stop_reason and not self._saw_missing_stop_reason
            self._saw_stop_reason |= has_stop_reason
            self._saw_missing_stop_reason |= not has_stop_reason
            if text == self.reported_outage:
                self.end_turn("failure", text)
                self.note_outage(text)
            elif is_answer and not broke_off:
                self.end_turn("failure" if event.get("isApiErrorMessage") else "success", text)
        return True

    def finish(self) -> None:
        super().finish()
        if self._missing_parents:
            self.note_gap("a line follows one that is not in the file, so its start or a part of it is missing")
        self._check_subagents()
        self.note_gap(self.skills.gap())

    def _check_subagents(self) -> None:
        """Mark the transcript as missing calls unless its files hold all messages and calls of every sub-agent."""
        launch_statuses = [self.calls.statuses[call] for call in range(len(self.calls)) if self._is_new_launch(call)]
        named = self.subagents.all
        if len(launch_statuses) > self._sidechain_count or not all(subagent.started for subagent in named):
            self.note_gap(_NOT_IN_THE_FILES)
        started = [subagent for subagent in (*named, self._unnamed) if subagent.started]
        ended = sum(subagent.ended for subagent in started)
        successful_launches = launch_statuses.count("ok")  # A sub-agent that failed needs no last message.
        if ended < len(started) and ended < successful_launches:
            self.note_gap("a sub-agent's messages break off")
        self._unnamed.shown_calls += sum(subagent.shown_calls for subagent in named)
        for subagent in (*named, self._unnamed):
            self.note_gap(subagent.gap())

    def _read_server_states(self, attachment: Object) -> None:
        """Record the MCP servers that an attachment lists as failed, pending or in need of a login."""
        if "pendingMcpServers" in attachment:  # Each such line lists all servers that are not connected.
            self.transcript.unready_servers.clear()
        for server in objects(attachment.get("failedMcpServers")):
            self.note_server(as_text(server.get("name")), "failed")
        for key, status in ("pendingMcpServers", "pending"), ("needsAuthMcpServers", "needs-auth"):
            names = attachment.get(key)
            if isinstance(names, list):
                for name in names:
                    self.note_server(as_text(name), status)

    def _follow_chain(self, event: Object) -> None:
        """Track the lines that others name as their parent but that are not in the file, which shows lost lines."""
        if uuid := as_text(event.get("uuid")):
            self._line_uuids.add(uuid)
            self._missing_parents.discard(uuid)
            # The first line after a compaction has only a logical parent.
            parent = as_text(first_present(event, "parentUuid", "logicalParentUuid"))
            if parent and parent not in self._line_uuids:
                self._missing_parents.add(parent)

    def _note_sidechain_line(self, event: Object, new_calls: int, is_answer: bool) -> None:
        """Update a sub-agent's state from one of its lines. `is_answer` says that the line ends its turn."""
        subagent = self.subagents.find_or_add(event["agentId"]) if event.get("agentId") else self._unnamed
        subagent.started = True
        subagent.has_own_events = True
        subagent.shown_calls += new_calls
        subagent.ended = is_answer
        if event["parentUuid"] is None:
            self._sidechain_count += 1

    def _read_launch_result(self, result: Object) -> None:
        if not is_launch_result(result):
            return
        reported_calls = result.get("totalToolUseCount")
        if result.get("agentId"):
            subagent = self.subagents.find_or_add(result["agentId"])
            subagent.note_reported_calls(reported_calls)
            subagent.in_background |= bool(result.get("isAsync"))
        elif isinstance(reported_calls, int):
            self._unnamed.note_reported_calls((self._unnamed.reported_calls or 0) + reported_calls)

    def _is_new_launch(self, call: int) -> bool:
        """Return whether a call started a new sub-agent: it was not refused, and did not resume one."""
        if self.calls.names[call] not in SUBAGENT_TOOLS or call in self.refused_launches:
            return False
        return not dig(self.calls.arguments(call), "resume")


def _turn_continues(message: Object) -> bool:
    return bool(call_blocks(message.get("content"))) or message.get("stop_reason") in _CONTINUING_STOP_REASONS
