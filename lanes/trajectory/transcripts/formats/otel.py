"""Reads the OpenTelemetry traces of agents, and reconstructs their tool calls from the spans.

One call may appear in a trace several times: as a request in the model's answer, as the framework's tool span, and as
the spans of an MCP client and server below that. Such a call counts once. A call that appears only in the model's
answer counts too.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain

from msgspec import Struct

from lanes.trajectory.display_text import preview
from lanes.trajectory.json_values import Json, Object, as_object
from lanes.trajectory.transcripts.formats.base import TranscriptReader
from lanes.trajectory.transcripts.formats.otel_spans import Span, SpanCall, attributes_of
from lanes.trajectory.transcripts.model import Calls, Status
from lanes.trajectory.transcripts.subagents import HIDDEN_SUBAGENT, launches_subagent

EVENT_PATHS = {
    ".spans[]": "span",
    ".resourceSpans[].scopeSpans[].spans[]": "span",
    ".resourceSpans[].instrumentationLibrarySpans[].spans[]": "span",
    ".batches[].scopeSpans[].spans[]": "span",
    ".batches[].instrumentationLibrarySpans[].spans[]": "span",
    ".resourceLogs[].scopeLogs[].logRecords[]": "log",
}
MAX_DEPTH = 1_000  # No more ancestors of a span are followed, so a cycle of parents cannot cause an endless loop.


class CallRecord(Struct):
    """One appearance of a call in a span: either a model's request for the call, or its execution."""

    name: str
    call_id: str
    span: str
    parent: str
    time: int
    status: Status
    store_index: int  # The index of `[arguments, result]` in the reader's store.


class Otel(TranscriptReader):
    """Collects all spans of a file, and turns them into calls in `finish`."""

    format = "otel"
    shows_subagents = shows_inside_servers = True

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        # Spans are exported in the order in which they end, so calls cannot be sorted or matched until all are read.
        self._store = Calls()
        self._executed: list[CallRecord] = []
        self._requested: list[CallRecord] = []
        self._parents: dict[str, str] = {}  # The parent's id for each span's id.
        self._ai_spans: set[str] = set()
        self._models_and_agents: set[str] = set()
        self._delegations: list[str] = []  # The spans that hand work to another agent.
        self._unknown_tool_spans: list[tuple[str, str, str]] = []  # The name, id and parent of each.
        # The time, id and parent of each span in which a model asked for a tool that the span does not name.
        self._unrecorded_requests: list[tuple[int, str, str]] = []
        self._would_show_calls = False  # Whether the file has an agent's span or a model's answer.
        self._last_root: Span | None = None
        self._last_failure: Span | None = None  # Of the AI spans that failed, the one that started last.
        self._rooted_traces: set[str] = set()
        self._agent_traces: set[str] = set()

    @staticmethod
    def recognises(event: Object) -> bool:
        return Span(as_object(event.get("span"))).is_about_ai

    def read(self, event: Object) -> bool:
        if "log" in event:
            self.note_unread(attributes_of(as_object(event["log"])))
            return True
        if fields := as_object(event.get("span")):
            span = Span(fields)
            self._record_hierarchy(span)
            self._read_calls(span)
            self._record_failure(span)
        return "span" in event

    def finish(self) -> None:
        executed = self._distinct_executions()
        calls = sorted([*executed, *self._unexecuted_requests(executed)], key=lambda record: record.time)
        for record in calls:
            arguments, result = self._store.arguments(record.store_index)
            call = self.add_call(record.call_id or None, record.name, arguments)
            self.add_result(call, record.status, result)
        self._note_gaps(calls)
        # A root span is exported last, so a trace without its root is unfinished.
        if self._last_root and self._agent_traces <= self._rooted_traces:
            self.end_turn("failure" if self._last_root.failed() else "success", self._last_root.status_message())
            cause = self._last_failure
            if self._last_root.failed() and cause and cause.is_model_or_agent() and not cause.executed_call():
                self.note_api_error(cause.status_message())
        super().finish()

    def _record_hierarchy(self, span: Span) -> None:
        """Record the span's parent, and whether the span is the root of its trace."""
        if span.id:
            self._parents[span.id] = span.parent
            if span.is_about_ai:
                self._ai_spans.add(span.id)
        if not span.parent:
            self._rooted_traces.add(span.trace)
            if self._last_root is None or (span.start or 0) >= (self._last_root.start or 0):
                self._last_root = span
        elif span.is_about_ai:
            self._agent_traces.add(span.trace)

    def _record_failure(self, span: Span) -> None:
        """Track the span in which an error arose, to tell an outage of the model from a tool that failed."""
        is_later = self._last_failure is None or (span.start or 0) > (self._last_failure.start or 0)
        if is_later and span.is_about_ai and span.failed():
            self._last_failure = span

    def _read_calls(self, span: Span) -> None:
        """Record the call that a span executes or the calls that it requests, and any sign of hidden calls."""
        if call := span.executed_call():
            if span.start is None:
                self.note_gap("a tool span has no start time")
            status: Status = "error" if span.failed() else "ok"
            self._executed.append(self._make_record(call, span, span.start or 0, status, span.result()))
            if launches_subagent(call.name, call.arguments):
                self._delegations.append(span.id)
            return
        if span.id and span.is_model_or_agent():
            self._models_and_agents.add(span.id)
        if span.invokes_remote_agent():
            self._delegations.append(span.id)
        if span.resembles_a_tool_span():
            self._unknown_tool_spans.append((span.name, span.id, span.parent))
        requests = span.requested_calls()
        for request in requests:
            self._requested.append(self._make_record(request, span, span.end or span.start or 0, "unknown", None))
        if not requests and span.stopped_for_tools():
            self._unrecorded_requests.append((span.start or 0, span.id, span.parent))
        self._would_show_calls = self._would_show_calls or span.is_agent() or span.has_answer()

    def _make_record(self, call: SpanCall, span: Span, time: int, status: Status, result: Json) -> CallRecord:
        store_index = self._store.add(call.name, [call.arguments, result])
        return CallRecord(call.name, call.id, span.id, span.parent, time, status, store_index)

    def _arguments(self, record: CallRecord) -> Json:
        return self._store.arguments(record.store_index)[0]

    def _span_and_ancestors(self, span: str) -> Iterator[str]:
        """Yield this span and its ancestors."""
        for _ in range(MAX_DEPTH):
            if not span:
                return
            yield span
            span = self._parents.get(span, "")

    def _enclosing_call(self, parent: str, by_span: dict[str, CallRecord]) -> CallRecord | None:
        """Return the call of the nearest tool span at or above `parent`, or None.

        The search stops at the span of a model or an agent, because a sub-agent's calls are separate from the call that
        started it.
        """
        for span in self._span_and_ancestors(parent):
            if span in by_span:
                return by_span[span]
            if span in self._models_and_agents:
                break
        return None

    def _merge_duplicate(self, call: CallRecord, duplicate: CallRecord) -> bool:
        """Copy the arguments and any error status from a second record of the same call to `call`. Return True.

        If the two have conflicting arguments, they are different calls. Then nothing changes, and the result is False.
        """
        arguments, result = self._store.arguments(call.store_index)
        other = self._arguments(duplicate)
        if isinstance(arguments, dict) and isinstance(other, dict) and arguments and arguments != other:
            return False
        if other is not None and (not arguments or isinstance(other, dict)):
            self._store.set_arguments(call.store_index, [other, result])
        if duplicate.status == "error":
            call.status = "error"
        return True

    def _distinct_executions(self) -> list[CallRecord]:
        """Return the executed calls. Nested spans that record the same call are merged into one."""
        by_span = {record.span: record for record in self._executed}
        calls = []
        has_duplicate: set[int] = set()  # A second span below one call is a call of its own.
        for record in sorted(self._executed, key=lambda record: record.time, reverse=True):
            outer = self._enclosing_call(record.parent, by_span)
            if (
                outer
                and outer.store_index not in has_duplicate
                and _may_be_duplicate(outer, record)
                and self._merge_duplicate(outer, record)
            ):
                has_duplicate.add(outer.store_index)
            else:
                calls.append(record)
        return sorted(calls, key=lambda record: record.store_index)

    def _distinct_requests(self) -> Iterator[CallRecord]:
        """Yield each tool call that a model asked for, once, even if enclosing spans repeat the model's answer."""
        repeated = set()
        for request in self._requested:
            for ancestor in self._span_and_ancestors(request.parent):
                repeated.add((ancestor, request.name))
        by_id: dict[tuple[str, str], CallRecord] = {}
        for request in self._requested:
            earlier = by_id.get((request.call_id, request.name)) if request.call_id else None
            if (request.span, request.name) in repeated or (earlier and self._merge_duplicate(earlier, request)):
                continue
            by_id[request.call_id, request.name] = request
            yield request

    def _unexecuted_requests(self, executed: list[CallRecord]) -> list[CallRecord]:
        """Return the models' requests that match no tool span.

        These count as calls, just as a call that was denied does in other formats.
        """
        by_id: defaultdict[str, list[CallRecord]] = defaultdict(list)
        without_id: list[CallRecord] = []
        for call in executed:
            if call.call_id:
                by_id[call.call_id].append(call)
            else:
                without_id.append(call)
        requests = list(self._distinct_requests())
        # Requests are matched by id and arguments, then by id alone, because a framework may have converted the
        # arguments. Those that remain are matched by name and arguments.
        for any_arguments in (False, True):
            unmatched = []
            for request in requests:
                if not self._consume_match(request, by_id[request.call_id], any_arguments):
                    unmatched.append(request)
            requests = unmatched
        by_name: defaultdict[str, list[CallRecord]] = defaultdict(list)
        for call in sorted(chain(without_id, *by_id.values()), key=lambda record: record.time):
            by_name[call.name].append(call)
        return [request for request in requests if not self._consume_match(request, by_name[request.name])]

    def _consume_match(self, request: CallRecord, candidates: list[CallRecord], any_arguments: bool = False) -> bool:
        """Remove from `candidates` the first call that may be the execution of `request`. Return whether it exists.

        That call also gets the request's arguments. With `any_arguments`, the two need not have the same arguments.
        """
        asked = self._arguments(request)
        for position, call in enumerate(candidates):
            arguments, result = self._store.arguments(call.store_index)
            # A tool's span also has the defaults of the parameters that the model left out.
            merged = as_object(arguments) | as_object(asked)
            arguments_agree = not isinstance(arguments, dict) or merged == arguments
            if _is_same_tool(request.name, call.name) and (arguments_agree or any_arguments):
                if isinstance(asked, dict):
                    self._store.set_arguments(call.store_index, [merged, result])
                del candidates[position]
                return True
        return False

    def _note_gaps(self, calls: list[CallRecord]) -> None:
        """Mark the transcript as possibly missing calls if the trace has a sign of that, such as a missing span."""
        by_span = {record.span: record for record in self._executed}
        wrappers = {record.parent for record in self._executed}
        for name, span, parent in self._unknown_tool_spans:
            is_wrapper = span and span in wrappers and span not in self._models_and_agents
            if not is_wrapper and not self._enclosing_call(parent, by_span):
                self.note_gap(f"the span {preview(name, 100)} may be a call, in a convention that Lanes does not read")
        parents = {self._parents[span] for span in self._ai_spans}
        if any(parent and parent not in self._parents for parent in parents):
            self.note_gap("a span's parent is not in the file, so spans are missing")
        above_agents: set[str] = set()
        for span in self._models_and_agents:
            above_agents.update(self._span_and_ancestors(self._parents[span]))
        if any(span not in above_agents for span in self._delegations):
            self.note_gap(HIDDEN_SUBAGENT)
        if any(call.status == "unknown" and launches_subagent(call.name, self._arguments(call)) for call in calls):
            self.note_gap(HIDDEN_SUBAGENT)
        if not self._each_unrecorded_request_has_a_call(calls):
            self.note_gap("a model asked for a tool, and no span says which")
        if not calls and not self._would_show_calls:
            self.note_gap("it has no span of an agent or a tool, and no answer of a model, so no call would show")

    def _each_unrecorded_request_has_a_call(self, calls: list[CallRecord]) -> bool:
        """Return whether there is a separate, later call for each span that hides which tool a model asked for.

        Such a span has a finish reason like "tool_calls", but does not record the model's answer.
        """
        outer: set[str] = set()  # These spans only repeat the finish reason of a span below them.
        for _, _, parent in self._unrecorded_requests:
            outer.update(self._span_and_ancestors(parent))
        asked_at = sorted(time for time, span, _ in self._unrecorded_requests if span not in outer)
        if len(asked_at) > len(calls):
            return False
        return all(call.time >= time for time, call in zip(reversed(asked_at), reversed(calls), strict=False))


def _may_be_duplicate(outer: CallRecord, inner: CallRecord) -> bool:
    if outer.call_id and inner.call_id and outer.call_id != inner.call_id:
        return False
    return _is_same_tool(outer.name, inner.name)


def _is_same_tool(outer_name: str, inner_name: str) -> bool:
    """Return whether two names are equal, or `outer_name` is `inner_name` with an MCP server's name in front."""
    return outer_name == inner_name or outer_name.endswith((f"__{inner_name}", f".{inner_name}"))
