"""Writes what Codex's session files hold as events of `codex exec --json`, with a few additions of Lanes' own.

The additions are stored in a job's transcript, so `SESSION_EVENT` carries their version.
"""

from collections.abc import Iterator

from lanes.trajectory.json_values import Object, dig
from lanes.trajectory.transcripts.codex_files.session_call import SessionCall
from lanes.trajectory.transcripts.codex_files.session_turns import SessionText, SessionTurn
from lanes.trajectory.transcripts.codex_files.stream_items import SESSION_CALL, SESSION_EVENT, SESSION_TEXT, VERSION


def session_event(turn: SessionTurn) -> Object:
    """Return the event that follows `turn.started`. It says that the turn's hidden calls were added, or why not."""
    event: Object = {"type": SESSION_EVENT, "version": VERSION, "gap": turn.gap}
    if turn.usage.input_tokens or turn.usage.output_tokens:
        event["usage"] = {"input_tokens": turn.usage.input_tokens, "output_tokens": turn.usage.output_tokens}
    if turn.subagent_errors:
        event["subagent_errors"] = turn.subagent_errors
    return event


def call_details(call: SessionCall) -> Object:
    """Return the field that gives an item the name and the arguments from the session files."""
    name, arguments = call.name_and_arguments()
    return {SESSION_CALL: {"name": name, "arguments": arguments}}


def entry_event(entry: SessionCall | SessionText, number: int) -> Object:
    """Return the event for a call or a message. `number` is its position in the turn."""
    if isinstance(entry, SessionText):
        return {"type": SESSION_TEXT, "role": entry.role, "text": entry.text}
    if entry.is_script:
        return {"type": SESSION_TEXT, "role": "script", "text": entry.input if entry.tool == "exec" else ""}
    item = {"id": f"session_{number}", "type": SESSION_CALL, "status": entry.status()} | call_details(entry)
    return {"type": "item.completed", "item": item | {"aggregated_output": entry.output_text()}}


def events_of_turns(turns: list[SessionTurn]) -> Iterator[Object]:
    """Yield the whole stream for a conversation of which only the session files are known."""
    for turn in turns:
        yield {"type": "turn.started"}
        yield session_event(turn)
        for number, entry in enumerate(turn.entries):
            yield entry_event(entry, number)
        if error := dig(turn.ending, "error"):
            yield {"type": "turn.failed", "error": error}
        elif dig(turn.ending, "type") == "turn_aborted":
            yield {"type": "turn.aborted"}
        elif turn.ending:
            yield {"type": "turn.completed"}
