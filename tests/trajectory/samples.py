"""One run, as each format would record it. Model-written, after the vendors' real output."""

import json

FINAL_TEXT = "Renamed \u2028 foo ✓"
CALLS = [("find", {"symbol": "foo"}, True), ("apply_edit", {"path": "a.py", "options": {"force": True}}, False)]


def lines(events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode()


def _claude_messages(calls):
    for number, (tool, arguments, ok) in enumerate(calls):
        use = {"type": "tool_use", "id": f"t{number}", "name": f"mcp__lsp__{tool}", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": "out", "is_error": not ok}
        yield {"type": "assistant", "message": {"content": [use]}}
        yield {"type": "user", "message": {"content": [result]}}
    yield {"type": "assistant", "message": {"content": [{"type": "text", "text": FINAL_TEXT}]}}


def claude_stream(calls=CALLS):
    messages = [message | {"parent_tool_use_id": None} for message in _claude_messages(calls)]
    result = {"type": "result", "subtype": "success", "is_error": False, "result": FINAL_TEXT, "total_cost_usd": 0.25}
    return lines([{"type": "system", "subtype": "init", "tools": ["Bash"]}, *messages, result])


def claude_session(calls=CALLS):
    messages = [{"parentUuid": None, "sessionId": "s"} | message for message in _claude_messages(calls)]
    return lines([{"type": "summary"}, *messages])


def codex(calls=CALLS):
    """The stream as a job keeps it, with the event which says that the session files had no further call."""
    events = [{"type": "thread.started"}, {"type": "turn.started"}, {"type": "lanes.codex_session", "version": 1}]
    for number, (tool, arguments, ok) in enumerate(calls):
        item = {"id": f"i{number}", "type": "mcp_tool_call", "server": "lsp", "tool": tool, "arguments": arguments}
        events.append({"type": "item.started", "item": item})
        events.append({"type": "item.completed", "item": item | {"status": "completed" if ok else "failed"}})
    message = {"type": "item.completed", "item": {"id": "m", "type": "agent_message", "text": FINAL_TEXT}}
    return lines([*events, message, {"type": "turn.completed", "usage": {"input_tokens": 7, "output_tokens": 3}}])


def gemini(calls=CALLS):
    events = [{"type": "init"}]
    for number, (tool, arguments, ok) in enumerate(calls):
        events.append({"type": "tool_use", "tool_id": number, "tool_name": f"mcp_lsp_{tool}", "parameters": arguments})
        events.append({"type": "tool_result", "tool_id": number, "status": "success" if ok else "error"})
    deltas = [{"type": "message", "role": "assistant", "content": part} for part in (FINAL_TEXT[:4], FINAL_TEXT[4:])]
    return lines([*events, *deltas, {"type": "result", "status": "success"}])


def cursor(calls=CALLS):
    events = [{"type": "system", "subtype": "init"}]
    for number, (tool, arguments, ok) in enumerate(calls):
        body = {"args": {"serverIdentifier": "lsp", "toolName": tool, "args": arguments}}
        for subtype, result in ("started", {}), ("completed", {"result": {"success" if ok else "error": {}}}):
            call = {"toolCallId": "x", "mcpToolCall": body | result}
            events.append({"type": "tool_call", "subtype": subtype, "call_id": f"c\n{number}", "tool_call": call})
    message = {"type": "assistant", "message": {"content": [{"type": "text", "text": FINAL_TEXT}]}}
    return lines([*events, message, {"type": "result", "subtype": "success", "result": "all messages, glued"}])


def acp_update(kind, /, **fields):
    return {"jsonrpc": "2.0", "method": "session/update", "params": {"update": {"sessionUpdate": kind, **fields}}}


def acp(calls=CALLS):
    events = [{"jsonrpc": "2.0", "id": 1, "method": "session/prompt", "params": {}}]
    for number, (tool, arguments, ok) in enumerate(calls):
        events.append(acp_update("tool_call", toolCallId=number, title=f"mcp__lsp__{tool}", rawInput={}))
        events.append(acp_update("tool_call_update", toolCallId=number, title="Working on it", rawInput=arguments))
        events.append(acp_update("tool_call_update", toolCallId=number, status="completed" if ok else "failed"))
    events.append(acp_update("agent_message_chunk", content={"type": "text", "text": FINAL_TEXT}))
    return lines([*events, {"jsonrpc": "2.0", "id": 1, "result": {"stopReason": "end_turn"}}])


def openai_chat(calls=CALLS):
    messages = [{"role": "user", "content": "Rename foo."}]
    for tool, arguments, _ in calls:
        request = {"id": "reused", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [request]})
        messages.append({"role": "tool", "tool_call_id": "reused", "content": "out"})
    return json.dumps({"messages": [*messages, {"role": "assistant", "content": FINAL_TEXT}]}, indent=1).encode()


def otel(calls=CALLS):
    spans = []
    for number, (tool, arguments, ok) in enumerate(calls):
        facts = {"operation.name": "execute_tool", "tool.name": tool, "tool.call.arguments": json.dumps(arguments)}
        attributes = [{"key": f"gen_ai.{key}", "value": {"stringValue": value}} for key, value in facts.items()]
        span = {"parentSpanId": "root", "startTimeUnixNano": str(9 + number), "status": {"code": 1 if ok else 2}}
        spans.insert(0, span | {"attributes": attributes})
    root = {"startTimeUnixNano": "1", "attributes": [{"key": "gen_ai.agent.name", "value": {"stringValue": "a"}}]}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [*spans, root]}]}]}).encode()


def atif_step(*calls, message="", result=None, **fields):
    """Return an agent's step. `result` holds further fields for the result of each call."""
    requests = [{"tool_call_id": tool, "function_name": tool, "arguments": arguments} for tool, arguments in calls]
    results = [{"source_call_id": tool, "content": "out"} | (result or {}) for tool, _ in calls]
    return {"source": "agent", "message": message, "tool_calls": requests, "observation": {"results": results}} | fields


def atif_trajectory(*steps, **fields):
    numbered = [{"step_id": number} | step for number, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": numbered} | fields


def atif(calls=CALLS):
    steps = [atif_step((tool, arguments), result={"extra": {"is_error": not ok}}) for tool, arguments, ok in calls]
    prompt = {"source": "user", "message": "Rename foo."}
    return json.dumps(atif_trajectory(prompt, *steps, atif_step(message=FINAL_TEXT)), indent=1).encode()


FORMATS = {
    sample.__name__.replace("_", "-"): sample
    for sample in (claude_stream, claude_session, codex, gemini, cursor, acp, openai_chat, otel, atif)
}
LINE_FORMATS = [name for name in FORMATS if name not in ("openai-chat", "otel", "atif")]
