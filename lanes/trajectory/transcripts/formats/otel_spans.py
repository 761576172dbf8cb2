"""Reads one OpenTelemetry span, in any of the conventions that agent frameworks follow.

- GenAI and MCP: https://github.com/open-telemetry/semantic-conventions-genai
- OpenInference: https://github.com/Arize-ai/openinference/blob/main/spec/semantic_conventions.md
- OpenLLMetry: https://github.com/traceloop/openllmetry
- Vercel AI SDK, up to version 6: https://ai-sdk.dev/docs/ai-sdk-core/telemetry
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from lanes.trajectory.json_values import (
    Json,
    Object,
    as_object,
    as_text,
    dig,
    first_present,
    objects,
    parse_if_json,
    to_text,
)

_AI_KEY_PREFIXES = ("gen_ai.", "openinference.", "llm.", "traceloop.", "ai.operationId", "ai.toolCall.", "mcp.method.")
_NAME_KEYS = ("gen_ai.tool.name", "ai.toolCall.name", "tool.name", "traceloop.entity.name")
_CALL_ID_KEYS = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool.id", "tool_call.id")
_ARGUMENT_KEYS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "traceloop.entity.input",
    "input.value",
)
_RESULT_KEYS = (
    "gen_ai.tool.call.result",
    "gen_ai.output",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "traceloop.entity.output",
    "output.value",
)
# These attributes hold a model's answer as JSON text.
_ANSWER_KEYS = ("gen_ai.output.messages", "gen_ai.output", "gcp.vertex.agent.llm_response", "ai.response.toolCalls")
# Other conventions flatten a model's answer into one attribute for each field of each call.
_FLAT_REQUEST = re.compile(
    r"(?P<call>(?:gen_ai\.completion|llm\.output_messages)\.\d+\.(?:message\.)?(?:tool_calls\.\d+\.|function_call[._]))"
    r"(?:tool_call\.)?(?:function\.)?(?P<field>id|name|arguments)(?:_json)?"
)
_TEXT_ANSWER = re.compile(r"(gen_ai\.completion|llm\.output_messages)\.\d+\..*content.*|ai\.response\.text")
_REDACTED_VALUES = ("{}", "[]", "__REDACTED__")
_REQUEST_TYPES = ("tool_call", "server_tool_call", "tool_use", "function_call")
_REQUEST_KEYS = ("function", "function_call", "functionCall", "toolUse")
_STOPPED_FOR_TOOLS = re.compile(r"tool[_-](calls?|use)|function_call")

# These patterns detect a tool span in a convention that Lanes does not read. They exclude keys that contain a number,
# because such a key belongs to a flattened list of messages.
_TOOL_NAME_KEY = re.compile(r"(\D*[._])?tool[._]?name", re.IGNORECASE)
_KIND_KEY = re.compile(r"\D*(kind|type|\.op|operation(\.name)?)", re.IGNORECASE)
_TOOL_KIND = re.compile(r'"?(\w+\.)?(execute_tool|tool|tool[_ -]?(call|use|execution))"?', re.IGNORECASE)
_TOOL_SPAN_NAME = re.compile(r"^(execute_tool|tools/call|tool[_ .-]?call|tool:)|\.tool$", re.IGNORECASE)


class SpanCall(Struct):
    """A call that a span executes, or that a model asks for in one."""

    name: str
    id: str = ""
    arguments: Json = None


class Span:
    """One span of a trace. Its `id` and `parent` include the trace's id, and are empty if the span has none."""

    def __init__(self, fields: Object) -> None:
        self._fields = fields
        self.name = as_text(fields.get("name"))
        self.attributes = attributes_of(fields)
        self.trace = to_text(first_present(fields, "traceId", "trace_id") or dig(fields, "context", "trace_id"))
        self.id = self._qualify_id(first_present(fields, "spanId", "span_id") or dig(fields, "context", "span_id"))
        parent = first_present(fields, "parentSpanId", "parent_span_id", "parent_id")
        self.parent = self._qualify_id(parent or dig(fields, "parent", "span_id"))
        self.start = self._time("startTimeUnixNano", "start_time_unix_nano", "start_time")
        self.end = self._time("endTimeUnixNano", "end_time_unix_nano", "end_time")
        self.is_about_ai = any(key.startswith(_AI_KEY_PREFIXES) for key in self.attributes)

    def failed(self) -> bool:
        """Return whether the span has the status ERROR or an `error.type`."""
        code = first_present(as_object(self._fields.get("status")), "code", "status_code")
        return to_text(code).upper() in ("2", "ERROR", "STATUS_CODE_ERROR") or bool(self.attributes.get("error.type"))

    def status_message(self) -> str:
        return as_text(first_present(as_object(self._fields.get("status")), "message", "description"))

    def result(self) -> Json:
        """Return the tool's output, if the span records it."""
        return first_present(self.attributes, *_RESULT_KEYS)

    def executed_call(self) -> SpanCall | None:
        """Return the call that this span executes, or None if this is not a tool's span."""
        attributes = self.attributes
        name = as_text(first_present(attributes, *_NAME_KEYS))
        arguments = parse_if_json(first_present(attributes, *_ARGUMENT_KEYS))
        if arguments == {} and attributes.get("gcp.vertex.agent.tool_response") == "{}":
            arguments = None  # With content switched off, Google's ADK writes `{}` for both.
        if "tool" in self._kinds():
            name = name or self.name
            arguments = _unwrap_arguments(arguments)
        elif attributes.get("mcp.method.name") == "tools/call":
            name = name or self.name.partition("tools/call ")[2]
        elif attributes.get("gen_ai.operation.name") != "execute_tool" and "ai.toolCall.name" not in attributes:
            return None
        return SpanCall(name, as_text(first_present(attributes, *_CALL_ID_KEYS)), arguments)

    def requested_calls(self) -> list[SpanCall]:
        """Return the calls that a model asks for in the answer that this span records."""
        flat: dict[str, Object] = {}
        for key, value in self.attributes.items():
            if request := _FLAT_REQUEST.fullmatch(key):
                flat.setdefault(request["call"], {})[request["field"]] = value
        if flat:
            return [_parse_request(fields) for fields in flat.values()]
        answers = [self.attributes.get(key) for key in _ANSWER_KEYS]
        for event in objects(self._fields.get("events")):
            if event.get("name") == "gen_ai.choice":
                answers += attributes_of(event).values()
        for answer in answers:
            if requests := list(_requests_in(parse_if_json(answer))):
                return requests
        return []

    def stopped_for_tools(self) -> bool:
        """Return whether a model's finish reason says that it asked for a tool."""
        for key, value in self.attributes.items():
            if "finishreason" in key.lower().replace("_", "") and _STOPPED_FOR_TOOLS.search(to_text(value)):
                return True
        return False

    def has_answer(self) -> bool:
        """Return whether a model's answer is recorded here. Instrumentations often leave content out."""
        if any(event.get("name") == "gen_ai.choice" for event in objects(self._fields.get("events"))):
            return True
        for key, value in self.attributes.items():
            is_answer = key in _ANSWER_KEYS or _TEXT_ANSWER.fullmatch(key)
            if is_answer and value and value not in _REDACTED_VALUES:
                return True
        return False

    def is_agent(self) -> bool:
        """Return whether the span belongs to an agent, because it invokes or names one."""
        is_invoked = self.attributes.get("gen_ai.operation.name") == "invoke_agent"
        return is_invoked or "agent" in self._kinds() or "gen_ai.agent.name" in self.attributes

    def is_model_or_agent(self) -> bool:
        """Return whether the span has the kind of a model or an agent, or names one."""
        if self._kinds() & {"llm", "agent"}:
            return True
        return any(key in self.attributes for key in ("gen_ai.request.model", "gen_ai.agent.name", "ai.model.id"))

    def invokes_remote_agent(self) -> bool:
        """Return whether this is the client side of a call to an agent in another process."""
        is_client = to_text(self._fields.get("kind")).upper().endswith(("3", "CLIENT"))
        return is_client and self.attributes.get("gen_ai.operation.name") == "invoke_agent"

    def resembles_a_tool_span(self) -> bool:
        """Return whether this may be a tool's span in a convention that Lanes does not read."""
        if _TOOL_SPAN_NAME.search(self.name):
            return True
        for holder in (self.attributes, *map(attributes_of, objects(self._fields.get("events")))):
            for key, value in holder.items():
                if _TOOL_NAME_KEY.fullmatch(key) or (_KIND_KEY.fullmatch(key) and _TOOL_KIND.fullmatch(as_text(value))):
                    return True
        return False

    def _kinds(self) -> set[str]:
        return {as_text(self.attributes.get(key)).lower() for key in ("openinference.span.kind", "traceloop.span.kind")}

    def _qualify_id(self, id: Json) -> str:
        return f"{self.trace}/{to_text(id)}" if id else ""

    def _time(self, *keys: str) -> int | None:
        time = parse_if_json(first_present(self._fields, *keys))
        return int(time) if isinstance(time, int | float) else None


def attributes_of(holder: Object) -> Object:
    """Return the attributes of a span, an event or a log record, without OTLP's type wrappers."""
    attributes = holder.get("attributes")
    return attributes if isinstance(attributes, dict) else _decode_key_values(attributes)


def _decode_key_values(pairs: Json) -> Object:
    """Convert OTLP's list of key and value pairs to a plain object."""
    return {as_text(pair.get("key")): _decode_any_value(pair.get("value")) for pair in objects(pairs)}


def _decode_any_value(value: Json) -> Json:
    """Convert an OTLP value such as `{"stringValue": "a"}` to the plain value."""
    match value:
        case {"kvlistValue": inner}:
            return _decode_key_values(dig(inner, "values"))
        case {"arrayValue": inner}:
            return [_decode_any_value(item) for item in objects(dig(inner, "values"))]
        case {"intValue": number}:
            return parse_if_json(number)
    return next(iter(as_object(value).values()), None)


def _unwrap_arguments(arguments: Json) -> Json:
    """Take a call's arguments out of the envelope that an instrumentation has put them in."""
    match arguments:
        case {"input_str": text}:  # LangChain
            return arguments.get("inputs") or parse_if_json(text)
        case {"tool_name": _, "arguments": inner}:  # MCP
            return inner
        case {"args": [], "kwargs": named}:  # a decorated function
            return named
        case {"args": [*positional], "kwargs": named}:
            return [*positional, named]  # These have no names, so no rule about arguments can be decided.
    return arguments


def _requests_in(answer: Json) -> Iterator[SpanCall]:
    """Yield each request for a tool call at any depth of a model's answer."""
    if isinstance(answer, list):
        for item in answer:
            yield from _requests_in(item)
    elif isinstance(answer, dict):
        inner = as_object(first_present(answer, *_REQUEST_KEYS))
        if "name" in inner:
            yield _parse_request({"id": answer.get("id")} | inner)
        elif answer.get("type") in _REQUEST_TYPES or "toolCallId" in answer or "tool.name" in answer:
            yield _parse_request(answer)
        else:
            yield from _requests_in(list(answer.values()))


def _parse_request(fields: Object) -> SpanCall:
    return SpanCall(
        name=as_text(first_present(fields, "name", "toolName", "tool.name")),
        id=as_text(first_present(fields, "toolCallId", "toolUseId", "call_id", "id")),
        arguments=parse_if_json(first_present(fields, "arguments", "args", "input", "tool.args")),
    )
