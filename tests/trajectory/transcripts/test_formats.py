"""The traps of each format."""

import json

import pytest

from tests.trajectory import samples
from tests.trajectory.samples import acp_update, lines

INIT = {"type": "system", "subtype": "init"}


def claude_call(id, name, arguments, **fields):
    block = {"type": "tool_use", "id": id, "name": name, "input": arguments}
    return {"type": "assistant", "message": {"content": [block]}, **fields}


def session_line(role, content, **fields):
    return {"parentUuid": None, "sessionId": "s", "type": role, "message": {"content": content}, **fields}


def test_claude_counts_an_announced_call_once_with_its_full_arguments(read):
    block = {"type": "tool_use", "id": "1", "name": "Read", "input": {}}
    announced = {"type": "stream_event", "event": {"content_block": block}}
    calls = read(lines([INIT, announced, claude_call("1", "Read", {"path": "a"}), announced])).calls
    assert (calls.names, calls.arguments(0)) == (["Read"], {"path": "a"})
    assert read(lines([INIT, announced])).calls.arguments(0) is None


def test_an_id_that_comes_back_for_another_tool_hides_no_call(read):
    assert read(lines([claude_call("1", "Read", {}), claude_call("1", "Bash", {})])).calls.names == ["Read", "Bash"]


def opening(format, arguments):
    item = {"id": "1", "type": "mcp_tool_call", "tool": "a", "arguments": arguments}
    return {
        "claude-stream": claude_call("1", "a", arguments),
        "codex": {"type": "item.started", "item": item},
        "cursor": {
            "type": "tool_call",
            "subtype": "started",
            "call_id": "1",
            "tool_call": {"aToolCall": {"args": arguments}},
        },
        "acp": acp_update("tool_call", toolCallId="1", title="a", rawInput=arguments),
    }[format]


@pytest.mark.parametrize("format", ["claude-stream", "codex", "cursor", "acp"])
def test_two_open_calls_of_one_id_each_keep_their_arguments(read, format):
    events = [opening(format, arguments) for arguments in ({}, {"x": "rm"}, {"x": "rm"}, {"x": "ls"})]
    calls = read(samples.FORMATS[format]([]) + lines(events)).calls
    assert [calls.arguments(call) for call in range(len(calls))] == [{"x": "rm"}, {"x": "ls"}]


@pytest.mark.parametrize("format", ["claude-stream", "cursor"])
def test_a_stream_that_has_lost_its_start_has_a_gap(read, format):
    whole = samples.FORMATS[format]()
    rest, named = whole.split(b"\n", 3)[3], lines([{"type": "result", "session_id": "s"}])
    assert read(whole + named).gap == read(rest).gap == ""
    assert "start is missing" in read(rest + named).gap


def test_gemini_notices_calls_that_only_its_totals_show(read):
    def gap(total):
        return read(samples.gemini() + lines([{"type": "result", "stats": {"tool_calls": total}}])).gap

    assert (gap(2), gap(3)) == ("", "it counts 3 calls, but shows 2")


@pytest.mark.parametrize(
    ("format", "event"),
    [
        ("codex", {"type": "item.completed", "item": {"type": "collab_tool_call", "tool": "spawn_agent"}}),
        ("cursor", {"type": "tool_call", "subtype": "started", "tool_call": {"taskToolCall": {}}}),
    ],
)
def test_a_sub_agent_whose_calls_are_not_printed_is_a_gap(read, format, event):
    assert "sub-agent" in read(samples.FORMATS[format]() + lines([event])).gap


def test_claude_success_with_is_error_is_a_failure(read):
    found = read(lines([INIT, {"type": "result", "subtype": "success", "is_error": True, "result": "Not logged in"}]))
    assert (found.outcome, found.error) == ("failure", "Not logged in")


def test_a_sub_agents_calls_count_and_its_text_does_not(read):
    text = {"type": "assistant", "parent_tool_use_id": "1", "message": {"content": "inner"}}
    found = read(lines([INIT, claude_call("2", "Bash", {}, parent_tool_use_id="1"), text]))
    assert (found.calls.names, found.final_text) == (["Bash"], None)


@pytest.mark.parametrize(
    ("format", "event"),
    [
        ("claude-stream", INIT),
        ("claude-session", session_line("user", "And now?")),
        ("codex", {"type": "turn.started"}),
        ("gemini", {"type": "message", "role": "user", "content": "And now?"}),
        ("acp", {"id": 2, "method": "session/prompt"}),
    ],
)
def test_the_last_turn_decides(read, format, event):
    assert read(samples.FORMATS[format]() + lines([event])).outcome == "incomplete"


def test_a_session_ends_before_its_local_commands(read):
    extra = [session_line("user", "Caveat", isMeta=True), session_line("user", "<command-name>/exit</command-name>")]
    assert read(samples.claude_session() + lines(extra)).outcome == "success"


def test_a_session_includes_its_sub_agents_files_in_order_of_time(read, tmp_path):
    def call(second, name, **fields):
        block = {"type": "tool_use", "id": name, "name": name, "input": {}}
        return session_line("assistant", [block], timestamp=f"00:0{second}", **fields)

    answer = session_line("user", [{"type": "tool_result", "tool_use_id": "Agent"}], timestamp="00:03")
    main = lines([call(1, "Agent"), answer, call(4, "Edit")])
    assert "sub-agent" in read(main).gap
    (tmp_path / "run" / "subagents").mkdir(parents=True)
    chain = [
        call(2, "Bash", isSidechain=True),
        session_line("assistant", "Done.", isSidechain=True, parentUuid="u", timestamp="00:02"),
    ]
    (tmp_path / "run" / "subagents" / "a.jsonl").write_bytes(lines(chain))
    assert (read(main).calls.names, read(main).gap) == (["Agent", "Bash", "Edit"], "")


def test_a_session_needs_all_of_each_sub_agent(read):
    def gap(*inner, second=None):
        launches = [("Task", {}, True), ("Task", second or {}, True)]
        return read(samples.claude_session(launches).replace(b"mcp__lsp__", b"") + lines(inner)).gap

    def chain(agent):
        fields = {"isSidechain": True, "agentId": agent}
        return [session_line("user", "Go.", **fields), session_line("assistant", "Done.", parentUuid="u", **fields)]

    assert gap(*chain("a"), *chain("b")) == gap(*chain("a"), second={"resume": "a"}) == ""
    assert "sub-agent" in gap(*chain("a"))
    assert "sub-agent" in gap(chain("a")[0], *chain("b"))


def test_codex_numbers_its_items_anew_in_each_turn(read):
    found = read(samples.codex() + samples.codex())
    assert (len(found.calls), found.usage.input_tokens) == (4, 7)


def test_codex_names_its_own_tools_and_reads_older_builds(read):
    items = [
        {"id": "1", "type": "command_execution", "command": "ls", "status": "declined"},
        {"id": "2", "type": "function_call", "function": {"name": "find", "arguments": '{"a": 1}'}},
        {"id": "3", "type": "todo_list"},
        {"id": "4", "type": "web_search", "query": "q"},
    ]
    calls = read(
        lines([{"type": "thread.started"}, *({"type": "item.completed", "item": each} for each in items)])
    ).calls
    assert (calls.names, calls.statuses) == (["shell", "find", "web_search"], ["error", "ok", "ok"])
    assert [calls.arguments(call) for call in range(3)] == [{"command": "ls"}, {"a": 1}, {"query": "q"}]


@pytest.mark.parametrize(
    ("fields", "status"), [({"status": "in_progress"}, "unfinished"), ({"error": {"message": "no"}}, "error")]
)
def test_a_codex_item_that_ends_is_not_always_a_success(read, fields, status):
    event = {"type": "item.completed", "item": {"type": "mcp_tool_call", "tool": "a", **fields}}
    assert read(lines([{"type": "thread.started"}, event])).calls.statuses == [status]


def test_cursor_names_a_call_in_its_function_form(read):
    call = {"function": {"name": "find", "arguments": '{"a": 1}'}}
    found = read(lines([INIT, {"type": "tool_call", "subtype": "started", "call_id": "1", "tool_call": call}]))
    assert (found.calls.names, found.calls.arguments(0), found.gap) == (["find"], {"a": 1}, "")


def test_a_cancelled_acp_turn_is_incomplete_whatever_its_answer(read):
    answer = {"id": 1, "result": {"stopReason": "end_turn"}}
    assert read(lines([{"method": "session/cancel"}, answer])).outcome == "incomplete"


def test_an_acp_permission_request_repeats_a_call(read):
    request = {"method": "session/request_permission", "params": {"toolCall": {"toolCallId": "1", "title": "Other"}}}
    assert read(lines([acp_update("tool_call", toolCallId="1", name="edit"), request])).calls.names == ["edit"]


def test_openai_keeps_invalid_arguments_as_text_and_takes_a_submission_for_success(read):
    message = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "a", "arguments": '{"x": '}}]}
    found = read(json.dumps({"info": {"exit_status": "submitted"}, "history": [message]}).encode())
    assert (found.calls.arguments(0), found.outcome) == ('{"x": ', "success")
    assert read(json.dumps([message]).encode()).outcome == "incomplete"


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "content": [{"type": "tool_use", "name": "rm"}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "rm"}}]},
        {"role": "assistant", "content": "I remove it.", "action": "rm a"},
        {"role": "model", "parts": [{"functionCall": {"name": "rm"}}]},
        {"type": "function_call", "name": "rm"},
    ],
)
def test_another_kind_of_message_list_is_not_taken_for_one_without_calls(read, message):
    plain = [
        {"role": "system"},
        {"type": "reasoning"},
        {"role": "assistant", "content": [{"type": "text", "text": "a"}]},
    ]
    assert read(json.dumps(plain).encode()).gap == ""
    assert "cannot be read" in read(json.dumps([message, *plain]).encode()).gap


def test_otel_tells_unrecorded_arguments_from_empty_ones_and_needs_a_root(read):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "a"}
    spans = [
        {"parent": {"span_id": 1}, "start_time": 2, "attributes": tool | {"gen_ai.tool.args": "{}"}},
        {"parent": {"span_id": 1}, "start_time": 1, "attributes": tool},
    ]
    found = read(json.dumps({"spans": spans}).encode())
    assert (found.calls.arguments(0), found.calls.arguments(1), found.outcome) == (None, {}, "incomplete")
    failed_root = {"status": {"status_code": "error"}}
    assert read(json.dumps({"spans": [*spans, failed_root]}).encode()).outcome == "failure"


def test_otel_takes_no_traces_root_for_that_of_another(read):
    span = {"traceId": "cut", "parentSpanId": "root", "attributes": {"gen_ai.operation.name": "chat"}}
    assert read(samples.otel() + b"\n" + json.dumps({"spans": [span]}).encode()).outcome == "incomplete"


def test_otel_exports_may_follow_one_another(read):
    assert len(read(samples.otel() + b"\n" + samples.otel()).calls) == 4
