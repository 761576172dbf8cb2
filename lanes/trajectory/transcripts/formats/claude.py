"""Claude Code: `--output-format stream-json`, and the session files that it keeps."""

from collections.abc import Callable

from lanes.trajectory.transcripts.reader import Reader
from lanes.trajectory.values import Json, Object, as_object, as_text, content_text, dig, objects

CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")
INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
LAUNCHERS = ("Agent", "Task")


class Messages(Reader):
    def read_message(self, role: str, content: Json, subagent: bool) -> None:
        for block in objects(content):
            if block.get("type") == "tool_result":
                self._read_result_block(block)
        text = content_text(content)
        if subagent:
            if text.strip():
                self.story.tell("sub-agent", text)
        elif role == "user":
            self.prompt(text)
        else:
            self.transcript.outcome = "incomplete"
            self.say(text)
        for block in objects(content):
            if block.get("type") in CALL_BLOCKS:
                self.merge_call(block.get("id"), block.get("name"), block.get("input"), opens=True)
            elif as_text(block.get("type")).endswith("_tool_result"):  # of a tool that the service itself ran
                self._read_result_block(block)

    def _read_result_block(self, block: Object) -> None:
        call = self.find(block.get("tool_use_id"))
        self.answer(call, "error" if block.get("is_error") else "ok", block.get("content"))


class ClaudeStream(Messages):
    format = "claude-stream"
    _saw_start = False

    @staticmethod
    def claims(event: Object) -> bool:
        if event.get("type") != "assistant" or "parentUuid" in event:
            return False
        return "parent_tool_use_id" in event or bool(_call_blocks(dig(event, "message", "content")))

    @staticmethod
    def resembles(event: Object) -> bool:
        """Cursor starts in the same way."""
        return event.get("type") == "system" and event.get("subtype") == "init"

    def read(self, event: Object) -> bool:
        match event.get("type"):
            case "assistant" | "user" as role:
                self.read_message(role, dig(event, "message", "content"), bool(event.get("parent_tool_use_id")))
            case "stream_event":
                for block in _call_blocks([dig(event, "event", "content_block")]):
                    self.merge_call(block.get("id"), block.get("name"), block.get("input") or None, opens=True)
            case "result":
                # A vendor's program names its session, and always prints `init`. One that imitates it may do neither.
                if "session_id" in event and not self._saw_start:
                    self.note_gap("its start is missing: it has no 'init' event")
                self.read_result(event)
            case "system" if self.resembles(event):
                self._saw_start = True
                self.prompt("")
            case "system":
                return event.get("subtype") == "thinking_tokens"
            case _:
                return False
        return True

    def read_result(self, event: Object) -> None:
        text = as_text(event.get("result")).strip()
        if text != self.transcript.final_text:
            self.say(text)
        self.count_tokens(event.get("usage"), INPUT_TOKENS, "output_tokens")
        if isinstance(cost := event.get("total_cost_usd"), float):
            self.transcript.usage.cost_usd = cost
        self.close_on(event)

    def close_on(self, result: Object) -> None:
        # Without credentials the subtype is still "success".
        succeeded = result.get("subtype") == "success" and not result.get("is_error")
        error = as_text(result.get("result")) or as_text(result.get("subtype"))
        self.close_turn("success" if succeeded else "failure", error)


class ClaudeSession(Messages):
    """It has no closing event, so the main chain's last message decides the outcome."""

    format = "claude-session"
    _counted_message: Json = None

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self._subagents = 0
        self._subagent_ended: dict[str, bool] = {}  # by id, which older versions do not give

    @staticmethod
    def claims(event: Object) -> bool:
        return "parentUuid" in event and "sessionId" in event

    def read(self, event: Object) -> bool:
        role, message = event.get("type"), as_object(event.get("message"))
        if role not in ("user", "assistant") or not self.claims(event):
            return False
        content, subagent = message.get("content"), bool(event.get("isSidechain"))
        text = content_text(content).strip()
        if role == "user" and (event.get("isMeta") or text.startswith(("<command-name>", "<local-command-"))):
            return False
        ends = role == "assistant" and text and not _call_blocks(content) and message.get("stop_reason") != "tool_use"
        if subagent:
            self._subagents += event["parentUuid"] is None
            self._subagent_ended[as_text(event.get("agentId"))] = bool(ends)
        self.read_message(role, content, subagent)
        if role == "user":
            return True
        if message.get("id") != self._counted_message:  # each block of a message repeats its usage
            self._counted_message = message.get("id")
            self.count_tokens(message.get("usage"), INPUT_TOKENS, "output_tokens")
        if ends and not subagent:
            self.close_turn("failure" if event.get("isApiErrorMessage") else "success", text)
        return True

    def finish(self) -> None:
        calls, ended = self.calls, self._subagent_ended.values()
        launches = sum(
            name in LAUNCHERS and calls.statuses[call] == "ok" and not dig(calls.arguments(call), "resume")
            for call, name in enumerate(calls.names)
        )
        if launches > self._subagents:
            self.note_gap("a sub-agent ran, but its calls are neither in the file nor in <session>/subagents/")
        elif not all(ended) and sum(ended) < launches:  # one that failed may well break off
            self.note_gap("a sub-agent's messages break off")


def _call_blocks(content: Json) -> list[Object]:
    return [block for block in objects(content) if block.get("type") in CALL_BLOCKS]
