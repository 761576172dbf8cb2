"""Calls in each convention for spans. The spans are model-written, after the conventions' specifications."""

import json
import random

import pytest

ARGUMENTS = {"path": "a"}
TEXT = json.dumps(ARGUMENTS)
MODEL = {"gen_ai.request.model": "m"}
ASKED = MODEL | {"gen_ai.response.finish_reasons": ["tool_calls"]}
TRACELOOP = {"traceloop.span.kind": "tool", "traceloop.entity.name": "rm"}

TOOL_SPANS = {
    "gen-ai": {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "rm", "gen_ai.tool.call.arguments": TEXT},
    "mcp": {"mcp.method.name": "tools/call", "gen_ai.tool.name": "rm", "gen_ai.tool.call.arguments": TEXT},
    "openinference": {"openinference.span.kind": "TOOL", "tool.name": "rm", "input.value": TEXT},
    "vercel": {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "rm", "ai.toolCall.args": TEXT},
    "traceloop": TRACELOOP | {"traceloop.entity.input": json.dumps({"args": [], "kwargs": ARGUMENTS})},
    "traceloop-langchain": TRACELOOP | {"traceloop.entity.input": json.dumps({"input_str": "", "inputs": ARGUMENTS})},
    "traceloop-mcp": TRACELOOP | {"traceloop.entity.input": json.dumps({"tool_name": "rm", "arguments": ARGUMENTS})},
}
ANSWERS = {
    "gen-ai": {
        "gen_ai.output.messages": json.dumps([{"parts": [{"type": "tool_call", "name": "rm", "arguments": ARGUMENTS}]}])
    },
    "traceloop": {"gen_ai.completion.0.tool_calls.0.name": "rm", "gen_ai.completion.0.tool_calls.0.arguments": TEXT},
    "openinference": {
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "rm",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": TEXT,
    },
    "vercel": {"ai.response.toolCalls": json.dumps([{"toolCallId": "c", "toolName": "rm", "input": TEXT}])},
    "adk": {"gcp.vertex.agent.llm_response": json.dumps([{"function_call": {"name": "rm", "args": ARGUMENTS}}])},
}


def span(id, parent, attributes, **fields):
    return {"traceId": "t", "spanId": id, "parentSpanId": parent, "start_time": id, "attributes": attributes, **fields}


def tool(name, arguments=None, id=None):
    facts = {"operation.name": "execute_tool", "tool.name": name, "tool.call.arguments": arguments, "tool.call.id": id}
    return {f"gen_ai.{key}": value for key, value in facts.items()}


def asks_for(name, arguments, id=None):
    return MODEL | {"gen_ai.output.messages": [{"type": "tool_call", "id": id, "name": name, "arguments": arguments}]}


@pytest.fixture
def trace(read):
    """Reads the spans below the root, whose id is 1, in several orders. Returns their calls and their gap."""

    def trace(*spans):
        results = []
        for seed in range(4):
            shuffled = random.Random(seed).sample([*spans, span(1, None, {})], len(spans) + 1)
            found = read(json.dumps({"spans": shuffled}).encode())
            calls = found.calls
            records = [(name, calls.arguments(call), calls.statuses[call]) for call, name in enumerate(calls.names)]
            results.append((records, found.gap))
        assert all(result == results[0] for result in results)
        return results[0]

    return trace


@pytest.mark.parametrize("convention", TOOL_SPANS)
def test_a_tool_span_is_a_call(trace, convention):
    assert trace(span(2, 1, TOOL_SPANS[convention])) == ([("rm", ARGUMENTS, "ok")], "")


@pytest.mark.parametrize("convention", ANSWERS)
def test_a_call_in_a_models_answer_counts_once_with_or_without_its_tool_span(trace, convention):
    answer = MODEL | ANSWERS[convention]
    nested = [span(2, 1, answer), span(3, 2, answer)]
    assert trace(*nested) == ([("rm", ARGUMENTS, "unknown")], "")
    assert trace(*nested, span(4, 1, tool("rm"))) == ([("rm", ARGUMENTS, "ok")], "")


def test_a_denied_call_does_not_hide_behind_a_later_one_with_its_id(trace):
    denied, allowed = {"command": "rm"}, {"command": "ls"}
    requests = [span(2, 1, asks_for("sh", denied, "0")), span(3, 1, asks_for("sh", allowed, "0"))]
    calls, _ = trace(*requests, span(4, 1, tool("sh", allowed, "0")))
    assert calls == [("sh", denied, "unknown"), ("sh", allowed, "ok")]


def test_a_call_whose_arguments_the_framework_converted_counts_once(trace):
    calls, _ = trace(span(2, 1, asks_for("add", {"n": "1"}, "c")), span(3, 1, tool("add", {"n": 1, "base": 10}, "c")))
    assert calls == [("add", {"n": "1", "base": 10}, "ok")]


def test_the_spans_of_an_mcp_client_and_server_are_one_call_with_the_tools_own(trace):
    failed = TOOL_SPANS["mcp"] | {"error.type": "tool_error"}
    spans = [span(2, 1, tool("lsp.rm")), span(3, 2, TOOL_SPANS["mcp"]), span(4, 3, {}), span(5, 4, failed)]
    assert trace(*spans) == ([("lsp.rm", ARGUMENTS, "error")], "")


def test_other_calls_below_a_tool_span_count(trace):
    inner = [span(3, 2, tool("ls")), span(4, 2, tool("rm", {"path": "b"}))]
    calls, _ = trace(span(2, 1, tool("rm", ARGUMENTS)), *inner)
    assert [name for name, _, _ in calls] == ["rm", "ls", "rm"]


def test_positional_arguments_are_not_taken_for_named_ones(trace):
    attributes = TRACELOOP | {"traceloop.entity.input": json.dumps({"args": ["a"], "kwargs": {}})}
    assert trace(span(2, 1, attributes))[0] == [("rm", ["a", {}], "ok")]


@pytest.mark.parametrize(
    ("spans", "gap"),
    [
        ([span(3, 1, {"langfuse.observation.type": "tool"})], "convention that Lanes does not read"),
        ([span(3, 1, {"mlflow.spanType": '"TOOL"'})], "convention that Lanes does not read"),
        ([span(3, 1, {"tool_name": "rm"})], "convention that Lanes does not read"),
        ([span(3, 1, {}, name="execute_tool rm")], "convention that Lanes does not read"),
        ([span(3, 1, tool("rm")), span(4, 3, {"tool_name": "rm"})], ""),
        ([span(3, 1, {"http.method": "GET", "llm.tools.0.tool.name": "rm"})], ""),
        ([span(3, 1, ASKED)], "no span says which"),
        ([span(3, 1, ASKED), span(4, 1, tool("rm"))], ""),
        ([span(3, 1, ASKED), span(4, 1, ASKED), span(5, 1, tool("rm"))], "no span says which"),
        ([span(3, 1, ASKED), span(4, 3, ASKED), span(5, 1, tool("rm"))], ""),
        ([span(4, 3, MODEL)], "spans are missing"),
        ([span(3, 1, {"gen_ai.operation.name": "invoke_agent"}, kind=3)], "sub-agent"),
        ([span(3, 1, tool("task", {"prompt": "Go."}))], "sub-agent"),
        ([span(3, 1, tool("task", {"prompt": "Go."})), span(4, 3, MODEL)], ""),
    ],
)
def test_what_the_spans_leave_open_is_a_gap(trace, spans, gap):
    _, found = trace(span(2, 1, MODEL | {"gen_ai.completion.0.content": "Done."}), *spans)
    assert (gap in found, bool(found)) == (True, bool(gap))


def test_a_call_that_only_a_log_record_has_is_a_gap(read):
    record = {"attributes": [{"key": "tool_name", "value": {"stringValue": "rm"}}]}
    export = {"spans": [span(1, None, MODEL)], "resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
    assert "may be a call" in read(json.dumps(export).encode()).gap


@pytest.mark.parametrize(
    ("attributes", "has_gap"),
    [
        ({}, True),
        ({"llm.output_messages.0.message.content": "__REDACTED__"}, True),
        ({"llm.output_messages.0.message.content": "Done."}, False),
        ({"gen_ai.operation.name": "invoke_agent"}, False),
    ],
)
def test_models_without_their_answers_do_not_show_that_there_was_no_call(trace, attributes, has_gap):
    _, gap = trace(span(2, 1, MODEL | attributes))
    assert ("no call would show" in gap, bool(gap)) == (has_gap, has_gap)


@pytest.mark.parametrize(("response", "arguments"), [("{}", None), ('{"result": 1}', {})])
def test_the_placeholder_of_adk_is_not_taken_for_empty_arguments(trace, response, arguments):
    content = {"gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": response}
    assert trace(span(2, 1, tool("rm") | content))[0] == [("rm", arguments, "ok")]
