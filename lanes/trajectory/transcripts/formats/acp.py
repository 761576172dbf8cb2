"""The Agent Client Protocol: JSON-RPC lines, of one direction or of both."""

from lanes.trajectory.transcripts.reader import Reader
from lanes.trajectory.values import Json, Object, as_object, as_text, content_text, dig, first

UNREMARKABLE = ("agent_thought_chunk", "usage_update", "available_commands_update", "config_option_update")


class Acp(Reader):
    format = "acp"
    _cancelled = False
    _prompt_id: Json = None

    @staticmethod
    def claims(event: Object) -> bool:
        return as_text(event.get("method")).startswith("session/")

    def read(self, event: Object) -> bool:
        match event.get("method"):
            case "session/update":
                return self._read_update(as_object(dig(event, "params", "update")))
            case "session/prompt":
                self.prompt(content_text(dig(event, "params", "prompt")))
                self.transcript.final_text, self._cancelled, self._prompt_id = None, False, event.get("id")
            case "session/cancel":
                self._cancelled = True
                return False
            case "session/request_permission":
                self._read_call(as_object(dig(event, "params", "toolCall")))
            case None if reason := as_text(dig(event, "result", "stopReason")):
                usage = dig(event, "result", "usage")
                self.count_tokens(usage, ("inputTokens", "cachedReadTokens", "cachedWriteTokens"), "outputTokens")
                if self._cancelled or reason == "cancelled":
                    self.close_turn("incomplete")
                else:
                    self.close_turn("success" if reason == "end_turn" else "failure", reason)
                self._cancelled = False
            case None if "error" in event and self._prompt_id is not None and event.get("id") == self._prompt_id:
                # Each direction numbers its own requests, so this may answer another one. A later stop reason wins.
                self.close_turn("failure", as_text(dig(event, "error", "message")))
            case _:
                return False
        return True

    def _read_update(self, update: Object) -> bool:
        kind = update.get("sessionUpdate")
        if kind == "agent_message_chunk":
            self.transcript.outcome = "incomplete"
            self.say_chunk(as_text(dig(update, "content", "text")))
        elif kind in ("tool_call", "tool_call_update"):
            self._read_call(update)
        else:
            return kind in UNREMARKABLE
        return True

    def _read_call(self, update: Object) -> None:
        id, status, arguments = update.get("toolCallId"), update.get("status"), update.get("rawInput")
        call, opens = self.find(id), update.get("sessionUpdate") == "tool_call"
        if call is None or (opens and (self.calls.statuses[call] != "unfinished" or self.contradicts(call, arguments))):
            call = self.add_call(id, first(update, "name", "title"), arguments)
            self.transcript.final_text = None
        self.update_arguments(call, arguments)
        if status in ("completed", "failed"):
            self.answer(call, "ok" if status == "completed" else "error", first(update, "rawOutput", "content"))
