"""Reads Claude Code's `--output-format stream-json`, and the message format that its session files share."""

import re
from collections.abc import Callable
from copy import copy

from lanes.trajectory.json_values import (
    Json,
    Object,
    as_object,
    as_text,
    content_text,
    dig,
    first_present,
    iter_texts,
    objects,
    parse_if_json,
    to_text,
)
from lanes.trajectory.transcripts.formats.base import TranscriptReader
from lanes.trajectory.transcripts.formats.claude_usage import INPUT_TOKENS, SessionTotals
from lanes.trajectory.transcripts.loaded_skills import SKILLS_EVENT, VERSION, LoadedSkills
from lanes.trajectory.transcripts.mcp_startup import describe_server_failure, describe_unproven_server, unproven_servers
from lanes.trajectory.transcripts.model import Usage
from lanes.trajectory.transcripts.outages import is_outage
from lanes.trajectory.transcripts.subagents import Subagents

CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")
PLAIN_BLOCKS = ("text", "thinking", "redacted_thinking", "image", "document")
SUBAGENT_TOOLS = ("Agent", "Task", "Workflow")
MAX_OPEN_MESSAGES = 1_000  # The usage of this many recent messages can still be updated.

_AGENT_TASK = re.compile("agent|teammate|workflow")  # Other types of task are background commands.
# Claude Code gives these errors when it refuses to start a sub-agent. After any other, the sub-agent may have run.
_REFUSED_LAUNCH = re.compile(
    r"<tool_use_error>(InputValidationError|Error: No such tool|Sibling tool call)|PreToolUse:\w+ hook "
    r"|Agent type '.*' (not found|has been denied)|Permission to use |Claude requested permissions "
)
_OUTAGE_CATEGORIES = ("rate_limit", "overloaded", "server_error", "billing_error")  # Values of a message's `error`.
# These are the `source` of an MCP server that comes from `.mcp.json`, `claude mcp add` and `--mcp-config`.
_PROJECT_SOURCES = ("project", "local", "dynamic")


class ClaudeMessageReader(TranscriptReader):
    """The base of the readers whose events hold messages in the form of Anthropic's Messages API."""

    shows_subagents = True
    checks_skills = True

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self.subagents = Subagents()
        self.skills = LoadedSkills()
        self.refused_launches: set[int] = set()  # The calls that were refused, and so started no sub-agent.
        self.reported_outage: str | None = None  # The last message that was Claude Code's report of an outage.
        self._required_servers: set[str] = set()  # It is a gap if one of these servers stays pending.
        self.message_usage: dict[str, Object] = {}  # The usage that is not yet in the total, by message id.

    def read_skills(self, event: Object) -> bool:
        """Note the skills that an event loads. Return whether it is Lanes' own event about them, and needs no more."""
        if event.get("type") != SKILLS_EVENT or event.get("version") != VERSION:
            self.skills.read(event)
            return False
        self.skills.clear()
        self.note_gap(as_text(event.get("gap")))
        return True

    def read_message(self, role: str, event: Object, subagent: bool) -> None:
        """Read a message's tool results, text, calls and token usage.

        `subagent` says that the message belongs to a sub-agent's conversation, so its text is never the final answer.
        """
        message = as_object(event.get("message"))
        content = message.get("content")
        blocks = objects(content)
        if not (blocks or isinstance(content, str)) or "tool_calls" in message:
            self.note_unread(event)
        for block in blocks:
            if block.get("type") == "tool_result":
                self.read_result_block(block)
        text = content_text(content)
        agent = self._agent_of(event) if subagent else ""
        if role == "assistant" and _reports_outage(event):
            self.reported_outage = text.strip() or as_text(event.get("error"))
            self.note_outage(self.reported_outage, agent)
            self.renderer.write_other(text)
            return
        if role == "assistant":
            self.note_recovery(agent)
        if role == "assistant" and _status_of(event) is not None:  # The service rejected the request.
            self.renderer.write_other(text)
        elif subagent:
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
            elif kind.endswith("_tool_result"):  # This is the result of a tool that the API itself ran.
                self.read_result_block(block)
            else:
                self.note_unread(block)
        if "usage" in message:
            self.note_usage(message.get("id"), message["usage"])

    @staticmethod
    def _agent_of(event: Object) -> str:
        """Return an id of the sub-agent to which a message belongs."""
        return as_text(first_present(event, "agent_id", "agentId", "parent_tool_use_id")) or "unnamed"

    def read_call_block(self, block: Object, arguments: Json) -> int:
        """Add or update the call in a content block, and return its index."""
        return self.merge_call(block.get("id"), block.get("name"), arguments, opens=True)

    def read_result_block(self, block: Object) -> None:
        """Record a call's result, and note if it says that a sub-agent was refused."""
        call = self.find_call(block.get("tool_use_id"))
        self.add_result(call, "error" if block.get("is_error") else "ok", block.get("content"))
        if call is None or self.calls.names[call] not in SUBAGENT_TOOLS:
            return
        if block.get("is_error") and _REFUSED_LAUNCH.match(content_text(block.get("content"))):
            self.refused_launches.add(call)

    def note_server(self, name: str, status: str, is_required: bool = True) -> None:
        """Record the status of an MCP server.

        If a required server is still pending at the end, and none of its tools was called, `finish` reports that calls
        may be missing.
        """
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
        """Record a message's token usage.

        Claude Code writes a message several times as it streams, so the highest counts for each message id are kept.
        """
        if not isinstance(usage, dict):
            return
        known = self.message_usage.setdefault(to_text(message_id), {})
        for key in (*INPUT_TOKENS, "output_tokens"):
            tokens = usage.get(key)
            if not isinstance(tokens, int):
                continue
            if message_id is None:  # Without an id, a repeated message cannot be recognised, so every one counts.
                known[key] = known.get(key, 0) + tokens
            else:
                known[key] = max(known.get(key, 0), tokens)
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


class ClaudeStream(ClaudeMessageReader):
    """Reads the events that `claude -p --output-format stream-json` prints."""

    format = "claude-stream"

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self._saw_start = False
        self._closed_turns = Usage()
        self._session_totals = SessionTotals()
        # These serve `--include-partial-messages`, with which each agent or sub-agent streams one message at a time.
        self._streaming_message: dict[str, Json] = {}  # The id of each agent's current message.
        self._streaming_call: dict[tuple[str, str], int] = {}  # The call for each agent and block index.
        self._argument_deltas: dict[int, list[str]] = {}  # The fragments of each call's arguments.

    @staticmethod
    def recognises(event: Object) -> bool:
        if event.get("type") != "assistant" or "parentUuid" in event:
            return False
        return "parent_tool_use_id" in event or bool(call_blocks(dig(event, "message", "content")))

    @staticmethod
    def is_init_event(event: Object) -> bool:
        """Return whether this is the `init` event that starts a stream. Cursor's streams have one too."""
        return event.get("type") == "system" and event.get("subtype") == "init"

    def read(self, event: Object) -> bool:
        if self.read_skills(event):
            return True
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
                # A vendor's CLI always prints `init` and a session id. A script that imitates the format may omit both.
                if "session_id" in event and not self._saw_start:
                    self.note_gap("its start is missing: it has no 'init' event")
                self._read_denials(event.get("permission_denials"))
                self.read_result(event)
            case "system" if self.is_init_event(event):
                self._saw_start = True
                self.transcript.offered_tools.update(iter_texts(event.get("tools")))
                for server in objects(event.get("mcp_servers")):
                    is_required = server.get("source") in _PROJECT_SOURCES
                    self.note_server(as_text(server.get("name")), as_text(server.get("status")), is_required)
                self.add_prompt("")
            case "system" if as_text(event.get("subtype")).startswith("task_"):
                self._read_task(event)
                return False  # This makes the transcript's text show the event.
            case "system" if event.get("subtype") == "api_retry":
                status = event.get("error_status")
                self.note_api_error(f"API Error: {status or 'connection failed'} ({to_text(event.get('error'))})")
                return False
            case "tool_progress" if self._is_progress_of_subagent(event):
                self.renderer.write_other(event)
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
        self.note_gap(self.skills.gap())

    def read_call_block(self, block: Object, arguments: Json) -> int:
        call = super().read_call_block(block, arguments)
        if block.get("name") in SUBAGENT_TOOLS:
            subagent = self.subagents.find_or_add(block.get("id"))
            subagent.launcher = call
            subagent.in_background |= dig(arguments, "run_in_background") is True
        return call

    def read_result_block(self, block: Object) -> None:
        if self._argument_deltas and (call := self.find_call(block.get("tool_use_id"))) is not None:
            self._join_deltas(call)
        super().read_result_block(block)

    def read_result(self, event: Object) -> None:
        """Read the `result` event, which ends a turn and gives its final text, usage and cost."""
        text = as_text(event.get("result")).strip()
        is_api_error = self._ends_in_outage(event) or (not _succeeded(event) and _status_of(event) is not None)
        if text != self.transcript.final_text and not is_api_error:
            self.add_agent_text(text)
        self.count_turn(self._session_totals.usage_of_turn(event))
        self.end_turn_from(event)

    def count_turn(self, usage: Usage) -> None:
        """Count the tokens that a turn reports at its end, in place of those of its messages.

        The messages' own counts are too low, because they are printed before their usage is known.
        """
        self._closed_turns += usage
        if usage.input_tokens or usage.output_tokens:
            self.message_usage.clear()
            self.transcript.usage = copy(self._closed_turns)
        self.transcript.usage.cost_usd = self._closed_turns.cost_usd

    def end_turn_from(self, result: Object) -> None:
        """End the turn with the outcome that a `result` event gives."""
        is_interrupted = self._ends_in_outage(result)
        self.end_turn("success" if _succeeded(result) else "failure", _error_of(result))
        if is_interrupted:
            self.note_outage(_error_of(result))

    def is_own_error(self, result: Object) -> bool:
        """Return whether the error of a failed `result` event comes from the program, and is not the model's text."""
        return result.get("subtype") == "success" or not result.get("result")

    def _ends_in_outage(self, result: Object) -> bool:
        if _succeeded(result) or not self.is_own_error(result):
            return False
        error = _error_of(result)
        return error.strip() == self.reported_outage or is_outage(error, _status_of(result))

    def _read_denials(self, denials: Json) -> None:
        """Record the calls that were denied permission. A denial of an unknown call shows that a call is missing."""
        self.note_unread(denials)
        for denial in objects(denials):
            if (call := self.find_call(denial.get("tool_use_id"))) is not None:
                self.refused_launches.add(call)

    def _read_partial_message(self, event: Object, agent: str) -> None:
        """Read one streaming event of the API. `agent` is a sub-agent's id, or empty for the main agent."""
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
        """Assemble a call's arguments from their fragments, unless a complete message has supplied them."""
        text = "".join(self._argument_deltas.pop(call, ()))
        if text.strip() and not self.calls.arguments(call):
            self.update_arguments(call, parse_if_json(text))

    def _note_subagent_activity(self, event: Object, calls_before: int) -> None:
        """Record that the event's sub-agent ran, and made the calls from the index `calls_before` on."""
        subagent = self.subagents.find_or_add(event["parent_tool_use_id"], event.get("agent_id"))
        if (launcher := self.find_call(event["parent_tool_use_id"])) is not None:
            self.calls.launchers.add(launcher)
        subagent.started = True
        subagent.shown_calls += len(self.calls) - calls_before
        subagent.has_own_events |= event["type"] != "user"  # A stream may show the prompt but not the work.

    def _is_progress_of_subagent(self, event: Object) -> bool:
        """Return whether the event tells of a known sub-agent, as when it retries a request, and not of a call."""
        has_id_of_message = as_text(event.get("tool_use_id")).startswith("agent_")
        return has_id_of_message and self.find_call(event.get("parent_tool_use_id")) is not None

    def _read_task(self, event: Object) -> None:
        """Update a sub-agent's state from a `task_*` event. Other kinds of task are ignored."""
        ids = event.get("tool_use_id"), event.get("task_id")
        reported_calls = dig(event, "usage", "tool_uses")
        if not (reported_calls or _AGENT_TASK.search(as_text(event.get("task_type"))) or self.subagents.find(*ids)):
            return
        subagent = self.subagents.find_or_add(*ids)
        subagent.started = True
        subagent.note_reported_calls(reported_calls)
        if "API error" in (error := as_text(dig(event, "patch", "error"))):
            self.note_api_error(error, subagent=as_text(event.get("task_id")) or "unnamed")
        if event["subtype"] == "task_started":
            subagent.ended = False
        if event.get("is_backgrounded") or dig(event, "patch", "is_backgrounded"):
            subagent.in_background = True
        if event["subtype"] == "task_notification" or dig(event, "patch", "end_time"):
            subagent.ended = True

    def _read_launch_result(self, event: Object) -> None:
        """Update a sub-agent's state from the result of the call that started it."""
        result = as_object(event.get("tool_use_result"))
        if not is_launch_result(result):
            return
        launcher_ids = [block.get("tool_use_id") for block in objects(dig(event, "message", "content"))]
        subagent = self.subagents.find_or_add(*launcher_ids[:1], result.get("agentId"))
        subagent.started = True
        subagent.note_reported_calls(result.get("totalToolUseCount"))
        subagent.in_background |= bool(result.get("isAsync"))
        subagent.ended |= result.get("status") == "completed"


def _succeeded(result: Object) -> bool:
    # After an error of the API, the subtype is still "success", and only `is_error` shows the failure.
    return result.get("subtype") == "success" and not result.get("is_error")


def _error_of(result: Object) -> str:
    """Return why a `result` event says that its turn failed."""
    if text := as_text(result.get("result")):
        return text
    subtype = as_text(result.get("subtype"))
    errors = result.get("errors")
    if subtype == "error_during_execution" and isinstance(errors, list) and errors:
        return f"{subtype}: {to_text(errors[-1])}"
    return subtype


def _reports_outage(event: Object) -> bool:
    """Return whether an `assistant` event is Claude Code's own report of an outage, and no message from the model."""
    content = dig(event, "message", "content")
    if call_blocks(content):
        return False
    if event.get("error") in _OUTAGE_CATEGORIES:
        return True
    text = content_text(content)
    # Older versions mark such a message only by its model.
    is_unmarked_error = dig(event, "message", "model") == "<synthetic>" and text.startswith("API Error")
    if is_unmarked_error or first_present(event, "is_api_error_message", "isApiErrorMessage", "error"):
        return is_outage(text, _status_of(event))
    return False


def _status_of(event: Object) -> Json:
    """Return the HTTP status of the error that an event reports, or None."""
    return first_present(event, "api_error_status", "apiErrorStatus")


def call_blocks(content: Json) -> list[Object]:
    """Return the blocks of a message's content that are tool calls."""
    return [block for block in objects(content) if block.get("type") in CALL_BLOCKS]


def is_launch_result(result: Object) -> bool:
    """Return whether a `tool_use_result` shows that its call started a sub-agent.

    The tool's name is not enough to tell, because a skill can start a sub-agent too.
    """
    return "totalToolUseCount" in result or result.get("status") in ("async_launched", "forked")
