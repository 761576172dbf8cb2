"""Reads the transcripts of Cursor's command-line agent."""

from lanes.trajectory.json_values import Object, as_object, as_text, dig, first_present, parse_if_json
from lanes.trajectory.transcripts.formats.claude import ClaudeStream
from lanes.trajectory.transcripts.model import Usage

_INPUT_TOKENS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens")


class Cursor(ClaudeStream):
    """Reads Cursor's `--output-format stream-json`, which differs from Claude Code's in its calls and its result."""

    format = "cursor"
    shows_subagents = False

    @staticmethod
    def recognises(event: Object) -> bool:
        if ClaudeStream.is_init_event(event):
            return event.get("apiKeySource") in ("login", "env", "flag")
        return event.get("type") in ("tool_call", "thinking") and "subtype" in event

    def read(self, event: Object) -> bool:
        if event.get("type") == "tool_call":
            self._read_call(event)
            return True
        return event.get("type") == "thinking" or super().read(event)

    def read_result(self, event: Object) -> None:
        # Cursor's `result` is all of the turn's messages joined together, so it is not taken as the final text.
        self.count_turn(Usage.from_json(event.get("usage"), _INPUT_TOKENS, "outputTokens"))
        self.end_turn_from(event)

    def is_own_error(self, result: Object) -> bool:
        final_text = self.transcript.final_text
        return not (final_text and final_text in as_text(result.get("result")))

    def _read_call(self, event: Object) -> None:
        """Read the start or the end of a call, whose details are under a key such as `readToolCall`."""
        wrapper = as_object(event.get("tool_call"))
        name = next((key for key in wrapper if key.endswith("ToolCall") or key == "function"), "")
        body = as_object(wrapper.get(name))
        arguments = dig(body, "args")
        if name == "mcpToolCall" and (tool := as_text(dig(arguments, "toolName"))):
            server = as_text(first_present(arguments, "serverIdentifier", "providerIdentifier")) or "mcp"
            name = f"{server}.{tool}"
            arguments = arguments.get("args", {})
        elif name == "function":
            name = as_text(body.get("name"))
            arguments = parse_if_json(body.get("arguments"))
        id = event.get("call_id")
        completed = event.get("subtype") == "completed"
        call = None
        if completed and arguments is None:  # The event that completes a call need not repeat what it is a call of.
            call = self.find_call(id)
        if call is None:
            call = self.merge_call(id, name, arguments, opens=not completed)
        if completed:
            success = dig(body, "result", "success")
            failed = success is None or dig(success, "isError")
            self.add_result(call, "error" if failed else "ok", success or body.get("result"))
