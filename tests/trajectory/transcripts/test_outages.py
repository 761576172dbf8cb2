"""An outage of the model's service is neither the agent's failure nor its answer."""

import json

import pytest

from lanes.trajectory.rules.check_rules import check_rule
from lanes.trajectory.rules.rule_spec import Rule
from lanes.trajectory.transcripts.model import Usage
from lanes.trajectory.transcripts.outages import is_outage
from lanes.trajectory.transcripts.read_transcript import read_transcript
from tests.trajectory import samples
from tests.trajectory.samples import lines

OVERLOADED = "API Error: 529 Overloaded"


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "t").write_bytes(data)
        return read_transcript(tmp_path / "t")

    return read


def events_of(sample):
    return [json.loads(line) for line in sample().split(b"\n") if line]


def assistant(text, **fields):
    message = {"content": [{"type": "text", "text": text}]}
    return {"type": "assistant", "message": message, "parent_tool_use_id": None} | fields


def failing(format, error):
    """Return a transcript in which two calls are followed by this error from the agent's program."""
    result = {"type": "result", "subtype": "success", "is_error": True, "result": error}
    session_line = assistant(error, isApiErrorMessage=True, parentUuid=None, sessionId="s")
    dropped, ending = {
        "claude-stream": (2, [assistant(error, is_api_error_message=True), result]),
        "claude-session": (1, [session_line]),
        "codex": (2, [{"type": "error", "message": error}, {"type": "turn.failed", "error": {"message": error}}]),
        "gemini": (3, [{"type": "result", "status": "error", "error": {"message": error}}]),
        "cursor": (2, [result]),
    }[format]
    return lines([*events_of(samples.FORMATS[format])[:-dropped], *ending])


VENDOR_FORMATS = ["claude-stream", "claude-session", "codex", "gemini", "cursor"]


@pytest.mark.parametrize(
    "message",
    [
        "API Error: Request rejected (429) · rate limit",
        "API Error: 500 anything",
        "API Error: Connection lost mid-response.",
        "exceeded retry limit, last status: 429 Too Many Requests",
        "unexpected status 502 Bad Gateway",
        "We're currently experiencing high demand, which may cause temporary errors.",
        "stream disconnected before completion: stream closed before response.completed",
        "You've hit your usage limit. Try again at 3 pm.",
        "API Error: 400 Your credit balance is too low",
        '[API Error: {"error":{"code":503,"status":"UNAVAILABLE"}}]',
        "[API Error: You have exhausted your daily quota on this model.]",
        "read ECONNRESET",
    ],
)
def test_these_errors_are_outages(message):
    assert is_outage(message)


@pytest.mark.parametrize(
    "message",
    [
        "error_max_turns",
        "Not logged in · Please run /login",
        "unexpected status 401 Unauthorized: rate limit key unknown",
        "API Error: 400 prompt is too long: 529 tokens > 500 maximum",
        "stream disconnected before completion: Incomplete response returned, reason: max_output_tokens",
        "Reached the maximum of 500 turns",
        "",
    ],
)
def test_these_errors_are_not_outages(message):
    assert not is_outage(message)


@pytest.mark.parametrize("format", VENDOR_FORMATS)
def test_an_outage_leaves_open_what_later_calls_could_change(read, format):
    transcript = read(failing(format, OVERLOADED))

    def result(**rule):
        return [finding.kind for finding in check_rule(Rule(**rule), transcript)]

    assert (transcript.outage, transcript.final_text) == (OVERLOADED, None)
    assert result(type="presence", tools=("find",)) == []
    assert result(type="absence", tools=("find",)) == ["failed"]
    assert result(type="absence", tools=("delete",)) == ["inconclusive"]
    assert result(type="presence", tools=("delete",)) == ["inconclusive"]
    assert result(type="count", min=3) == ["inconclusive"]
    assert result(type="outcome", outcome="success") == ["inconclusive"]
    assert result(type="outcome", outcome="failure") == ["inconclusive"]
    assert result(type="final_text", not_empty=True) == ["inconclusive"]


@pytest.mark.parametrize("format", VENDOR_FORMATS)
def test_a_rejected_request_stays_a_failure(read, format):
    transcript = read(failing(format, "API Error: 400 prompt is too long"))
    assert (transcript.outcome, transcript.outage) == ("failure", "")


@pytest.mark.parametrize("format", samples.FORMATS)
def test_an_answer_or_a_result_that_reads_like_an_outage_is_none(read, format):
    data = samples.FORMATS[format]().replace(b"Rena", b"API Error: 529 ").replace(b'"out"', b'"429 rate limit"')
    transcript = read(data)
    assert (transcript.outcome, transcript.outage) == ("success", "")


@pytest.mark.parametrize(
    ("sample", "subtype"), [(samples.claude_stream, "error_max_turns"), (samples.cursor, "success")]
)
def test_a_failed_result_that_repeats_the_answer_is_no_outage(read, sample, subtype):
    result = {"type": "result", "subtype": subtype, "is_error": True, "result": OVERLOADED}
    transcript = read(lines([*events_of(sample)[:-2], assistant(OVERLOADED), result]))
    assert (transcript.outcome, transcript.outage) == ("failure", "")


@pytest.mark.parametrize("format", ["claude-stream", "codex", "gemini"])
def test_a_later_turn_that_succeeds_overcomes_an_outage(read, format):
    transcript = read(failing(format, OVERLOADED) + samples.FORMATS[format]())
    assert (transcript.outcome, transcript.outage) == ("success", "")


def test_a_retry_is_an_outage_until_the_model_answers(read):
    start, *rest = events_of(samples.claude_stream)
    retry = {"type": "system", "subtype": "api_retry", "error_status": 429, "error": "rate_limit"}
    assert "429" in read(lines([start, retry])).outage
    assert not read(lines([start, retry, *rest])).outage
    assert not read(lines([start, retry | {"error_status": 401, "error": "authentication_failed"}])).outage


@pytest.mark.parametrize(("failed_span", "is_outage"), [("gen_ai.request.model", True), ("gen_ai.tool.name", False)])
def test_spans_show_an_outage_only_if_the_error_arose_in_the_model(read, failed_span, is_outage):
    status = {"code": 2, "message": "Connection refused"}
    operation = "chat" if is_outage else "execute_tool"
    root = {"spanId": "r", "startTimeUnixNano": "1", "status": status, "attributes": {"gen_ai.agent.name": "a"}}
    attributes = {failed_span: "x", "gen_ai.operation.name": operation}
    child = {"parentSpanId": "r", "startTimeUnixNano": "2", "status": status, "attributes": attributes}
    assert bool(read(json.dumps({"spans": [child, root]}).encode()).outage) == is_outage


def claude_turn(session, own_tokens, total_tokens, total_cost):
    result = {"type": "result", "subtype": "success", "session_id": session, "total_cost_usd": total_cost}
    usage = {"usage": {"input_tokens": own_tokens}, "modelUsage": {"m": {"inputTokens": total_tokens}}}
    return lines([{"type": "system", "subtype": "init"}, assistant("Done."), result | usage])


@pytest.mark.parametrize(
    ("second_turn", "usage"),
    [
        (claude_turn("a", 20, 60, 3), Usage(60, 0, 3.0)),  # The totals were carried over.
        (claude_turn("a", 50, 50, 2.5), Usage(90, 0, 4.5)),  # They were reset.
        (claude_turn("b", 20, 60, 3), Usage(100, 0, 5.0)),  # Another session has totals of its own.
    ],
    ids=["carried", "reset", "other"],
)
def test_claudes_running_totals_count_once_and_include_sub_agents(read, second_turn, usage):
    assert read(claude_turn("a", 10, 40, 2) + second_turn).usage == usage


def test_a_cost_of_zero_differs_from_no_cost(read):
    assert read(claude_turn("a", 1, 1, 0)).usage.cost_usd == 0
    assert read(samples.codex()).usage.cost_usd is None


def test_an_agent_that_reports_an_outage_only_on_stderr_is_inconclusive(project):
    project.write("rules.yaml", "trajectory: [{type: absence, tools: [rm]}]")
    errors = {"down": "ConnectError: [resource_exhausted] Try again later", "broken": "Unknown option"}
    jobs = {name: {"run": f"echo '{text}' >&2; exit 1", "assertions": "rules.yaml"} for name, text in errors.items()}
    project.write("lanes.yaml", json.dumps({"lanes": {"main": {"jobs": jobs}}}))
    assert project.run(expect=1).outcomes == {"main/down": "inconclusive", "main/broken": "error"}
