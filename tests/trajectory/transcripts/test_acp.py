"""The ways in which real ACP agents differ from each other. Model-written, after their output."""

import pytest

from lanes.trajectory.tool_kinds import kind_of
from lanes.trajectory.transcripts.model import Usage
from tests.trajectory.samples import acp_update, lines

ANSWER = acp_update("agent_message_chunk", content={"type": "text", "text": "Done."})


def turn(*events, agent="some-agent", **ending):
    """Return a turn. `ending` replaces the response to the prompt."""
    greeting = {"id": 0, "result": {"protocolVersion": 1, "agentInfo": {"name": agent}}}
    prompt = {"id": 1, "method": "session/prompt", "params": {"prompt": [{"type": "text", "text": "Go."}]}}
    return lines([greeting, prompt, *events, {"id": 1} | (ending or {"result": {"stopReason": "end_turn"}})])


def text_content(text):
    return [{"type": "content", "content": {"type": "text", "text": text}}]


def test_kimi_gives_a_calls_name_arguments_and_server_only_as_text(read):
    call = {"toolCallId": "a", "title": 'find: {"name": "x"}'}
    start = acp_update("tool_call", **call, status="in_progress", content=text_content('{"name": "x"}'))
    request = call | {"content": text_content("Requesting approval to perform: Call MCP tool `find`.")}
    permission = {"id": 1, "method": "session/request_permission", "params": {"toolCall": request}}
    cancelled = {"id": 1, "result": {"outcome": {"outcome": "cancelled"}}}
    run = read(turn(start, permission, cancelled, agent="Kimi Code CLI"))
    assert (run.calls.names, run.calls.arguments(0), kind_of(run, 0)) == (["find"], {"name": "x"}, "other")
    assert (run.calls.statuses, run.outcome) == (["error"], "success")


@pytest.mark.parametrize(("agent", "outcome"), [("Kimi Code CLI", "incomplete"), ("some-agent", "success")])
def test_a_turn_without_an_answer_may_hide_an_outage(read, agent, outcome):
    call = acp_update("tool_call", toolCallId="a", title="Grep", status="completed")
    assert read(turn(call, agent=agent)).outcome == outcome
    assert read(turn(agent=agent)).outcome == "incomplete"


@pytest.mark.parametrize(
    ("error", "is_outage"),
    [
        ({"code": 429, "message": "Try again later."}, True),
        ({"code": -32004, "message": "Busy"}, True),
        ({"code": -32603, "message": "Internal error", "data": {"error": {"message": "API Error: 529"}}}, True),
        ({"code": -32603, "message": "Internal error", "data": "no such file"}, False),
    ],
)
def test_an_outage_is_found_in_any_part_of_an_error(read, error, is_outage):
    run = read(turn(error=error))
    assert (run.outcome, bool(run.outage)) == ("failure", is_outage)


def test_retries_are_an_outage_until_the_model_answers(read):
    retry = {"method": "_session/retrying", "params": {"detail": "HTTP 503"}}
    assert read(turn(retry, result={"stopReason": "cancelled"})).outage == "HTTP 503"
    assert read(turn(retry, ANSWER, result={"stopReason": "cancelled"})).outage == ""


@pytest.mark.parametrize(
    ("agent", "fields", "input_tokens"),
    [
        ("a", {"usage": {"inputTokens": 10, "cachedReadTokens": 4, "outputTokens": 0, "totalTokens": 10}}, 20),
        ("a", {"usage": {"inputTokens": 10, "cachedReadTokens": 4, "outputTokens": 0, "totalTokens": 14}}, 28),
        ("mistral-vibe", {"usage": {"inputTokens": 10, "totalTokens": 10}}, 10),
        ("gemini-cli", {"_meta": {"quota": {"token_count": {"input_tokens": 10}}}}, 20),
    ],
)
def test_the_tokens_of_two_turns_count_once(read, agent, fields, input_tokens):
    credits = acp_update("usage_update", cost={"amount": 3, "currency": "credits"})
    one_turn = turn(credits, ANSWER, agent=agent, result={"stopReason": "end_turn"} | fields)
    assert read(one_turn * 2).usage == Usage(input_tokens, 0, None)
