"""Builds the turns of a Codex conversation, with the calls of every agent, from its session files and traces."""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct, field

from lanes.trajectory.display_text import preview
from lanes.trajectory.json_values import Object, as_object, as_text, content_text, dig, first_present, to_text
from lanes.trajectory.transcripts.codex_files.conversation_files import (
    ConversationFiles,
    Record,
    merge_by_time,
    read_records,
    subagents_named_in,
)
from lanes.trajectory.transcripts.codex_files.session_call import SessionCall
from lanes.trajectory.transcripts.codex_files.trace_bundle import TRACE_VARIABLE, Trace, TracedCall
from lanes.trajectory.transcripts.model import Usage
from lanes.trajectory.transcripts.unrecognised_calls import mentioned_calls

UNTRACED_SCRIPT = (
    "Codex ran a script, and only a complete trace shows every call that a script makes. Let a job run Codex, or "
    f"set {TRACE_VARIABLE} to a folder while Codex runs and while Lanes reads its session file"
)
INCOMPLETE_TRACE = "Codex ran a script, and the trace of its calls breaks off or lacks lines"
DAMAGED = "a session file of Codex is damaged, or lines of it are missing"
MISSING_SUBAGENT = "a sub-agent ran, but its session file was not found"
UNFINISHED_SUBAGENT = "the session file of a sub-agent breaks off"

# These records repeat what others show, or hold settings.
_BOOKKEEPING = (
    "turn_context",
    "world_state",
    "compacted",
    "thread_settings_applied",
    "reasoning",
    "compaction",
    "agent_message",
)
_ITEMS_THAT_ARE_NO_CALLS = (
    "AgentMessage",
    "ContextCompaction",
    "EnteredReviewMode",
    "ExitedReviewMode",
    "HookPrompt",
    "Plan",
    "Reasoning",
)


class SessionText(Struct):
    """A message in a session file."""

    role: Literal["user", "agent", "sub-agent"]
    text: str


class SessionTurn(Struct):
    """One turn of the main agent, with all that it and its sub-agents did until the next turn."""

    id: str = ""
    entries: list[SessionCall | SessionText] = []
    ending: Object | None = None  # The record that ends the turn.
    usage: Usage = field(default_factory=Usage)
    subagent_errors: dict[str, str] = {}  # The error with which each sub-agent's last turn ended, by its thread.
    gap: str = ""

    def note_gap(self, reason: str) -> None:
        self.gap = self.gap or reason


def read_turns(
    thread: str, open_records: Callable[[], Iterable[Record]], files: ConversationFiles
) -> list[SessionTurn]:
    """Return a thread's turns. `open_records` yields the records of its own session file, and is called twice."""
    subagent_files = files.subagent_files(open_records())
    traces = files.traces(thread)
    sources = [open_records()]
    sources += [read_records(path, subagent) for subagent, path in subagent_files.items() if path]
    for trace in traces:
        sources.append([Record(call.time, call.thread, "traced_call", {"call": call}) for call in trace.calls])
    builder = _TurnBuilder(thread, traces, {subagent for subagent, path in subagent_files.items() if not path})
    for record in merge_by_time(*sources):
        builder.read(record)
    return builder.finish()


class _TurnBuilder:
    """Sorts the merged records into turns. Call `read` for each record, and then `finish`."""

    def __init__(self, main_thread: str, traces: list[Trace], missing_threads: set[str]) -> None:
        self._main_thread = main_thread
        self._missing_threads = missing_threads
        self._traces = {(call.thread, call.id): trace for trace in traces for call in trace.calls}
        self._turns = [SessionTurn()]
        self._calls: dict[tuple[str, str], SessionCall] = {}  # The latest call with each thread and id.
        self._folders: dict[str, str] = {}  # Each thread's working folder.
        self._token_totals: dict[str, Usage] = {}
        self._subagent_has_ended: dict[str, bool] = {}
        self._parents: dict[str, str] = {}  # The parent of each fork whose file does not say what it has inherited.
        # These are checked at the end, because the records that settle them may come later.
        self._direct_calls: list[tuple[SessionTurn, TracedCall]] = []
        self._launches: list[tuple[SessionTurn, str, str]] = []
        self._mentions: list[tuple[SessionTurn, str, str, str]] = []
        self._explained_launches: set[tuple[str, str]] = set()

    @property
    def _turn(self) -> SessionTurn:
        return self._turns[-1]

    def read(self, record: Record) -> None:
        payload = record.payload
        for subagent in subagents_named_in(payload):
            self._note_subagent(record, subagent)
        match record.type:
            case "damage":
                self._turn.note_gap(DAMAGED)
            case "session_meta":
                self._folders[record.thread] = as_text(payload.get("cwd"))
                if "subagent_history_start_ordinal" not in payload:
                    self._parents[record.thread] = as_text(payload.get("forked_from_id"))
            case "traced_call":
                self._read_traced_call(payload["call"])
            case "token_usage_record":
                self._count_tokens(record.thread, payload.get("thread_token_usage"))
            case "response_item":
                self._read_response_item(record)
            case "event_msg":
                self._read_event(record)
            case _:
                self._note_unread(record)

    def finish(self) -> list[SessionTurn]:
        for turn, traced in self._direct_calls:
            if call := self._calls.get((traced.thread, traced.id)):
                call.traced_status = traced.status
            else:
                turn.note_gap("Codex's trace has a call that its session files lack")
                self._add_traced_call(traced, turn)
        for turn, thread, id in self._launches:
            if (thread, id) not in self._explained_launches and self._calls[thread, id].status() != "failed":
                turn.note_gap(MISSING_SUBAGENT)
        for turn, thread, id, text in self._mentions:
            if (thread, id) not in self._calls:
                turn.note_gap(f"it has something that may be a call, in a form that cannot be read: {text}")
        if not all(self._subagent_has_ended.values()):
            self._turn.note_gap(UNFINISHED_SUBAGENT)
        return self._turns

    def _note_subagent(self, record: Record, subagent: str) -> None:
        if subagent == self._main_thread:
            return
        self._subagent_has_ended.setdefault(subagent, subagent in self._missing_threads)
        if subagent in self._missing_threads:
            self._turn.note_gap(MISSING_SUBAGENT)
        launch_id = dig(record.payload, "item", "id") or first_present(record.payload, "call_id", "event_id")
        self._explained_launches.add((record.thread, as_text(launch_id)))

    def _read_event(self, record: Record) -> None:
        payload = record.payload
        match payload.get("type"):
            case "task_started" | "turn_started":
                self._start_turn(record)
            case "task_complete" | "turn_complete" | "turn_aborted":
                self._end_turn(record)
            case "token_count":
                self._count_tokens(record.thread, dig(payload, "info", "total_token_usage"))
            case "item_completed":
                self._read_item(record.thread, as_object(payload.get("item")))
            # The files of older versions have the next two events in place of items.
            case "user_message":
                self._add_prompt(record.thread, as_text(payload.get("message")))
            case "mcp_tool_call_end":
                failure = dig(payload, "result", "Err") or dig(payload, "result", "Ok", "isError")
                item = {"type": "McpToolCall", "id": payload.get("call_id"), "error": failure}
                self._read_item(record.thread, as_object(payload.get("invocation")) | item)
            case _:
                self._note_unread(record)

    def _start_turn(self, record: Record) -> None:
        if record.thread != self._main_thread:
            self._subagent_has_ended[record.thread] = False
            return
        if self._turn.id or self._turn.ending:
            self._turns.append(SessionTurn())
        self._turn.id = as_text(record.payload.get("turn_id")) or str(len(self._turns))

    def _end_turn(self, record: Record) -> None:
        if record.thread == self._main_thread:
            self._turn.ending = record.payload
        else:
            self._subagent_has_ended[record.thread] = True
            self._turn.subagent_errors[record.thread] = as_text(dig(record.payload, "error", "message"))

    def _count_tokens(self, thread: str, running_total: object) -> None:
        if running_total:
            total = Usage.from_json(running_total, ("input_tokens",), "output_tokens")
            self._turn.usage += total.since(self._token_totals.get(thread, Usage()))
            self._token_totals[thread] = total

    def _read_response_item(self, record: Record) -> None:
        payload = record.payload
        kind = as_text(payload.get("type"))
        id = as_text(first_present(payload, "call_id", "id"))
        if kind == "message":
            if payload.get("role") == "assistant":
                role: Literal["agent", "sub-agent"] = "agent" if record.thread == self._main_thread else "sub-agent"
                self._turn.entries.append(SessionText(role, content_text(payload.get("content"))))
        elif kind.endswith("_call"):
            self._read_request(record.thread, id, payload)
        elif not kind.endswith("_output"):
            self._note_unread(record)
        elif call := self._calls.get((record.thread, id)):
            call.has_output = True
            call.output = payload.get("output")
        elif id and not self._is_inherited(record.thread, id):
            self._turn.note_gap("it has a result of a call that it does not show")

    def _read_request(self, thread: str, id: str, request: Object) -> None:
        if self._is_inherited(thread, id):
            return
        call = self._call_without_request(thread, id, self._turn)
        call.tool = as_text(request.get("name")) or request["type"].removesuffix("_call")
        call.namespace = as_text(request.get("namespace"))
        call.input = first_present(request, "arguments", "input", "action")
        call.has_output = request["type"] in ("web_search_call", "image_generation_call")  # The service runs these.
        if call.is_script and call.tool == "exec":
            if (thread, id) not in self._traces:
                self._turn.note_gap(UNTRACED_SCRIPT)
            elif not self._traces[thread, id].is_complete:
                self._turn.note_gap(INCOMPLETE_TRACE)
        if call.tool == "spawn_agent" and not call.stream_type:
            self._launches.append((self._turn, thread, id))

    def _is_inherited(self, thread: str, id: str) -> bool:
        return (self._parents.get(thread, ""), id) in self._calls

    def _read_item(self, thread: str, item: Object) -> None:
        kind = item.get("type")
        key = thread, as_text(item.get("id"))
        if kind == "UserMessage":
            self._add_prompt(thread, content_text(item.get("content")))
        elif kind == "SubAgentActivity":
            if key in self._calls:
                self._calls[key].item = item
        elif kind not in _ITEMS_THAT_ARE_NO_CALLS:
            call = self._calls.get(key)
            if call is None or (call.item and call.item.get("type") != kind) or call.is_script:
                call = self._add_call(*key, self._turn)
            call.item = item

    def _add_prompt(self, thread: str, text: str) -> None:
        if thread == self._main_thread:
            self._turn.entries.append(SessionText("user", text))

    def _read_traced_call(self, traced: TracedCall) -> None:
        if traced.is_nested:
            self._add_traced_call(traced, self._turn)
        else:
            self._direct_calls.append((self._turn, traced))

    def _add_traced_call(self, traced: TracedCall, turn: SessionTurn) -> None:
        call = self._call_without_request(traced.thread, traced.id, turn)
        call.tool = traced.name
        call.namespace = traced.namespace
        call.input = traced.input
        call.traced_status = traced.status
        call.output = traced.output
        if call.tool == "spawn_agent" and not call.stream_type:
            self._launches.append((turn, traced.thread, traced.id))

    def _call_without_request(self, thread: str, id: str, turn: SessionTurn) -> SessionCall:
        """Return the call for a request. It is a new one, unless the call's item came first."""
        call = self._calls.get((thread, id))
        return call if call and id and not call.tool else self._add_call(thread, id, turn)

    def _add_call(self, thread: str, id: str, turn: SessionTurn) -> SessionCall:
        call = SessionCall(is_subagents=thread != self._main_thread, cwd=self._folders.get(thread, ""))
        self._calls[thread, id] = call
        turn.entries.append(call)
        return call

    def _note_unread(self, record: Record) -> None:
        """Remember any sign of a call in a record that nothing else reads."""
        if record.type not in _BOOKKEEPING and record.payload.get("type") not in _BOOKKEEPING:
            for id in mentioned_calls(record.payload):
                self._mentions.append((self._turn, record.thread, to_text(id), preview(record.payload, 120)))
