"""Claude Code's `--output-format stream-json`, and the messages that it shares with the session files."""

import re
from collections.abc import Callable

from lanes.trajectory.json_values import (
    Json,
    Object,
    as_object,
    as_text,
    content_text,
    dig,
    objects,
    parse_if_json,
    to_text,
)
from lanes.trajectory.transcripts.formats.base import TranscriptReader
from lanes.trajectory.transcripts.mcp_startup import describe_server_failure, describe_unproven_server, unproven_servers
from lanes.trajectory.transcripts.subagents import Subagents

CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")
PLAIN_BLOCKS = ("text", "thinking", "redacted_thinking", "image", "document")
INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
LAUNCHERS = ("Agent", "Task", "Workflow")
MAX_OPEN_MESSAGES = 1_000  # whose usage may still change

_AGENT_TASK = re.compile("agent|teammate|workflow")  # other tasks are commands that run in the background
# How Claude Code words a launch that it refused. After any other error, the sub-agent may have been at work.
_REFUSED_LAUNCH = re.compile(
    r"<tool_use_error>(InputValidationError|Error: No such tool|Sibling tool call)|PreToolUse:\w+ hook "
    r"|Agent type '.*' (not found|has been denied)|Permission to use |Claude requested permissions "
)
_PROJECT_SOURCES = ("project", "local", "dynamic")  # of MCP servers: `.mcp.json`, `claude mcp add`, `--mcp-config`


class Messages(TranscriptReader):
    shows_subagents = True

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self.subagents = Subagents()
        self.refused_launches: set[int] = set()  # calls that started no sub-agent
        self._required_servers: set[str] = set()  # no absence is proven while one of these is pending
        self.message_usage: dict[str, Object] = {}  # by message id; not yet in the transcript's total

    def read_message(self, role: str, event: Object, subagent: bool) -> None:
        message = as_object(event.get("message"))
        content = message.get("content")
        blocks = objects(content)
        if not (blocks or isinstance(content, str)) or "tool_calls" in message:
            self.note_unread(event)
        for block in blocks:
            if block.get("type") == "tool_result":
                self.read_result_block(block)
        text = content_text(content)
        if subagent:
            if text.strip():
                self.renderer.write_entry("sub-agent", text)
        elif role == "user":
            self.add_prompt(text)
        else:
            self.transcript.outcome = "incomplete"
            self.add_agent_text(text)
        for block in blocks:
            kind = as_text(block.get("type"))
            if kind in CALL_BLOCKS:
                self.read_call_block(block, block.get("input"))
            elif kind == "tool_result" or kind in PLAIN_BLOCKS:
                continue
            elif kind.endswith("_tool_result"):  # of a tool that the service itself ran
                self.read_result_block(block)
            else:
                self.note_unread(block)
        if "usage" in message:
            self.note_usage(message.get("id"), message["usage"])

    def read_call_block(self, block: Object, arguments: Json) -> int:
        return self.merge_call(block.get("id"), block.get("name"), arguments, opens=True)

    def read_result_block(self, block: Object) -> None:
        call = self.find_call(block.get("tool_use_id"))
        self.add_result(call, "error" if block.get("is_error") else "ok", block.get("content"))
        if call is None or self.calls.names[call] not in LAUNCHERS:
            return
        if block.get("is_error") and _REFUSED_LAUNCH.match(content_text(block.get("content"))):
            self.refused_launches.add(call)

    def note_server(self, name: str, status: str, is_required: bool = True) -> None:
        # The connectors of the user's account are offered in every run, and often lack a login.
        is_connector = name.startswith("claude.ai ")
        if is_required and not is_connector:
            self._required_servers.add(name)
        if status == "failed" or (status == "needs-auth" and not is_connector):
            self.note_server_failure(describe_server_failure(name))
        elif status in ("connected", ""):
            self.transcript.unready_servers.pop(name, None)
        else:
            self.transcript.unready_servers[name] = status

    def note_usage(self, message_id: Json, usage: Json) -> None:
        """Remember a message's usage. A message is written again as it streams, and later copies count more."""
        if not isinstance(usage, dict):
            return
        known = self.message_usage.setdefault(to_text(message_id), {})
        for key in (*INPUT_TOKENS, "output_tokens"):
            if isinstance(tokens := usage.get(key), int):
                # Without an id, no message can be told to be a copy of another.
                known[key] = known.get(key, 0) + tokens if message_id is None else max(known.get(key, 0), tokens)
        if len(self.message_usage) > MAX_OPEN_MESSAGES:
            oldest = next(iter(self.message_usage))
            self.count_tokens(self.message_usage.pop(oldest), INPUT_TOKENS, "output_tokens")

    def finish(self) -> None:
        super().finish()
        for usage in self.message_usage.values():
            self.count_tokens(usage, INPUT_TOKENS, "output_tokens")
        for server, status in unproven_servers(self.transcript).items():
            if status == "pending" and server in self._required_servers:
                self.note_gap(describe_unproven_server(server, status))


class ClaudeStream(Messages):
    format = "claude-stream"

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self._saw_start = False
        self._tokens_of_closed_turns = (0, 0)
        # With `--include-partial-messages`. The main agent and each sub-agent stream one message at a time.
        self._streaming_message: dict[str, Json] = {}  # its id, by agent
        self._streaming_call: dict[tuple[str, str], int] = {}  # by agent and index of the block
        self._argument_deltas: dict[int, list[str]] = {}  # by call

    @staticmethod
    def recognises(event: Object) -> bool:
        if event.get("type") != "assistant" or "parentUuid" in event:
            return False
        return "parent_tool_use_id" in event or bool(call_blocks(dig(event, "message", "content")))

    @staticmethod
    def is_init_event(event: Object) -> bool:
        """Cursor starts in the same way."""
        return event.get("type") == "system" and event.get("subtype") == "init"

    def read(self, event: Object) -> bool:
        launcher_id = as_text(event.get("parent_tool_use_id"))
        match event.get("type"):
            case "assistant" | "user" as role:
                calls_before = len(self.calls)
                self.read_message(role, event, bool(launcher_id))
                if launcher_id:
                    self._note_subagent_activity(event, calls_before)
                if "tool_use_result" in event:
                    self._read_launch_result(event)
            case "stream_event":
                calls_before = len(self.calls)
                self._read_partial_message(as_object(event.get("event")), launcher_id)
                if launcher_id:
                    self._note_subagent_activity(event, calls_before)
            case "result":
                # A vendor's program names its session, and always prints `init`. One that imitates it may do neither.
                if "session_id" in event and not self._saw_start:
                    self.note_gap("its start is missing: it has no 'init' event")
                self._read_denials(event.get("permission_denials"))
                self.read_result(event)
            case "system" if self.is_init_event(event):
                self._saw_start = True
                for server in objects(event.get("mcp_servers")):
                    is_required = server.get("source") in _PROJECT_SOURCES
                    self.note_server(as_text(server.get("name")), as_text(server.get("status")), is_required)
                self.add_prompt("")
            case "system" if as_text(event.get("subtype")).startswith("task_"):
                self._read_task(event)
                return False  # so that the decoded text shows it
            case "system":
                return event.get("subtype") == "thinking_tokens"
            case _:
                return False
        return True

    def finish(self) -> None:
        for call in list(self._argument_deltas):
            self._join_deltas(call)
        super().finish()
        for subagent in self.subagents.all:
            if subagent.started or subagent.launcher not in self.refused_launches:
                self.note_gap(subagent.gap())

    def read_call_block(self, block: Object, arguments: Json) -> int:
        call = super().read_call_block(block, arguments)
        if block.get("name") in LAUNCHERS:
            subagent = self.subagents.find_or_add(block.get("id"))
            subagent.launcher = call
            subagent.in_background |= dig(arguments, "run_in_background") is True
        return call

    def read_result_block(self, block: Object) -> None:
        if self._argument_deltas and (call := self.find_call(block.get("tool_use_id"))) is not None:
            self._join_deltas(call)
        super().read_result_block(block)

    def read_result(self, event: Object) -> None:
        text = as_text(event.get("result")).strip()
        if text != self.transcript.final_text:
            self.add_agent_text(text)
        self.count_turn(event.get("usage"), INPUT_TOKENS, "output_tokens")
        if isinstance(cost := event.get("total_cost_usd"), float):
            self.transcript.usage.cost_usd = cost
        self.close_on(event)

    def count_turn(self, usage: Json, read: tuple[str, ...], written: str) -> None:
        """Count a turn's own total in place of its messages, which are written before their usage is known."""
        if not usage:
            return
        total = self.transcript.usage
        total.input_tokens, total.output_tokens = self._tokens_of_closed_turns
        self.message_usage.clear()
        self.count_tokens(usage, read, written)
        self._tokens_of_closed_turns = total.input_tokens, total.output_tokens

    def close_on(self, result: Object) -> None:
        # Without credentials the subtype is still "success".
        succeeded = result.get("subtype") == "success" and not result.get("is_error")
        error = as_text(result.get("result")) or as_text(result.get("subtype"))
        self.end_turn("success" if succeeded else "failure", error)

    def _read_denials(self, denials: Json) -> None:
        self.note_unread(denials)
        for denial in objects(denials):
            if (call := self.find_call(denial.get("tool_use_id"))) is not None:
                self.refused_launches.add(call)

    def _read_partial_message(self, event: Object, agent: str) -> None:
        position = agent, to_text(event.get("index"))
        if block := as_object(event.get("content_block")):
            self._streaming_call.pop(position, None)
            if block.get("type") in CALL_BLOCKS:
                self._streaming_call[position] = self.read_call_block(block, block.get("input") or None)
            else:
                self.note_unread(block)
        elif dig(event, "delta", "type") == "input_json_delta":
            if position in self._streaming_call:
                deltas = self._argument_deltas.setdefault(self._streaming_call[position], [])
                deltas.append(as_text(dig(event, "delta", "partial_json")))
            else:
                self.note_gap("it has a piece of the arguments of a call that it does not show")
        elif event.get("type") == "message_start":
            self._streaming_message[agent] = dig(event, "message", "id")
            self.note_usage(dig(event, "message", "id"), dig(event, "message", "usage"))
            self.note_unread(dig(event, "message", "content"))
        elif event.get("type") == "message_delta":
            self.note_usage(self._streaming_message.get(agent), event.get("usage"))
        else:
            self.note_unread(event)

    def _join_deltas(self, call: int) -> None:
        """Take a call's arguments from its deltas, unless a whole message has given them."""
        text = "".join(self._argument_deltas.pop(call, ()))
        if text.strip() and not self.calls.arguments(call):
            self.update_arguments(call, parse_if_json(text))

    def _note_subagent_activity(self, event: Object, calls_before: int) -> None:
        subagent = self.subagents.find_or_add(event["parent_tool_use_id"], event.get("agent_id"))
        subagent.started = True
        subagent.shown_calls += len(self.calls) - calls_before
        subagent.is_relayed |= event["type"] != "user"  # its prompt may be shown although its work is not

    def _read_task(self, event: Object) -> None:
        ids = event.get("tool_use_id"), event.get("task_id")
        reported_calls = dig(event, "usage", "tool_uses")
        if not (reported_calls or _AGENT_TASK.search(as_text(event.get("task_type"))) or self.subagents.find(*ids)):
            return
        subagent = self.subagents.find_or_add(*ids)
        subagent.started = True
        subagent.report(reported_calls)
        if event["subtype"] == "task_started":
            subagent.ended = False
        if event.get("is_backgrounded") or dig(event, "patch", "is_backgrounded"):
            subagent.in_background = True
        if event["subtype"] == "task_notification" or dig(event, "patch", "end_time"):
            subagent.ended = True

    def _read_launch_result(self, event: Object) -> None:
        result = as_object(event.get("tool_use_result"))
        if not is_launch_result(result):
            return
        launcher_ids = [block.get("tool_use_id") for block in objects(dig(event, "message", "content"))]
        subagent = self.subagents.find_or_add(*launcher_ids[:1], result.get("agentId"))
        subagent.started = True
        subagent.report(result.get("totalToolUseCount"))
        subagent.in_background |= bool(result.get("isAsync"))
        subagent.ended |= result.get("status") == "completed"


def call_blocks(content: Json) -> list[Object]:
    return [block for block in objects(content) if block.get("type") in CALL_BLOCKS]


def is_launch_result(result: Object) -> bool:
    """Return whether these details of a call's result are about a sub-agent, which a skill can start too."""
    return "totalToolUseCount" in result or result.get("status") in ("async_launched", "forked")
