"""Session files of Codex that are missing, damaged or at odds with the stream never prove a negative rule."""

import json
import random
from unittest.mock import Mock

import pytest

from lanes.errors import JobError
from lanes.executors.docker.client.daemon import Daemon
from lanes.trajectory.transcripts.codex_files.complete_stream import _is_same_call, complete_stream
from lanes.trajectory.transcripts.codex_files.conversation_files import ConversationFiles
from lanes.trajectory.transcripts.formats.codex import BARE_STREAM
from lanes.trajectory.transcripts.read_transcript import read_transcript
from tests.executors.docker import sample_images
from tests.support import unavailable
from tests.trajectory.samples import lines

SESSION_FILE = "rollout-2030-01-01T00-00-00-main.jsonl"


def turn(id, commands):
    """Return the records and the printed events of one turn. Codex refuses each command that starts with "rm"."""
    records = [("event_msg", {"type": "task_started", "turn_id": id})]
    events = [{"type": "thread.started", "thread_id": "main"}, {"type": "turn.started"}]
    for number, command in enumerate(commands):
        call = {"call_id": f"{id}-{number}"}
        request = {"type": "function_call", "name": "exec_command", "arguments": json.dumps({"cmd": command})}
        records.append(("response_item", request | call))
        if not command.startswith("rm"):
            item = {"type": "CommandExecution", "id": call["call_id"], "command": ["sh", "-c", command]}
            records.append(("event_msg", {"type": "item_completed", "item": item}))
            printed = {"id": f"item_{number}", "type": "command_execution", "command": f"sh -c '{command}'"}
            events += [{"type": kind, "item": printed} for kind in ("item.started", "item.completed")]
        records.append(("response_item", {"type": "function_call_output", "output": ""} | call))
    records.append(("response_item", {"type": "message", "role": "assistant", "content": [{"text": "Done."}]}))
    records.append(("event_msg", {"type": "task_complete"}))
    events.append({"type": "item.completed", "item": {"id": "last", "type": "agent_message", "text": "Done."}})
    return records, [*events, {"type": "turn.completed"}]


def session(records):
    records = [("session_meta", {"id": "main"}), *records]
    return lines({"ordinal": n, "type": kind, "payload": payload} for n, (kind, payload) in enumerate(records))


@pytest.fixture
def completed(tmp_path):
    def completed(events, session_file, used_turns=None):
        (tmp_path / "stream").write_bytes(lines(events))
        (tmp_path / SESSION_FILE).write_bytes(session_file)
        files = ConversationFiles.beside(tmp_path / SESSION_FILE)
        used_turns = set() if used_turns is None else used_turns
        (tmp_path / "completed").write_bytes(b"".join(complete_stream(tmp_path / "stream", files, used_turns)))
        return read_transcript(tmp_path / "completed")

    return completed


def commands_of(transcript):
    commands = [transcript.calls.arguments(call)["command"] for call in range(len(transcript.calls))]
    return [command.removeprefix("sh -c ").strip("'") for command in commands]


@pytest.mark.parametrize("seed", range(25))
def test_printed_and_hidden_calls_appear_once_and_in_order(completed, tmp_path, seed):
    rng = random.Random(seed)
    earlier, *shown = [rng.choices(["ls a", "ls b", "rm a", "rm b"], k=rng.randrange(6)) for _ in range(3)]
    turns = [turn(f"turn{number}", commands) for number, commands in enumerate([earlier, *shown])]
    session_file = session(record for records, _ in turns for record in records)
    transcript = completed([event for _, events in turns[1:] for event in events], session_file)
    assert (commands_of(transcript), transcript.gap, transcript.outcome) == ([*shown[0], *shown[1]], "", "success")
    assert commands_of(read_transcript(tmp_path / SESSION_FILE)) == [*earlier, *shown[0], *shown[1]]


def test_refused_calls_are_not_compared_with_each_later_call(completed, monkeypatch):
    compare = Mock(wraps=_is_same_call)
    monkeypatch.setattr(f"{complete_stream.__module__}._is_same_call", compare)
    records, events = turn("only", ["rm a", "ls a"] * 100)
    assert len(completed(events, session(records)).calls) == 200
    assert compare.call_count == 100


def test_a_session_file_that_has_lost_any_line_or_its_end_is_a_gap(completed):
    records, events = turn("one", ["ls a", "rm a", "ls b"])
    whole = session(records)
    kept = whole.splitlines(keepends=True)
    for number in range(len(kept)):
        assert completed(events, b"".join(kept[:number] + kept[number + 1 :])).gap, number
    for length in range(0, len(whole) - 1, 17):
        assert completed(events, whole[:length]).gap, length


def test_a_session_file_that_differs_from_the_stream_is_a_gap(completed):
    _, events = turn("one", ["ls a"])
    assert "lacks a call that it printed" in completed(events, session(turn("one", ["ls b"])[0])).gap
    assert "lacks a call that it printed" in completed(events, session(turn("one", [])[0])).gap


def test_an_earlier_turn_does_not_stand_in_for_a_missing_one(completed):
    records, events = turn("one", ["ls a"])
    used_turns = set()
    assert not completed(events, session(records), used_turns).gap
    assert "lacks a turn" in completed(events, session(records), used_turns).gap


def test_an_unknown_record_that_looks_like_a_call_is_a_gap(completed):
    records, events = turn("one", [])
    records.insert(1, ("event_msg", {"type": "remote_tool_call_begin", "call_id": "unknown"}))
    assert "may be a call" in completed(events, session(records)).gap


def test_one_bare_turn_among_completed_ones_is_a_gap(completed, tmp_path):
    records, events = turn("one", ["ls a"])
    completed(events, session(records))
    whole = (tmp_path / "completed").read_bytes()
    for joined in (whole + lines(events), lines(events) + whole, whole.replace(b'"version":1', b'"version":2')):
        (tmp_path / "joined").write_bytes(joined)
        assert read_transcript(tmp_path / "joined").gap == BARE_STREAM


def test_a_session_file_may_have_a_byte_order_mark_and_crlf(tmp_path):
    data = session(turn("one", ["rm a"])[0])
    (tmp_path / "renamed").write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"))
    transcript = read_transcript(tmp_path / "renamed")
    assert (commands_of(transcript), transcript.gap, transcript.final_text) == (["rm a"], "", "Done.")


def test_the_files_of_an_agent_in_a_container_are_read(project):
    with Daemon() as daemon:
        try:
            daemon.api.ping()
        except JobError as error:
            unavailable(str(error))
        image = sample_images.make(daemon.api, sample_images.busybox)
    records, events = turn("one", ["ls a", "rm a"])
    project.write("session", session(records))
    project.write("codex", lines(events))
    call = {"type": "tool_use", "id": "1", "name": "Skill", "input": {"skill": "s"}}
    loading = {"type": "assistant", "message": {"content": [call]}}
    project.write(
        "claude", lines([{"type": "system", "subtype": "init"}, loading, {"type": "result", "subtype": "success"}])
    )
    project.write("rules.yaml", "trajectory: [{type: args_absent, args: {command: rm}}]")
    day = "$HOME/.codex/sessions/2030/01/01"
    write_skill = "mkdir -p ~/.claude/skills/s; echo '{}' > ~/.claude/skills/s/SKILL.md"
    jobs = {
        "hidden": {"run": f"mkdir -p {day}; cp session {day}/{SESSION_FILE}; cat codex"},
        "missing": {"run": "cat codex"},
        "plain": {"setup": write_skill.format("Be brief."), "run": "cat claude"},
        "inline": {"setup": write_skill.format("!`ls`"), "run": "cat claude"},
        "changed": {"setup": write_skill.format("!`ls`"), "run": f"{write_skill.format('')}; cat claude"},
        "created": {"run": f"{write_skill.format('')}; cat claude"},
    }
    for keys in jobs.values():
        keys |= {"container": image, "assertions": "rules.yaml"}
    project.write("lanes.yaml", json.dumps({"lanes": {"main": {"jobs": jobs}}}))
    outcomes = dict.fromkeys(jobs, "error") | {"hidden": "failed", "plain": "passed"}
    assert project.run(expect=1).outcomes == {f"main/{name}": outcome for name, outcome in outcomes.items()}
