"""The session files that Claude Code keeps."""

from collections.abc import Callable

from lanes.trajectory.json_values import Object, as_object, as_text, content_text, dig, first_present, objects
from lanes.trajectory.transcripts.formats.claude import LAUNCHERS, Messages, call_blocks, is_launch_result
from lanes.trajectory.transcripts.subagents import Subagent

_MORE_FOLLOWS = ("tool_use", "pause_turn", "max_tokens")  # stop reasons
# These lines speak of tools, but only repeat what the model was sent or what other lines show.
_BOOKKEEPING = ("attachment", "api-request", "tools-used")
_NOT_IN_THE_FILES = "a sub-agent ran, but its calls are neither in the file nor in <session>/subagents/"


class ClaudeSession(Messages):
    """It has no closing event, so the main chain's last message decides the outcome."""

    format = "claude-session"

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self._sidechains = 0
        self._unnamed = Subagent(reported_calls=0, is_relayed=True)  # all sub-agents, in versions that give them no id
        self._lines: set[str] = set()  # by uuid
        self._missing_parents: set[str] = set()
        self._stop_reasons: set[bool] = set()  # for the main chain's messages so far: whether they had one

    @staticmethod
    def recognises(event: Object) -> bool:
        return "parentUuid" in event and "sessionId" in event

    def read(self, event: Object) -> bool:
        self._follow_chain(event)
        kind = as_text(event.get("type"))
        if kind.startswith(_BOOKKEEPING):
            self._read_server_states(as_object(event.get("attachment")))
            self.renderer.other(event)
            return True
        if kind not in ("user", "assistant") or not self.recognises(event):
            return False
        message = as_object(event.get("message"))
        text = content_text(message.get("content")).strip()
        if kind == "user" and (event.get("isMeta") or text.startswith(("<command-name>", "<local-command-"))):
            return False
        is_answer = kind == "assistant" and bool(text) and not _goes_on(message)
        calls_before = len(self.calls)
        self.read_message(kind, event, bool(event.get("isSidechain")))
        self._read_launch_result(as_object(event.get("toolUseResult")))
        if event.get("isSidechain"):
            self._note_sidechain_line(event, len(self.calls) - calls_before, is_answer)
        elif kind == "assistant":
            has_stop_reason = message.get("stop_reason") is not None
            # Older versions leave the stop reason out. Where all earlier messages have one, this one broke off.
            broke_off = not has_stop_reason and self._stop_reasons == {True}
            self._stop_reasons.add(has_stop_reason)
            if is_answer and not broke_off:
                self.end_turn("failure" if event.get("isApiErrorMessage") else "success", text)
        return True

    def finish(self) -> None:
        super().finish()
        if self._missing_parents:
            self.note_gap("a line follows one that is not in the file, so its start or a part of it is missing")
        launches = [self.calls.statuses[call] for call in range(len(self.calls)) if self._is_new_launch(call)]
        named = self.subagents.all
        if len(launches) > self._sidechains or not all(each.started for each in named):
            self.note_gap(_NOT_IN_THE_FILES)
        chains = [subagent for subagent in (*named, self._unnamed) if subagent.started]
        ended = sum(subagent.ended for subagent in chains)
        if ended < len(chains) and ended < launches.count("ok"):  # one that failed may well break off
            self.note_gap("a sub-agent's messages break off")
        self._unnamed.shown_calls += sum(subagent.shown_calls for subagent in named)
        for subagent in (*named, self._unnamed):
            self.note_gap(subagent.gap())

    def _read_server_states(self, attachment: Object) -> None:
        if "pendingMcpServers" in attachment:  # Each such line lists all servers that are not connected.
            self.transcript.unready_servers.clear()
        for server in objects(attachment.get("failedMcpServers")):
            self.note_server(as_text(server.get("name")), "failed")
        for key, status in ("pendingMcpServers", "pending"), ("needsAuthMcpServers", "needs-auth"):
            if isinstance(names := attachment.get(key), list):
                for name in names:
                    self.note_server(as_text(name), status)

    def _follow_chain(self, event: Object) -> None:
        """Each line names the one before it, so a line that was cut off or taken out leaves its name behind."""
        if uuid := as_text(event.get("uuid")):
            self._lines.add(uuid)
            self._missing_parents.discard(uuid)
            parent = as_text(first_present(event, "parentUuid", "logicalParentUuid"))  # the second, after a compaction
            if parent and parent not in self._lines:
                self._missing_parents.add(parent)

    def _note_sidechain_line(self, event: Object, new_calls: int, is_answer: bool) -> None:
        subagent = self.subagents.find_or_add(event["agentId"]) if event.get("agentId") else self._unnamed
        subagent.started = subagent.is_relayed = True
        subagent.shown_calls += new_calls
        subagent.ended = is_answer
        if event["parentUuid"] is None:
            self._sidechains += 1

    def _read_launch_result(self, result: Object) -> None:
        if not is_launch_result(result):
            return
        reported_calls = result.get("totalToolUseCount")
        if result.get("agentId"):
            subagent = self.subagents.find_or_add(result["agentId"])
            subagent.report(reported_calls)
            subagent.in_background |= bool(result.get("isAsync"))
        elif isinstance(reported_calls, int):
            self._unnamed.report((self._unnamed.reported_calls or 0) + reported_calls)

    def _is_new_launch(self, call: int) -> bool:
        if self.calls.names[call] not in LAUNCHERS or call in self.refused_launches:
            return False
        return not dig(self.calls.arguments(call), "resume")


def _goes_on(message: Object) -> bool:
    return bool(call_blocks(message.get("content"))) or message.get("stop_reason") in _MORE_FOLLOWS
