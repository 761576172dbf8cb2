"""Reads transcripts of the Agent Client Protocol (ACP)."""

import re
from collections.abc import Callable

import msgspec

from lanes.trajectory.json_values import (
    Json,
    Object,
    as_object,
    as_text,
    content_text,
    dig,
    first_present,
    objects,
    parse_if_json,
    to_text,
)
from lanes.trajectory.tool_kinds import ONLY, OTHER
from lanes.trajectory.transcripts.formats.acp_calls import AcpCall
from lanes.trajectory.transcripts.formats.acp_usage import AcpUsage
from lanes.trajectory.transcripts.formats.base import UNCHECKED_SKILL, TranscriptReader
from lanes.trajectory.transcripts.mcp_startup import describe_server_failure
from lanes.trajectory.transcripts.subagents import Subagents, launches_subagent
from lanes.trajectory.transcripts.unrecognised_calls import mentioned_calls

IGNORED_UPDATES = (
    "session_info_update",
    "current_mode_update",
    "agent_thought_chunk",
    "available_commands_update",
    "config_option_update",
)
OPENING_METHODS = ("initialize", "session/new", "session/load", "session/resume", "session/prompt")
SETTING_METHODS = ("authenticate", "session/set_config_option", "session/set_model")
CLIENT_ACTIONS = ("fs/write_text_file", "terminal/create", "mcp/message")  # The agent asks its client to do these.
KINDS_WITH_ARGUMENTS = ("read", "edit", "delete", "move", "search", "execute", "fetch")

# codex-acp reports an MCP server that did not start as a failed call with this title.
_SERVER_STARTUP = re.compile(r"mcp__(.+)__startup")
_CLIENT_ERROR = "lanes.acp_error"
_OUTAGE_CODES = (-32003, -32004)  # The protocol's "quota exceeded" and "overloaded".
_AUTHENTICATION_REQUIRED = -32000


def client_error(error: Object) -> bytes:
    """Return the line with which Lanes' client says why it has no session. `error` has the form of JSON-RPC's."""
    return msgspec.json.encode({"type": _CLIENT_ERROR, "format": 1, "error": error}) + b"\n"


class Acp(TranscriptReader):
    """Reads the JSON-RPC messages that an agent sent to its client, with or without those that the client sent."""

    format = "acp"
    shows_subagents = True

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self._cancelled = False
        self._prompt = ""
        self._calls_before_turn = 0
        self._prompt_id: Json = None
        self._saw_start = False
        self._agent_name = ""
        self._servers: set[str] = set()
        self._open_calls: dict[int, AcpCall] = {}
        self._need_arguments: set[int] = set()  # These calls always have arguments, so `{}` means "not recorded".
        self._subagents = Subagents()
        self._usage = AcpUsage()
        self._agent_requests: set[str] = set()  # The ids of the requests that the client has not answered.
        self._permission_requests: dict[str, tuple[int, list[Json]]] = {}  # Their calls, and the options that allow.
        self._rejected_calls: list[int] = []

    @staticmethod
    def recognises(event: Object) -> bool:
        if event.get("method") == "initialize":  # MCP has this method too, with a date as the version.
            return isinstance(dig(event, "params", "protocolVersion"), int)
        return as_text(event.get("method")).startswith("session/") or event.get("type") == _CLIENT_ERROR

    def server_of(self, call: int) -> str | None:
        """Return the MCP server whose tool an unfinished call uses, "" if the agent does not name it, or None."""
        details = self._open_calls.get(call)
        mcp_tool = details and details.mcp_tool(self.calls.arguments(call), self._servers)
        return mcp_tool[0] if mcp_tool else None

    def read(self, event: Object) -> bool:
        id = to_text(event.get("id"))
        if self._prompt_id is not None and "id" in event and event.get("method") not in (None, *OPENING_METHODS):
            self._agent_requests.add(id)
        result = as_object(event.get("result"))
        if event.get("method") in OPENING_METHODS or "protocolVersion" in result or "sessionId" in result:
            self._saw_start = True
            self._agent_name = self._agent_name or as_text(dig(result, "agentInfo", "name")).lower()
            self._servers.update(as_text(server.get("name")) for server in objects(dig(event, "params", "mcpServers")))
        match event.get("method"):
            case "session/update":
                return self._read_update(as_object(dig(event, "params", "update")), dig(event, "params", "sessionId"))
            case method if method in CLIENT_ACTIONS:
                is_action = method != "mcp/message" or dig(event, "params", "method") == "tools/call"
                if is_action and not self._open_calls:
                    self.note_gap(f"the agent sent {method} outside any call that it shows")
                self.renderer.write_other(event)
            case "session/prompt":
                self._prompt = content_text(dig(event, "params", "prompt"))
                self._calls_before_turn = len(self.calls)
                self.add_prompt(self._prompt)
                self.transcript.final_text = None
                self._cancelled = False
                self._prompt_id = event.get("id")
            case "_session/retrying":  # Mistral Vibe may go on retrying until the job's time is up.
                self.note_api_error(as_text(dig(event, "params", "detail")))
                return False
            case "session/cancel":
                self._cancelled = True
                return False
            case "session/request_permission":
                self._read_permission_request(id, as_object(event.get("params")))
            case None if event.get("type") == _CLIENT_ERROR:
                self._read_error(as_object(event.get("error")))
            case None if as_text(result.get("stopReason")):
                self._read_prompt_result(result)
            case None if id in self._agent_requests or id in self._permission_requests:
                # The agent and the client number their requests separately, so the id may be the prompt's too.
                self._read_clients_answer(id, as_object(result.get("outcome")))
                return "result" in event and "outcome" in result
            case None if "error" in event and self._prompt_id is not None and event.get("id") == self._prompt_id:
                self._read_error(as_object(event.get("error")))
            case _:
                return self._is_part_of_handshake(event)
        return True

    def finish(self) -> None:
        self._fail_rejected_calls()
        super().finish()
        self.transcript.usage = self._usage.total()
        for call in self._need_arguments:
            if self.calls.arguments(call) == {}:
                self.calls.set_arguments(call, None)
        for subagent in self._subagents.all:
            self.note_gap(subagent.gap())

    def _is_part_of_handshake(self, event: Object) -> bool:
        """Return whether a message only sets the session up. Such messages are long, and say nothing about the run."""
        if self._prompt_id is not None:
            return False
        return event.get("method") in (*OPENING_METHODS, *SETTING_METHODS) or (
            "result" in event and not list(mentioned_calls(event))
        )

    def _read_prompt_result(self, result: Object) -> None:
        """End the turn with the stop reason and the usage in the response to `session/prompt`."""
        self._usage.read_prompt_result(result, self._agent_name)
        is_silent = self._is_turn_silent()
        self._fail_rejected_calls()
        reason = result["stopReason"]
        if self._cancelled or reason == "cancelled" or (reason == "end_turn" and is_silent):
            self.transcript.outcome = "incomplete"  # Unlike `end_turn`, this keeps an outage that is going on.
            self.transcript.error = ""
        elif reason == "end_turn":
            self.end_turn("success")
        else:
            self.end_turn("failure", reason)
        self._cancelled = False

    def _is_turn_silent(self) -> bool:
        """Return whether a turn shows no sign that the model finished it. An agent may report an outage as `end_turn`.

        Kimi CLI does that after a call too. It also stops without a word after a rejection, which is a proper end.
        """
        self.flush_text_chunks()
        if not self._prompt or self.transcript.final_text is not None or self._rejected_calls:
            return False
        return len(self.calls) == self._calls_before_turn or "kimi" in self._agent_name

    def _read_error(self, error: Object) -> None:
        """End the turn with a JSON-RPC error, whose cause is often only in its `data`."""
        data = error.get("data")
        details = [as_text(dig(value, "message") or value) for value in as_object(data).values() or [data]]
        message = ": ".join(dict.fromkeys(filter(None, [as_text(error.get("message")), *details])))
        code = error.get("code")
        if code == _AUTHENTICATION_REQUIRED and "authentication required" not in message.lower():
            message = f"Authentication required: {message}"
        self._fail_rejected_calls()
        # Gemini CLI gives an HTTP status as the code.
        self.fail_turn(message, code if isinstance(code, int) and 400 <= code < 600 else None)
        if code in _OUTAGE_CODES:
            self.note_outage(message)

    def _read_permission_request(self, id: str, params: Object) -> None:
        request = as_object(params.get("toolCall"))
        self._read_call(request)
        if (call := self.find_call(request.get("toolCallId"))) is not None:
            options = objects(params.get("options"))
            allowing = [option.get("optionId") for option in options if "allow" in as_text(option.get("kind"))]
            self._permission_requests[id] = (call, allowing)

    def _read_clients_answer(self, id: str, outcome: Object) -> None:
        self._agent_requests.discard(id)
        if id in self._permission_requests:
            call, allowing = self._permission_requests.pop(id)
            if outcome and outcome.get("optionId") not in allowing:
                self._rejected_calls.append(call)

    def _fail_rejected_calls(self) -> None:
        """End each call that was refused permission, unless the agent has said itself how the call ended."""
        for call in self._rejected_calls:
            if self._open_calls.pop(call, None):
                self.add_result(call, "error", "The client did not give its permission.")
        self._rejected_calls.clear()

    def _read_update(self, update: Object, session: Json) -> bool:
        """Read a `session/update`, and return False if it should be shown as an event that was not understood."""
        kind = update.get("sessionUpdate")
        if session and not self._saw_start:
            self.note_gap("its start is missing: an update comes before the session or any prompt does")
        if kind == "user_message_chunk" and dig(update, "content", "text") == self._prompt:
            return True  # The agent repeats the prompt.
        if kind == "usage_update":
            self._usage.read_update(update, session)
            return True
        if kind == "subagent_update":
            self._subagents.find_or_add(update.get("sessionId"))
            return False
        if subagent := self._subagents.find(session):
            subagent.has_own_events |= kind in ("agent_message_chunk", "tool_call")
            if kind == "agent_message_chunk":
                return False  # A sub-agent's message must not become the final text.
        if kind in ("agent_message_chunk", "agent_thought_chunk", "tool_call"):
            self.note_recovery()
        if kind == "agent_message_chunk":
            self.transcript.outcome = "incomplete"
            self.add_text_chunk(as_text(dig(update, "content", "text")))
        elif kind in ("tool_call", "tool_call_update"):
            self._read_call(update)
        else:
            return kind in IGNORED_UPDATES
        return True

    def _read_call(self, update: Object) -> None:
        """Add or update the call that an update or a permission request describes."""
        id = update.get("toolCallId")
        status = update.get("status")
        arguments = self._arguments_in(update)
        startup = _SERVER_STARTUP.fullmatch(as_text(update.get("title")))
        if startup and as_text(id).startswith("mcp_startup.") and status == "failed":
            self.note_server_failure(describe_server_failure(startup[1]))
            return
        calls_before = len(self.calls)
        call = self.find_call(id)
        opens = update.get("sessionUpdate") == "tool_call"
        if call is None or (opens and self._is_id_reused(call, arguments)):
            call = self._open_call(update, arguments)
        self.update_arguments(call, arguments)
        self._classify(call, update)
        if update.get("kind") in KINDS_WITH_ARGUMENTS or update.get("locations"):
            self._need_arguments.add(call)
        self._follow_subagents(update, call, is_new=len(self.calls) > calls_before)
        if status in ("completed", "failed"):
            self._open_calls.pop(call, None)
            output = first_present(update, "rawOutput", "content")
            self.add_result(call, "ok" if status == "completed" else "error", output)

    def _arguments_in(self, update: Object) -> Json:
        """Return the arguments that an update gives its call, or None."""
        if "kimi" in self._agent_name and update.get("status") == "in_progress":  # It streams them as the content.
            for block in objects(update.get("content")):
                return as_object(parse_if_json(dig(block, "content", "text"))) or None
        return update.get("rawInput")

    def _open_call(self, update: Object, arguments: Json) -> int:
        """Add a call. That of an MCP tool is named SERVER.TOOL, unless the agent gives it Claude Code's name."""
        details = AcpCall()
        details.update(update)
        name = update.get("name") or dig(update, "_meta", "tool_name") or update.get("title")
        if "kimi" in self._agent_name:  # Its titles are a tool's name, a colon and an argument.
            name = details.tool_name() or name
        mcp_tool = details.mcp_tool(arguments, self._servers)
        if mcp_tool and mcp_tool[0] and not as_text(name).startswith("mcp__"):
            name = ".".join(mcp_tool)
        call = self.add_call(update.get("toolCallId"), name, arguments)
        self.transcript.final_text = None
        self._open_calls[call] = details
        return call

    def _classify(self, call: int, update: Object) -> None:
        """Record the files that a call concerns, and its kind as far as the updates have revealed it."""
        places = objects(update.get("locations")) + objects(update.get("content"))
        if paths := [place["path"] for place in places if as_text(place.get("path"))]:
            self.calls.paths[call] = list(dict.fromkeys([*self.calls.paths.get(call, []), *paths]))
        if details := self._open_calls.get(call):
            details.update(update)
            arguments = self.calls.arguments(call)
            if details.mcp_tool(arguments, self._servers):
                self.calls.kinds[call] = ONLY[OTHER]
            else:
                self.calls.kinds[call] = details.kinds(arguments, call in self.calls.paths, self._agent_name)
            if details.name == "Skill":
                self.note_gap(UNCHECKED_SKILL)

    def _is_id_reused(self, call: int, arguments: Json) -> bool:
        """Return whether a `tool_call` event that repeats the id of `call` starts a different call.

        It does if `call` has already ended, or has other arguments.
        """
        return self.calls.statuses[call] != "unfinished" or self.has_other_arguments(call, arguments)

    def _follow_subagents(self, update: Object, call: int, is_new: bool) -> None:
        """Track a call that starts a sub-agent, or that a sub-agent makes.

        Only Claude Code's adapter marks the calls that a sub-agent makes.
        """
        id = update.get("toolCallId")
        details = as_object(dig(update, "_meta", "claudeCode"))
        name = as_text(details.get("toolName")) or self.calls.names[call]
        arguments = self.calls.arguments(call)
        # Empty arguments are usually a placeholder that a later update fills in. If the call has ended, or the adapter
        # gives the tool's real name, the name alone decides whether the call starts a sub-agent.
        if not arguments and (details or update.get("status") in ("completed", "failed")):
            arguments = None
        if self.calls.kinds[call] == ONLY["subagent"] or launches_subagent(name, arguments):
            self._subagents.find_or_add(id)
        if subagent := self._subagents.find(id):
            subagent.note_reported_calls(dig(details, "toolResponse", "totalToolUseCount"))
            subagent.in_background |= dig(details, "toolResponse", "isAsync") is True
        if is_new and details.get("parentToolUseId"):
            parent = self._subagents.find_or_add(details["parentToolUseId"])
            parent.has_own_events = True
            parent.shown_calls += 1
