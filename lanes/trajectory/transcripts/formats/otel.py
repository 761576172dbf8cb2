"""OpenTelemetry spans with `gen_ai.*` attributes."""

from collections.abc import Callable

from lanes.trajectory.transcripts.model import Calls
from lanes.trajectory.transcripts.reader import Reader
from lanes.trajectory.values import Json, Object, as_object, as_text, dig, first, objects, printed, unpacked

PARTS = {".spans[]": "span"} | {
    f".{resources}[].{scopes}[].spans[]": "span"
    for resources in ("resourceSpans", "batches")
    for scopes in ("scopeSpans", "instrumentationLibrarySpans")
}
ARGUMENTS = ("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args")
RESULTS = ("gen_ai.tool.call.result", "gen_ai.output", "gcp.vertex.agent.tool_response")


class Otel(Reader):
    format = "otel"

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        # Spans are exported as they end. They wait here, each with its result, to be put in order of their starts.
        self._exported = Calls()
        self._starts: list[int] = []
        self._last_root: tuple[int, Object] | None = None
        self._rooted: set[str] = set()  # ids of traces
        self._of_agents: set[str] = set()

    @staticmethod
    def claims(event: Object) -> bool:
        return _is_gen_ai(_attributes(as_object(event.get("span"))))

    def read(self, event: Object) -> bool:
        span = as_object(event.get("span"))
        attributes, start = _attributes(span), _start(span)
        if attributes.get("gen_ai.operation.name") == "execute_tool":
            if start is None:
                self.note_gap("a tool span has no start time")
            exchange = [unpacked(first(attributes, *ARGUMENTS)), first(attributes, *RESULTS)]
            self._exported.add(
                as_text(attributes.get("gen_ai.tool.name")), exchange, "error" if _failed(span) else "ok"
            )
            self._starts.append(start or 0)
        is_root = span and not (
            first(span, "parentSpanId", "parent_span_id", "parent_id") or dig(span, "parent", "span_id")
        )
        trace = printed(first(span, "traceId", "trace_id") or dig(span, "context", "trace_id"))
        if is_root:
            self._rooted.add(trace)
        elif _is_gen_ai(attributes):
            self._of_agents.add(trace)
        if is_root and (self._last_root is None or (start or 0) >= self._last_root[0]):
            self._last_root = start or 0, span
        return "span" in event

    def finish(self) -> None:
        for span in sorted(range(len(self._starts)), key=self._starts.__getitem__):
            arguments, result = self._exported.arguments(span)
            call = self.add_call(None, self._exported.names[span], arguments)
            self.answer(call, self._exported.statuses[span], result)
        if self._last_root and self._of_agents <= self._rooted:  # a root is exported last
            root = self._last_root[1]
            error = as_text(first(as_object(root.get("status")), "message", "description"))
            self.close_turn("failure" if _failed(root) else "success", error)


def _is_gen_ai(attributes: Object) -> bool:
    return any(key.startswith("gen_ai.") for key in attributes)


def _attributes(span: Object) -> Object:
    attributes = span.get("attributes")
    return attributes if isinstance(attributes, dict) else _pairs(attributes)


def _pairs(pairs: Json) -> Object:
    return {as_text(pair.get("key")): _untyped(pair.get("value")) for pair in objects(pairs)}


def _untyped(value: Json) -> Json:
    match value:
        case {"kvlistValue": inner}:
            return _pairs(dig(inner, "values"))
        case {"arrayValue": inner}:
            return [_untyped(item) for item in objects(dig(inner, "values"))]
        case {"intValue": number}:
            return unpacked(number)
    return next(iter(as_object(value).values()), None)


def _start(span: Object) -> int | None:
    start = unpacked(first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time"))
    return int(start) if isinstance(start, int | float) else None


def _failed(span: Object) -> bool:
    code = first(as_object(span.get("status")), "code", "status_code")
    return printed(code).upper() in ("2", "ERROR", "STATUS_CODE_ERROR")
