"""OpenTelemetry traces of agents.

A call may be in a trace several times: in the model's answer, in the framework's span of the tool, and in the spans
of an MCP client and server below that. It counts once. It may also be in the model's answer alone.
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

EVENT_PATHS = {".spans[]": "span", ".resourceLogs[].scopeLogs[].logRecords[]": "log"} | {
    f".{resources}[].{scopes}[].spans[]": "span"
    for resources in ("resourceSpans", "batches")
    for scopes in ("scopeSpans", "instrumentationLibrarySpans")
}
MAX_DEPTH = 1_000  # of a trace; it also ends a circle of parents


class Sighting(Struct):
    """One appearance of a call in a span."""

    name: str
    call_id: str
    span: str
    parent: str
    time: int
    status: Status
    stored: int  # where its arguments and result are


class Otel(TranscriptReader):
    format = "otel"
    shows_subagents = shows_inside_servers = True

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        # Spans are exported as they end, so nothing can be put in order or matched up before the last one.
        self._store = Calls()
        self._executed: list[Sighting] = []
        self._requested: list[Sighting] = []
        self._parents: dict[str, str] = {}  # of every span
        self._ai_spans: set[str] = set()
        self._models_and_agents: set[str] = set()
        self._delegations: list[str] = []  # spans in which another agent works
        self._unknown_tool_spans: list[tuple[str, str, str]] = []  # name, id and parent
        self._unrecorded_requests: list[tuple[int, str, str]] = []  # time, span and parent
        self._would_show_calls = False  # it has an agent's span or a model's answer
        self._last_root: Span | None = None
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
            self._place_in_trace(span)
            self._read_calls(span)
        return "span" in event

    def finish(self) -> None:
        executed = self._without_inner_copies()
        calls = sorted([*executed, *self._unexecuted_requests(executed)], key=lambda sighting: sighting.time)
        for sighting in calls:
            arguments, result = self._store.arguments(sighting.stored)
            call = self.add_call(sighting.call_id or None, sighting.name, arguments)
            self.add_result(call, sighting.status, result)
        self._note_gaps(calls)
        if self._last_root and self._agent_traces <= self._rooted_traces:  # a root is exported last
            self.end_turn("failure" if self._last_root.failed() else "success", self._last_root.status_message())
        super().finish()

    def _place_in_trace(self, span: Span) -> None:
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

    def _read_calls(self, span: Span) -> None:
        if call := span.executed_call():
            if span.start is None:
                self.note_gap("a tool span has no start time")
            status: Status = "error" if span.failed() else "ok"
            self._executed.append(self._sighting(call, span, span.start or 0, status, span.result()))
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
            self._requested.append(self._sighting(request, span, span.end or span.start or 0, "unknown", None))
        if not requests and span.stopped_for_tools():
            self._unrecorded_requests.append((span.start or 0, span.id, span.parent))
        self._would_show_calls = self._would_show_calls or span.is_agent() or span.has_answer()

    def _sighting(self, call: SpanCall, span: Span, time: int, status: Status, result: Json) -> Sighting:
        stored = self._store.add(call.name, [call.arguments, result])
        return Sighting(call.name, call.id, span.id, span.parent, time, status, stored)

    def _arguments(self, sighting: Sighting) -> Json:
        return self._store.arguments(sighting.stored)[0]

    def _upwards_from(self, span: str) -> Iterator[str]:
        """Yield this span and its ancestors."""
        for _ in range(MAX_DEPTH):
            if not span:
                return
            yield span
            span = self._parents.get(span, "")

    def _enclosing_call(self, parent: str, by_span: dict[str, Sighting]) -> Sighting | None:
        """Return the call whose tool a child of `parent` is a part of. A sub-agent's spans are not a part of it."""
        for span in self._upwards_from(parent):
            if span in by_span:
                return by_span[span]
            if span in self._models_and_agents:
                break
        return None

    def _absorb(self, call: Sighting, copy: Sighting) -> bool:
        """Complete `call` with what `copy` knows, and return True; or return False if their arguments differ."""
        (arguments, result), other = self._store.arguments(call.stored), self._arguments(copy)
        if isinstance(arguments, dict) and isinstance(other, dict) and arguments and arguments != other:
            return False
        if other is not None and (not arguments or isinstance(other, dict)):
            self._store.set_arguments(call.stored, [other, result])
        if copy.status == "error":
            call.status = "error"
        return True

    def _without_inner_copies(self) -> list[Sighting]:
        by_span = {sighting.span: sighting for sighting in self._executed}
        calls = []
        has_copy: set[int] = set()  # A second span below one call is a call of its own.
        for sighting in sorted(self._executed, key=lambda sighting: sighting.time, reverse=True):
            outer = self._enclosing_call(sighting.parent, by_span)
            if (
                outer
                and outer.stored not in has_copy
                and _may_be_copy(outer, sighting)
                and self._absorb(outer, sighting)
            ):
                has_copy.add(outer.stored)
            else:
                calls.append(sighting)
        return sorted(calls, key=lambda sighting: sighting.stored)

    def _distinct_requests(self) -> Iterator[Sighting]:
        """Yield each request once, although the spans around a model's own span may repeat its answer."""
        repeated = {(span, request.name) for request in self._requested for span in self._upwards_from(request.parent)}
        by_id: dict[tuple[str, str], Sighting] = {}
        for request in self._requested:
            earlier = by_id.get((request.call_id, request.name)) if request.call_id else None
            if (request.span, request.name) in repeated or (earlier and self._absorb(earlier, request)):
                continue
            by_id[request.call_id, request.name] = request
            yield request

    def _unexecuted_requests(self, executed: list[Sighting]) -> list[Sighting]:
        """Return the requests that no tool span answers. They count, as a denied call does in other formats."""
        by_id: defaultdict[str, list[Sighting]] = defaultdict(list)
        without_id: list[Sighting] = []
        for call in executed:
            (by_id[call.call_id] if call.call_id else without_id).append(call)
        requests = list(self._distinct_requests())
        for any_arguments in (False, True):  # A framework may have changed them, for example their types.
            requests = [each for each in requests if not self._take_match(each, by_id[each.call_id], any_arguments)]
        by_name: defaultdict[str, list[Sighting]] = defaultdict(list)
        for call in sorted(chain(without_id, *by_id.values()), key=lambda sighting: sighting.time):
            by_name[call.name].append(call)
        return [request for request in requests if not self._take_match(request, by_name[request.name])]

    def _take_match(self, request: Sighting, candidates: list[Sighting], any_arguments: bool = False) -> bool:
        """Remove from `candidates` the first call that may be this request's, and give it the request's arguments."""
        asked = self._arguments(request)
        for position, call in enumerate(candidates):
            arguments, result = self._store.arguments(call.stored)
            # A tool's span also has the defaults of the parameters that the model left out.
            merged = as_object(arguments) | as_object(asked)
            arguments_agree = not isinstance(arguments, dict) or merged == arguments
            if _is_same_tool(request.name, call.name) and (arguments_agree or any_arguments):
                if isinstance(asked, dict):
                    self._store.set_arguments(call.stored, [merged, result])
                del candidates[position]
                return True
        return False

    def _note_gaps(self, calls: list[Sighting]) -> None:
        by_span = {sighting.span: sighting for sighting in self._executed}
        wrappers = {sighting.parent for sighting in self._executed}
        for name, span, parent in self._unknown_tool_spans:
            is_wrapper = span and span in wrappers and span not in self._models_and_agents
            if not is_wrapper and not self._enclosing_call(parent, by_span):
                self.note_gap(f"the span {preview(name, 100)} may be a call, in a convention that Lanes does not read")
        parents = {self._parents[span] for span in self._ai_spans}
        if any(parent and parent not in self._parents for parent in parents):
            self.note_gap("a span's parent is not in the file, so spans are missing")
        above_agents = {span for inner in self._models_and_agents for span in self._upwards_from(self._parents[inner])}
        if any(span not in above_agents for span in self._delegations):
            self.note_gap(HIDDEN_SUBAGENT)
        if any(call.status == "unknown" and launches_subagent(call.name, self._arguments(call)) for call in calls):
            self.note_gap(HIDDEN_SUBAGENT)
        if not self._each_unrecorded_request_has_a_call(calls):
            self.note_gap("a model asked for a tool, and no span says which")
        if not calls and not self._would_show_calls:
            self.note_gap("it has no span of an agent or a tool, and no answer of a model, so no call would show")

    def _each_unrecorded_request_has_a_call(self, calls: list[Sighting]) -> bool:
        """Return whether each model that asked for an unnamed tool is followed by a call of its own."""
        outer = {span for _, _, parent in self._unrecorded_requests for span in self._upwards_from(parent)}
        asked_at = sorted(time for time, span, _ in self._unrecorded_requests if span not in outer)
        if len(asked_at) > len(calls):
            return False
        return all(call.time >= time for time, call in zip(reversed(asked_at), reversed(calls), strict=False))


def _may_be_copy(outer: Sighting, inner: Sighting) -> bool:
    if outer.call_id and inner.call_id and outer.call_id != inner.call_id:
        return False
    return _is_same_tool(outer.name, inner.name)


def _is_same_tool(outer_name: str, inner_name: str) -> bool:
    """A framework may put the server's name before that of an MCP tool."""
    return outer_name == inner_name or outer_name.endswith((f"__{inner_name}", f".{inner_name}"))
