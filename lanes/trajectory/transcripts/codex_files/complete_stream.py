"""Inserts the calls that `codex exec --json` left out into its output, after checking the session files against it."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from lanes.trajectory.display_text import shorten
from lanes.trajectory.json_values import Json, Object, as_object, as_text, dig, objects, to_text
from lanes.trajectory.transcripts.codex_files.conversation_files import ConversationFiles, read_records
from lanes.trajectory.transcripts.codex_files.session_call import SessionCall
from lanes.trajectory.transcripts.codex_files.session_turns import SessionText, SessionTurn, read_turns
from lanes.trajectory.transcripts.codex_files.stream_events import call_details, entry_event, session_event
from lanes.trajectory.transcripts.codex_files.stream_items import (
    NOT_CALLS,
    SESSION_CALL,
    SESSION_EVENT,
    name_and_arguments,
)
from lanes.trajectory.transcripts.json_lines import TooLarge, lines_with_events

NO_SESSION_FILE = (
    "Codex's session file was not found, and `codex exec --json` does not print every call. Do not pass --ephemeral, "
    "and set any CODEX_HOME in the job's 'env'"
)

_REDACTED = "[REDACTED_SECRET]"  # The stream has this in place of any part of a command that looks like a secret.
_QUOTING = re.compile(r"""['"\\]""")
_TURN_ENDS = ("turn.completed", "turn.failed")


class _StreamTurn(Struct):
    """One turn in the stream, and what is to be added to it."""

    thread: str
    items: dict[str, Object] = {}  # The last state of each call and message, by id, in order of first appearance.
    has_ended: bool = False
    was_completed: bool = False  # An earlier job has added the hidden calls already, so the stream is a recording.
    session: SessionTurn | None = None
    positions: dict[str, int] = {}  # The index in `session.entries` of each item.


def complete_stream(stream: Path, files: ConversationFiles, used_turns: set[tuple[str, str]]) -> Iterator[bytes]:
    """Yield the lines of the stream, together with those for the calls that it hides.

    `used_turns` has the thread and id of each turn that earlier streams showed. This stream's turns are added to it.
    """
    turns = _read_stream_turns(stream)
    by_thread = defaultdict(list)
    for turn in turns:
        if not turn.was_completed:
            by_thread[turn.thread].append(turn)
    for thread, shown_turns in by_thread.items():
        recorded = _recorded_turns(thread, files)
        # A resumed thread has earlier turns, so the stream's turns are the last ones.
        unused = [turn for turn in recorded if (thread, turn.id) not in used_turns and turn.id]
        used_turns.update((thread, turn.id) for turn in recorded)
        for turn in reversed(shown_turns):
            if unused:
                _align(turn, unused.pop())
            else:
                turn.session = SessionTurn(gap="Codex's session file lacks a turn" if recorded else NO_SESSION_FILE)
    return _rewrite(stream, deque(turns))


def _recorded_turns(thread: str, files: ConversationFiles) -> list[SessionTurn]:
    try:
        path = files.session_file(thread)
        return read_turns(thread, partial(read_records, path, thread), files) if path else []
    except (OSError, TooLarge, RecursionError) as error:
        return [SessionTurn(id="unreadable", gap=f"Codex's session files cannot be read ({error})")]


def _read_stream_turns(stream: Path) -> list[_StreamTurn]:
    turns: list[_StreamTurn] = []
    thread = ""
    for _, event in lines_with_events(stream):
        kind = event.get("type")
        if kind == "thread.started":
            thread = as_text(event.get("thread_id"))
        elif kind == "turn.started":
            turns.append(_StreamTurn(thread))
        elif turns and kind == SESSION_EVENT:
            turns[-1].was_completed = True
        elif turns and kind in _TURN_ENDS:
            turns[-1].has_ended = True
        elif turns and _is_call_or_message(item := as_object(event.get("item"))):
            turns[-1].items[to_text(item.get("id"))] = item | {"aggregated_output": "", "result": None}
    return turns


def _is_call_or_message(item: Object) -> bool:
    return bool(item) and (item.get("type") == "agent_message" or item.get("type") not in NOT_CALLS)


def _align(turn: _StreamTurn, session: SessionTurn) -> None:
    """Find each item of the stream among the session's entries. An item that is not there discredits the session."""
    turn.session = session
    if turn.has_ended and not session.ending:
        session.note_gap("Codex's session file breaks off before the end of the turn")
    # These hold the positions of the entries that no item has claimed, by their type in the stream.
    effective: dict[str, list[int]] = defaultdict(list)
    refused: dict[str, list[int]] = defaultdict(list)
    for position, entry in enumerate(session.entries):
        if isinstance(entry, SessionText):
            if entry.role == "agent":
                effective["agent_message"].append(position)
        elif not entry.is_subagents:
            (effective if entry.item else refused)[entry.stream_type].append(position)
    for id, item in turn.items.items():
        kind = as_text(item.get("type"))
        found = _claim_match(item, effective[kind], session)
        if found is None:
            found = _claim_match(item, refused[kind], session)
        if found is not None:
            turn.positions[id] = found
        elif item.get("type") != "agent_message":
            name, _ = name_and_arguments(item)
            session.note_gap(f"Codex's session file lacks a call that it printed: {shorten(to_text(name), 100)}")
        elif as_text(item.get("text")).strip():
            session.note_gap("Codex's session file lacks a message that it printed")


def _claim_match(item: Object, positions: list[int], session: SessionTurn) -> int | None:
    """Remove and return the first of the positions whose entry fits the item, or return None."""
    for index, position in enumerate(positions):
        entry = session.entries[position]
        # Codex removes markup from a message before it prints it, so the texts may differ.
        if isinstance(entry, SessionText) or _is_same_call(item, entry):
            return positions.pop(index)
    return None


def _is_same_call(item: Object, call: SessionCall) -> bool:
    name, arguments = call.name_and_arguments()
    match item.get("type"):
        case "command_execution" if call.item or arguments is not None:
            recorded = call.item.get("command") or dig(arguments, "command")
            return _is_same_command(as_text(item.get("command")), recorded, is_whole=bool(call.item))
        case "mcp_tool_call" if call.item:
            return (name, arguments or {}) == (name_and_arguments(item)[0], item.get("arguments") or {})
        case "file_change" if call.item:
            paths = {dig(change, "path") for change in item.get("changes") or ()}
            return paths == set(as_object(call.item.get("changes")))
    return True


def _is_same_command(printed: str, recorded: Json, is_whole: bool) -> bool:
    """Compare two commands without their quoting. Unless `is_whole`, `recorded` lacks the shell that ran it."""
    text = _QUOTING.sub("", " ".join(map(to_text, recorded)) if isinstance(recorded, list) else to_text(recorded))
    first, *rest = _QUOTING.sub("", printed).split(_REDACTED)
    if not rest:
        return first == text if is_whole else first.endswith(text)
    return text.endswith(rest[-1]) and (text.startswith(first) or not is_whole)


def _rewrite(stream: Path, turns: deque[_StreamTurn]) -> Iterator[bytes]:
    """Yield the stream's lines. Each hidden entry goes before the first printed item that followed it."""
    turn = _StreamTurn("")
    hidden: deque[tuple[int, SessionCall | SessionText]] = deque()

    def hidden_lines(before: float = float("inf")) -> Iterator[bytes]:
        while hidden and hidden[0][0] < before:
            position, entry = hidden.popleft()
            yield _line(entry_event(entry, position))

    for line, event in lines_with_events(stream):
        kind = event.get("type")
        # The last condition keeps a line that was cut off at the end of the file, where it shows that it was.
        if kind in ("thread.started", "turn.started", *_TURN_ENDS) or not line.endswith(b"\n"):
            yield from hidden_lines()
        item = as_object(event.get("item"))
        position = turn.positions.get(to_text(item.get("id")))
        if turn.session and position is not None:
            yield from hidden_lines(before=position)
            if details := _details_to_add(item, turn.session.entries[position]):
                line = _line(event | {"item": item | details})
        yield line
        if kind == "turn.started":
            turn = turns.popleft()
            if turn.session:
                yield (b"" if line.endswith(b"\n") else b"\n") + _line(session_event(turn.session))
                hidden.extend(_hidden_entries(turn.session, set(turn.positions.values())))
    yield from hidden_lines()


def _hidden_entries(session: SessionTurn, printed: set[int]) -> Iterator[tuple[int, SessionCall | SessionText]]:
    """Yield the calls that the stream lacks, and the sub-agents' messages. The final text is always the stream's."""
    for position, entry in enumerate(session.entries):
        if position not in printed and (isinstance(entry, SessionCall) or entry.role == "sub-agent"):
            yield position, entry


def _details_to_add(item: Object, entry: SessionCall | SessionText) -> Object:
    """Return what the session knows of a printed call beyond the stream, such as a command's `workdir`."""
    if isinstance(entry, SessionText):
        return {}
    details = call_details(entry)
    if item.get("type") == "collab_tool_call":
        return details if entry.tool else {SESSION_CALL: {"name": item.get("tool"), "arguments": None}}
    arguments = details[SESSION_CALL]["arguments"]
    if item.get("type") == "file_change" and any(
        "move_path" in change for change in objects(dig(arguments, "changes"))
    ):
        return details
    if item.get("type") != "command_execution" or not isinstance(arguments, dict):
        return {}
    if _REDACTED not in as_text(item.get("command")):
        arguments["command"] = item.get("command")
    return details if arguments != {"command": item.get("command")} else {}


def _line(event: Object) -> bytes:
    return msgspec.json.encode(event) + b"\n"
