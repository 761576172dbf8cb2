"""Cursor's `--output-format stream-json`, which is Claude's but for its calls and its result."""

from lanes.trajectory.json_values import Object, as_object, as_text, dig, first_present, parse_if_json
from lanes.trajectory.transcripts.formats.claude import ClaudeStream


class Cursor(ClaudeStream):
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
        # Its `result` glues all messages together, so it is not the final text.
        self.count_turn(event.get("usage"), ("inputTokens", "cacheReadTokens", "cacheWriteTokens"), "outputTokens")
        self.close_on(event)

    def _read_call(self, event: Object) -> None:
        wrapper = as_object(event.get("tool_call"))
        name = next((key for key in wrapper if key.endswith("ToolCall") or key == "function"), "")
        body = as_object(wrapper.get(name))
        arguments = dig(body, "args")
        if name == "mcpToolCall" and (tool := as_text(dig(arguments, "toolName"))):
            server = as_text(first_present(arguments, "serverIdentifier", "providerIdentifier")) or "mcp"
            name, arguments = f"{server}.{tool}", arguments.get("args", {})
        elif name == "function":
            name, arguments = as_text(body.get("name")), parse_if_json(body.get("arguments"))
        id, completed = event.get("call_id"), event.get("subtype") == "completed"
        call = self.find_call(id) if completed and arguments is None else None
        if call is None:
            call = self.merge_call(id, name, arguments, opens=not completed)
        if completed:
            success = dig(body, "result", "success")
            failed = success is None or dig(success, "isError")
            self.add_result(call, "error" if failed else "ok", success or body.get("result"))
