import contextlib
import json
import random
import subprocess
import sys

import pytest

from lanes.trajectory.transcripts import json_document, json_lines, model
from lanes.trajectory.transcripts.formats.codex import BARE_STREAM
from lanes.trajectory.transcripts.read_transcript import UnreadableTranscript, read_transcript
from lanes.trajectory.transcripts.render_json import summarize, write_json
from tests.support import shared
from tests.trajectory import samples
from tests.trajectory.samples import CALLS, FINAL_TEXT, FORMATS, LINE_FORMATS


def facts(transcript):
    calls = transcript.calls
    records = [(name, calls.arguments(call), calls.statuses[call]) for call, name in enumerate(calls.names)]
    return transcript.format, records, transcript.outcome, transcript.final_text, transcript.gap


def test_real_transcripts_give_their_expected_answers():
    folder = shared("transcripts")
    expected = json.loads((folder / "expected.json").read_text())
    assert len(expected) == 27
    for name, answers in expected.items():
        found = read_transcript(folder / name)
        text = found.final_text and found.final_text[:60]
        assert {"sequence": found.calls.names, "outcome": found.outcome, "final_text": text} == answers, name
        assert found.format == name.split("/")[0]
        if found.format == "codex":
            assert found.gap.endswith(BARE_STREAM)
        elif name == "claude-session/sidechains.jsonl":
            assert "the skill orchestrator may have run an inline command" in found.gap
        else:
            assert not found.gap, name


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_same_records(read, format):
    found, records, outcome, text, gap = facts(read(FORMATS[format]()))
    assert (found, outcome, text, gap) == (format, "success", None if format == "otel" else FINAL_TEXT, "")
    for (name, arguments, status), (tool, given, ok) in zip(records, CALLS, strict=True):
        assert name.endswith(tool)
        assert arguments == given
        assert status == ("unknown" if format == "openai-chat" else "ok" if ok else "error")


SAVED_OTHERWISE = {
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
    "no final newline": bytes.rstrip,
    "noise around": lambda data: b'[INFO] go \xff\n{"level": "info"}\n' + data + b"\nbye {",
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("change", SAVED_OTHERWISE)
def test_how_a_file_was_saved_changes_nothing(read, format, change):
    data = FORMATS[format]()
    assert facts(read(SAVED_OTHERWISE[change](data))) == facts(read(data))


@pytest.mark.parametrize("format", LINE_FORMATS)
def test_noise_between_events_and_before_them_is_shown_and_decides_nothing(read, format):
    data, story = FORMATS[format](), []
    noisy = data.replace(b"\n", b'\nwarn: {not json}\n[1]\n{"type": "novel"}\n\x1b[2K12:00:01 ')
    assert facts(read(noisy, story.append)) == facts(read(data))
    assert "warn: {not json}" in "".join(story)
    assert '{"type":"novel"}' in "".join(story)
    assert "\x1b" not in "".join(story)


@pytest.mark.parametrize("format", FORMATS)
def test_no_cut_leaves_a_transcript_that_seems_whole(read, format):
    data = FORMATS[format]().rstrip()
    for size in random.Random(1).sample(range(len(data)), 150):
        with contextlib.suppress(UnreadableTranscript):
            assert read(data[:size]).outcome == "incomplete", data[:size]


def test_a_partial_last_line_keeps_the_earlier_calls(read):
    found = read(samples.codex() + b'{"type": "turn.st')
    assert (len(found.calls), found.outcome, found.gap) == (2, "incomplete", "it ends in the middle of line 10")


@pytest.mark.parametrize("format", LINE_FORMATS)
def test_a_damaged_or_lost_call_leaves_a_gap(read, format):
    data = FORMATS[format]()
    damaged = [line[: line.index(b"apply_edit")] if b"apply_edit" in line else line for line in data.split(b"\n")]
    assert "damaged" in read(b"\n".join(damaged)).gap


def test_a_result_without_its_call_leaves_a_gap(read):
    kept = [line for line in samples.claude_stream().split(b"\n") if b"apply_edit" not in line]
    assert "does not show" in read(b"\n".join(kept)).gap


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \n", "is empty"),
        (b"Done.\n", "not a transcript"),
        (b"[]", "not a transcript"),
        (b'{"type": "result", "subtype": "success", "result": "calls are not in this format"}', "not a transcript"),
        (b'{"spans": [{"name": "GET /"}]}', "not a transcript"),
        (b"[{" + b'"a":[{' * 100_000, "not a transcript"),
        (samples.codex().decode().encode("utf-16"), "in UTF-8"),
        (samples.codex() + samples.gemini(), "mixes codex and gemini"),
        (samples.claude_stream() + samples.cursor(), "mixes claude-stream and cursor"),
    ],
    ids=range(10),
)
def test_what_is_no_transcript_is_an_error_that_names_the_file(read, data, cause):
    with pytest.raises(UnreadableTranscript, match=rf"run\.jsonl: .*{cause}"):
        read(data)


def test_a_line_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_LINE_LENGTH", 1000)
    with pytest.raises(UnreadableTranscript, match="the most that Lanes reads"):
        read(samples.codex([("big", {"text": "x" * 1000}, True)]))


def test_half_an_emoji_and_a_bad_byte_lose_no_call(read):
    data = (
        samples.claude_stream([("a", {"text": "HALF BAD"}, True)]).replace(b"HALF", b"\\ud83d").replace(b"BAD", b"\xff")
    )
    assert read(data).calls.arguments(0) == {"text": "? \ufffd"}


@pytest.mark.parametrize("format", ["openai-chat", "otel"])
@pytest.mark.parametrize("chunk", [1, 7, 64])
def test_chunk_borders_and_a_move_to_disk_change_nothing(read, monkeypatch, format, chunk):
    expected = facts(read(FORMATS[format]()))
    monkeypatch.setattr(json_document, "CHUNK", chunk)
    monkeypatch.setattr(model, "ARGUMENTS_IN_MEMORY", 20)
    assert facts(read(FORMATS[format]())) == expected


def test_a_50_mb_line_is_read_in_under_200_mb(tmp_path):
    (tmp_path / "big").write_bytes(samples.claude_stream([("write", {"text": "x" * 50_000_000}, True), *CALLS]))
    script = """
import sys, tracemalloc
from pathlib import Path
from lanes.trajectory.transcripts.read_transcript import read_transcript
tracemalloc.start()
found = read_transcript(Path(sys.argv[1]))
print(tracemalloc.get_traced_memory()[1], len(found.calls), len(found.calls.arguments(0)["text"]), found.outcome)
"""
    peak, *rest = subprocess.check_output([sys.executable, "-c", script, tmp_path / "big"], text=True).split()
    assert rest == ["3", "50000000", "success"]
    assert int(peak) < 170_000_000


def wrong_types(value, rng):
    if rng.random() < 0.06:
        return rng.choice([None, 0, -1.5, True, "", "text", [], {}, [None, {}], {"type": []}])
    if isinstance(value, dict):
        return {key: wrong_types(member, rng) for key, member in value.items() if rng.random() > 0.02}
    return [wrong_types(item, rng) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("format", FORMATS)
def test_any_mutation_gives_a_result_or_a_clear_error(read, format):
    rng, data, results = random.Random(format), FORMATS[format](), 0
    values = [json.loads(part) for part in (data.split(b"\n")[:-1] if format in LINE_FORMATS else [data])]
    for _ in range(250):
        mutant = bytearray(samples.lines(wrong_types(value, rng) for value in values))
        for _ in range(rng.choice([0, 0, 1, 5])):
            at = rng.randrange(len(mutant) or 1)
            mutant[at : at + rng.randrange(9)] = rng.randbytes(rng.randrange(3))
        with contextlib.suppress(UnreadableTranscript):
            found, parts = read(bytes(mutant), str.encode), []
            write_json(found, parts.append)
            assert len(json.loads(b"".join(parts))["calls"]) == summarize(found).total
            results += 1
    assert results > 50
