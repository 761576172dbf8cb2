import json
import random

import msgspec
import pytest

from lanes.secrets.masker import Masker
from lanes.trajectory.transcripts import conversation
from lanes.trajectory.transcripts.formats.claude import ClaudeStream
from lanes.trajectory.transcripts.read_transcript import read_transcript
from lanes.trajectory.transcripts.render_json import shorten_arguments, summarize
from tests.trajectory import samples


@pytest.mark.parametrize("format", samples.FORMATS)
def test_every_format_gives_its_calls_and_then_its_answer(tmp_path, format):
    (tmp_path / "run").write_bytes(samples.FORMATS[format]())
    summary = summarize(read_transcript(tmp_path / "run", str))
    assert summary.version == 2
    assert [(call.number, json.loads(call.arguments)) for call in summary.calls] == [
        (number, arguments) for number, (_, arguments, _) in enumerate(samples.CALLS, 1)
    ]
    answers = [(message.text, message.after_call) for message in summary.messages if message.role == "agent"]
    assert answers == ([] if format == "otel" else [(samples.FINAL_TEXT, 2)])  # Its spans have no text.


def test_a_very_long_conversation_keeps_its_ends_its_turns_and_the_marked_calls():
    reader = ClaudeStream(str)
    for turn in "123":
        reader.renderer.write_entry("turn", turn)
        reader.add_prompt(f"prompt {turn}")
        for _ in range(2000):
            call = reader.add_call(None, "read", {})
            reader.add_result(call, "ok", f"result {call + 1}")
            reader.add_agent_text(f"after {call + 1}")
    summary = summarize(reader.transcript, marked_calls=[3000, 0, 9999])
    assert [call.number for call in summary.calls] == [*range(1, 251), 3000, *range(5751, 6001)]
    assert all(call.result == f"result {call.number}" for call in summary.calls)
    middle = [message.text for message in summary.messages if 200 < message.after_call < 5800]
    assert middle == ["after 2000", "2", "prompt 2", "after 4000", "3", "prompt 3"]
    assert summary.messages[-1].text == "after 6000"
    assert len(msgspec.json.encode(summary)) < 100_000


@pytest.mark.parametrize("limit", [2000, conversation.MAX_TEXT_LENGTH, 100_000])
def test_a_secret_that_was_streamed_in_chunks_is_masked_before_the_cut(tmp_path, limit):
    secret = "correct horse battery staple"
    chunks = ["." * (limit - 20) + " ", *secret, " and more"]
    events = [{"type": "message", "role": "assistant", "content": chunk, "delta": True} for chunk in chunks]
    (tmp_path / "run").write_bytes(samples.lines([{"type": "init", "session_id": "s", "model": "m"}, *events]))
    mask, lines = Masker([secret]).clean, []
    transcript = read_transcript(tmp_path / "run", lines.append, mask=mask)
    assert secret in transcript.final_text
    shown = msgspec.json.encode(summarize(transcript, mask)).decode() + "".join(lines)
    assert "***" in shown
    assert "correct" not in shown


def test_long_arguments_keep_their_short_values_and_never_pass_the_limit():
    arguments = json.dumps({"content": "a line\n" * 5000, "path": "a.py"})
    assert json.loads(shorten_arguments(arguments, 200))["path"] == "a.py"
    chance = random.Random(3)
    for _ in range(200):
        values = [chance.choice(['a "b"\n', "é", ["x y"]]) * chance.randrange(400) for _ in range(chance.randrange(30))]
        limit = chance.randrange(20, 2000)
        assert len(shorten_arguments(json.dumps(chance.choice([values, dict(enumerate(values))])), limit)) <= limit
