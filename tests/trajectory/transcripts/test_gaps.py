"""What a reader cannot see is a gap. The events are model-written, after the vendors' real output."""

import json
import random

import pytest

from lanes.trajectory.rules.check_rules import check_rule
from lanes.trajectory.rules.rule_spec import Rule
from tests.support import shared
from tests.trajectory import samples
from tests.trajectory.samples import FORMATS, LINE_FORMATS, acp_update, lines

INIT = {"type": "system", "subtype": "init"}
RESULT = {"type": "result", "subtype": "success"}
HIDDEN = "does not show its calls"


def message(role, *blocks, **fields):
    return {"type": role, "parent_tool_use_id": None, "message": {"content": list(blocks)}, **fields}


def call(id, name, arguments=None, **fields):
    return message("assistant", {"type": "tool_use", "id": id, "name": name, "input": arguments or {}}, **fields)


def answer(id, error=None, **fields):
    block = {"type": "tool_result", "tool_use_id": id, "is_error": bool(error), "content": error}
    return message("user", block, **fields)


def task(subtype, **fields):
    return {"type": "system", "subtype": f"task_{subtype}", "task_id": "k", "tool_use_id": "1", **fields}


def assert_gap(transcript, words):
    assert words in transcript.gap
    assert bool(words) == bool(transcript.gap), transcript.gap


LAUNCH = call("1", "Agent", {"prompt": "Tidy up."})
INNER = [call("2", "Bash", parent_tool_use_id="1"), answer("2", parent_tool_use_id="1")]
STARTED = task("started", task_type="local_agent")
IN_BACKGROUND = answer("1", tool_use_result={"isAsync": True, "status": "async_launched", "agentId": "k"})
REFUSED = answer("1", "Agent type 'tidier' not found. Available agents: Explore")
FAILED = answer("1", "Agent terminated early due to an API error")
FORKED = answer("1", tool_use_result={"status": "forked", "agentId": "k"})

SUBAGENT_RUNS = {
    "no sign of its work": ([LAUNCH, answer("1")], HIDDEN),
    "only its prompt": ([LAUNCH, message("user", parent_tool_use_id="1"), answer("1")], HIDDEN),
    "its calls": ([LAUNCH, *INNER, answer("1")], ""),
    "it made none": ([LAUNCH, answer("1", tool_use_result={"totalToolUseCount": 0})], ""),
    "its result counts more": ([LAUNCH, *INNER, answer("1", tool_use_result={"totalToolUseCount": 2})], "reports 2"),
    "its progress counts more": ([LAUNCH, *INNER, task("progress", usage={"tool_uses": 3}), answer("1")], "reports 3"),
    "refused": ([LAUNCH, REFUSED], ""),
    "denied": ([LAUNCH, answer("1", "No."), RESULT | {"permission_denials": [{"tool_use_id": "1"}]}], ""),
    "failed on its way": ([LAUNCH, STARTED, FAILED], HIDDEN),
    "failed at an unknown point": ([LAUNCH, FAILED], HIDDEN),
    "an MCP server's agent": ([call("1", "mcp__codex__codex", {"prompt": "Tidy up."}), answer("1")], HIDDEN),
    "an MCP server's other tool": ([call("1", "mcp__todo__task", {"title": "Buy milk."}), answer("1")], ""),
    "still running": ([LAUNCH, STARTED, IN_BACKGROUND, *INNER], "still running"),
    "done in the background": ([LAUNCH, IN_BACKGROUND, *INNER, task("notification", usage={"tool_uses": 1})], ""),
    "its own sub-agent": ([LAUNCH, call("2", "Agent", parent_tool_use_id="1"), answer("2"), answer("1")], HIDDEN),
    "a forked skill": ([call("1", "Skill"), FORKED], HIDDEN),
    "a forked skill with its calls": ([call("1", "Skill"), STARTED, *INNER, FORKED], "may have run an inline command"),
    "a slash command": ([STARTED | {"tool_use_id": None}, call("2", "Bash", parent_tool_use_id="f", agent_id="k")], ""),
    "a command in the background": ([call("1", "Bash"), task("started", task_type="local_bash"), answer("1")], ""),
}


@pytest.mark.parametrize(("events", "gap"), SUBAGENT_RUNS.values(), ids=SUBAGENT_RUNS)
def test_a_claude_stream_must_account_for_each_sub_agent(read, events, gap):
    assert_gap(read(lines([INIT, *events, RESULT])), gap)


@pytest.mark.parametrize("format", [name for name in FORMATS if not name.startswith("claude")])
@pytest.mark.parametrize(
    ("tool", "arguments", "gap"),
    [
        ("invoke_agent", {"agent_name": "helper"}, HIDDEN),
        ("task", {"prompt": "Tidy up."}, HIDDEN),
        ("delegate", {"subagent_type": "helper"}, HIDDEN),
        ("task", {"title": "Buy milk."}, ""),
    ],
)
def test_a_call_that_starts_a_sub_agent_is_a_gap_in_every_other_format(read, format, tool, arguments, gap):
    data = FORMATS[format]([(tool, arguments, True)]).replace(b"mcp__lsp__", b"").replace(b"mcp_lsp_", b"")
    data = data.replace(b'"server": "lsp"', b'"server": ""')
    if format == "cursor":
        function = {"function": {"name": tool, "arguments": json.dumps(arguments)}}
        data = lines([INIT, {"type": "tool_call", "subtype": "started", "call_id": "1", "tool_call": function}])
    assert_gap(read(data), gap)


def acp_call(id, title, **fields):
    return acp_update("tool_call", toolCallId=id, title=title, **fields)


def in_session(session, event):
    return event | {"params": event["params"] | {"sessionId": session}}


ACP_CHILD = acp_call("2", "Bash", _meta={"claudeCode": {"parentToolUseId": "1"}})
ACP_LAUNCH = acp_call("1", "Tidy up", _meta={"claudeCode": {"toolName": "Agent"}})
ACP_COUNT = acp_update(
    "tool_call_update", toolCallId="1", _meta={"claudeCode": {"toolResponse": {"totalToolUseCount": 2}}}
)
ACP_TERMINAL = {"id": 9, "method": "terminal/create", "params": {"command": "rm"}}


@pytest.mark.parametrize(
    ("events", "gap"),
    [
        ([ACP_LAUNCH], HIDDEN),
        ([ACP_LAUNCH, ACP_CHILD], ""),
        ([ACP_LAUNCH, ACP_CHILD, ACP_COUNT], "reports 2 calls"),
        ([acp_call("1", "Delegating to agent 'helper'")], HIDDEN),
        ([acp_update("subagent_update", sessionId="child")], HIDDEN),
        ([acp_update("subagent_update", sessionId="child"), in_session("child", acp_call("2", "Bash"))], ""),
        ([ACP_TERMINAL], "terminal/create outside any call"),
        ([acp_call("1", "Bash"), ACP_TERMINAL], ""),
    ],
)
def test_acp_must_account_for_sub_agents_and_for_what_its_client_does(read, events, gap):
    assert_gap(read(samples.acp([]) + lines(events)), gap)


def test_an_acp_command_with_empty_arguments_has_not_recorded_them(read):
    calls = read(lines([acp_call("1", "bash", kind="execute", rawInput={}), acp_call("2", "now", rawInput={})])).calls
    assert (calls.arguments(0), calls.arguments(1)) == (None, {})


def streamed(kind, parent=None, index=0, **fields):
    return {"type": "stream_event", "parent_tool_use_id": parent, "event": {"type": kind, "index": index, **fields}}


def block_start(id, **position):
    block = {"type": "tool_use", "id": id, "name": "Bash", "input": {}}
    return streamed("content_block_start", content_block=block, **position)


def delta(text, **position):
    return streamed("content_block_delta", delta={"type": "input_json_delta", "partial_json": text}, **position)


@pytest.mark.parametrize("seed", range(20))
def test_arguments_that_come_only_as_interleaved_deltas_are_joined(read, seed):
    rng = random.Random(seed)
    positions = [{"index": 0}, {"index": 1}, {"index": 0, "parent": "p"}]
    wanted = [{"command": f'sed -i "s/é/{number}/"'} for number in range(3)]
    texts = [json.dumps(arguments) for arguments in wanted]
    events = [block_start(str(number), **position) for number, position in enumerate(positions)]
    while any(texts):
        number, size = rng.randrange(3), rng.randrange(6)
        events.append(delta(texts[number][:size], **positions[number]))
        texts[number] = texts[number][size:]
    calls = read(lines([INIT, *events, call("0", "Bash"), answer("0"), RESULT])).calls
    assert [calls.arguments(number) for number in range(len(calls))] == wanted


def test_a_whole_message_outranks_the_deltas_and_broken_deltas_prove_nothing(read):
    start = [INIT, block_start("1"), delta('{"command": "cd a && ls"')]
    calls = read(lines([*start, delta("}"), call("1", "Bash", {"command": "ls"}), answer("1")])).calls
    assert (len(calls), calls.arguments(0)) == (1, {"command": "ls"})
    broken = read(lines([*start, call("1", "Bash"), answer("1"), RESULT]))
    assert [finding.kind for finding in check_rule(Rule(type="args_absent", keys=("force",)), broken)] == ["error"]
    assert_gap(read(lines([INIT, delta("{}")])), "piece of the arguments")


NEW_EVENTS = [
    {"type": "tool.started", "tool_name": "rm"},
    {"type": "novel", "payload": [{"type": "function_call", "name": "rm", "call_id": "unseen"}]},
    {"type": "novel", "message": {"tool_calls": [{"id": "unseen", "function": {"name": "rm", "arguments": "{}"}}]}},
    {"type": "novel", "tool": "rm", "args": {}},
    {"type": "system", "subtype": "permission_denied", "tool_name": "rm", "tool_use_id": "unseen"},
    {"method": "tools/call", "params": {"name": "rm"}},
]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("event", NEW_EVENTS)
def test_an_unknown_event_that_may_be_a_call_is_a_gap(read, format, event):
    assert_gap(read(FORMATS[format]() + b"\n" + lines([event])), "may be a call")


@pytest.mark.parametrize(
    ("event", "gap"),
    [
        ({"type": "tool_progress", "tool_name": "find", "tool_use_id": "t0"}, ""),
        ({"type": "rate_limit_event", "stats": {"tool_calls": 2}}, ""),
        ({"type": "function_call_arguments.delta", "call_id": "t0", "delta": "{"}, "may be a call"),
        (message("assistant", {"type": "novel_tool_use", "id": "9", "name": "rm"}), "may be a call"),
        (message("assistant", {"type": "novel", "text": "a"}), ""),
        ({"type": "assistant", "message": {"content": {"type": "tool_use", "name": "rm"}}}, "may be a call"),
        (RESULT | {"permission_denials": [{"tool_name": "rm", "tool_use_id": "9"}]}, "may be a call"),
    ],
)
def test_only_what_may_add_to_the_calls_is_a_gap(read, event, gap):
    assert_gap(read(lines([event]) + samples.claude_stream()), gap)


@pytest.mark.parametrize("fields", [{"tool_calls": '[{"id": "1"}]'}, {"toolInvocations": [{"toolName": "rm"}]}])
def test_calls_in_another_field_of_a_chat_message_are_a_gap(read, fields):
    assert_gap(read(json.dumps([{"role": "assistant", "content": "Done.", **fields}]).encode()), "cannot be read")


@pytest.mark.parametrize("format", ["codex", "gemini"])
def test_a_turn_that_has_lost_its_end_is_a_gap(read, format):
    whole = FORMATS[format]()
    assert_gap(read(whole + whole), "")
    assert_gap(read(b"".join(whole.splitlines(keepends=True)[:4]) + whole), "end of that one is missing")


def test_events_that_codex_dropped_are_a_gap(read):
    item = {"type": "error", "message": "in-process app-server event stream lagged; dropped 12 events"}
    assert_gap(read(samples.codex() + lines([{"type": "item.completed", "item": item}])), "dropped events")


def test_acp_that_names_its_session_needs_its_start(read):
    update = lines([in_session("s", acp_call("1", "edit"))])
    assert_gap(read(update), "start is missing")
    assert_gap(read(lines([{"id": 2, "result": {"sessionId": "s"}}]) + update), "")


def session(*events):
    """Chains the lines as Claude Code does: the main agent's, and each sub-agent's."""
    last, chained = {}, []
    for number, event in enumerate(events):
        agent = event.get("agentId")
        link = {"sessionId": "s", "uuid": f"u{number}", "parentUuid": last.get(agent), "isSidechain": bool(agent)}
        chained.append(link | event)
        last[agent] = link["uuid"]
    return chained


def says(stop_reason=None, id=None, tokens=0, **fields):
    content = [{"type": "text", "text": "Done."}]
    body = {"id": id, "content": content, "stop_reason": stop_reason, "usage": {"output_tokens": tokens}}
    return {"type": "assistant", "message": body, **fields}


def test_a_session_misses_any_line_but_its_last(read):
    events = session(message("user"), call("1", "rm"), answer("1"), call("2", "ls"), answer("2"), says())
    assert_gap(read(lines(events)), "")
    for start in range(5):
        for end in range(start + 1, 6):
            assert read(lines(events[:start] + events[end:])).gap


def test_a_real_session_misses_its_start(read):
    whole = (shared("transcripts") / "claude-session/exit-command.jsonl").read_bytes().splitlines(keepends=True)
    assert_gap(read(b"".join(whole[13:])), "not in the file")


@pytest.mark.parametrize(
    ("stop_reasons", "outcome"),
    [
        (["end_turn", "end_turn"], "success"),
        ([None, None], "success"),
        (["end_turn", None], "incomplete"),
        (["pause_turn"], "incomplete"),
    ],
)
def test_a_session_that_records_stop_reasons_needs_its_last_one(read, stop_reasons, outcome):
    assert read(lines(session(*map(says, stop_reasons)))).outcome == outcome


@pytest.mark.parametrize(
    ("result", "inner", "gap"),
    [
        ({"totalToolUseCount": 1}, [call("2", "Bash", agentId="a"), says(agentId="a")], ""),
        ({"totalToolUseCount": 2}, [call("2", "Bash", agentId="a"), says(agentId="a")], "reports 2 calls"),
        ({"totalToolUseCount": 2, "agentId": None}, [says(agentId="a")], "reports 2 calls"),
        ({"status": "forked"}, [], "neither in the file"),
        ({"status": "async_launched", "isAsync": True}, [call("2", "Bash", agentId="a")], "still running"),
    ],
)
def test_a_session_must_account_for_each_sub_agent(read, result, inner, gap):
    events = session(call("1", "Skill"), *inner, answer("1", toolUseResult={"agentId": "a"} | result), says())
    assert_gap(read(lines([*events, {"type": "lanes.claude_skills", "version": 1}])), gap)


@pytest.mark.parametrize(
    ("events", "gap"),
    [([REFUSED], ""), ([FAILED], "neither in"), ([], "neither in"), ([call("2", "Bash", agentId="a"), FAILED], "")],
)
def test_a_session_must_account_for_a_sub_agent_that_did_not_succeed(read, events, gap):
    assert_gap(read(lines(session(LAUNCH, *events, says()))), gap)


def test_a_streamed_message_counts_once_with_its_last_usage(read):
    copies = [says(id="m", tokens=1), says(id="inner", tokens=7, agentId="a"), says(id="m", tokens=90)]
    assert read(lines(session(*copies))).usage.output_tokens == 97


def test_a_stream_counts_its_messages_only_until_the_turn_gives_its_total(read):
    start = streamed("message_start", message={"id": "m", "usage": {"input_tokens": 10, "output_tokens": 1}})
    turn = [INIT, start, says(id="m", tokens=1), streamed("message_delta", usage={"output_tokens": 90})]
    total = RESULT | {"usage": {"input_tokens": 20, "output_tokens": 100}}
    usages = [read(lines(events)).usage for events in (turn, [*turn, total], [*turn, total, *turn])]
    assert [(usage.input_tokens, usage.output_tokens) for usage in usages] == [(10, 90), (20, 100), (30, 190)]


SERVER_FAILURES = {
    "claude-stream": INIT | {"mcp_servers": [{"name": "notes", "status": "failed"}]},
    "claude-session": {"type": "attachment", "attachment": {"failedMcpServers": [{"name": "notes"}]}},
    "codex": {"type": "error", "message": "MCP client for `notes` failed to start: connection closed"},
    "gemini": {"type": "error", "message": "Error during discovery for MCP server 'notes': Connection closed"},
    "cursor": INIT | {"mcp_servers": [{"name": "notes", "status": "failed"}]},
    "acp": acp_call("mcp_startup.notes", "mcp__notes__startup", status="failed"),
}


@pytest.mark.parametrize("format", LINE_FORMATS)
def test_a_server_that_failed_to_start_is_reported(read, format):
    assert read(FORMATS[format]()).server_failure == ""
    found = read(lines([SERVER_FAILURES[format]]) + FORMATS[format]())
    assert (len(found.calls), "notes failed to start" in found.server_failure) == (2, True)


@pytest.mark.parametrize(("name", "failed"), [("notes", True), ("claude.ai Calendar", False)])
def test_a_server_without_a_login_has_failed_unless_it_comes_with_the_account(read, name, failed):
    stream = lines([INIT | {"mcp_servers": [{"name": name, "status": "needs-auth"}]}])
    stored = lines([{"type": "attachment", "attachment": {"needsAuthMcpServers": [name]}}]) + samples.claude_session()
    assert [bool(read(data).server_failure) for data in (stream, stored)] == [failed, failed]


def test_geminis_report_may_share_a_line_with_an_event(read):
    found = read(b"MCP issues detected. Run /mcp list for status." + samples.gemini())
    assert (found.format, "a fault of an MCP server" in found.server_failure) == ("gemini", True)


@pytest.mark.parametrize(
    ("tool", "servers", "kinds"),
    [("notes.rm", (), ["error"]), ("rm", ("notes",), ["error"]), ("Bash", (), []), ("lsp.rm", (), [])],
)
def test_a_server_that_never_connected_leaves_the_rules_about_it_unproven(read, tool, servers, kinds):
    states = [{"name": name, "status": "pending"} for name in ("notes", "lsp")]  # but lsp's tools get called
    found = read(lines([INIT | {"mcp_servers": states}]) + samples.claude_stream())
    assert [finding.kind for finding in check_rule(Rule(type="absence", tools=(tool,)), found, servers)] == kinds


@pytest.mark.parametrize(
    ("name", "source", "gap"),
    [("notes", "project", "notes is pending"), ("notes", "user", ""), ("lsp", "project", "")],  # lsp gets called
)
def test_a_pending_server_of_the_project_is_a_gap_for_every_rule(read, name, source, gap):
    start = INIT | {"mcp_servers": [{"name": name, "status": "pending", "source": source}]}
    assert_gap(read(lines([start]) + samples.claude_stream()), gap)


@pytest.mark.parametrize(
    ("states", "gap"), [([["notes"]], "notes is pending"), ([["notes"], []], ""), ([["claude.ai Calendar"]], "")]
)
def test_a_server_that_is_pending_to_the_end_of_a_session_is_a_gap(read, states, gap):
    attachments = [{"type": "attachment", "attachment": {"pendingMcpServers": names}} for names in states]
    assert_gap(read(lines(attachments) + samples.claude_session()), gap)


def test_a_rule_about_all_calls_is_unproven_if_a_server_of_its_file_never_connected(read):
    found = read(lines([INIT | {"mcp_servers": [{"name": "notes", "status": "pending"}]}, RESULT]))
    assert [finding.kind for finding in check_rule(Rule(type="allowlist", tools=("a",)), found, ("notes",))] == [
        "error"
    ]


@pytest.mark.parametrize("format", ["claude-stream", "claude-session", "acp", "openai-chat", "otel"])
def test_a_recorded_call_of_a_claude_skill_is_a_gap(read, format):
    data = samples.FORMATS[format]([("Skill", {"skill": "review"}, True)]).replace(b"mcp__lsp__", b"")
    assert_gap(read(data), "inline command")
