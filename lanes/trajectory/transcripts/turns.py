"""Marks the turns of a conversation in a transcript file, and gives each turn as a transcript of its own.

An agent that runs once for each turn does not print the user's messages. Lanes puts a marker line before each turn's
output, so the saved file shows the whole conversation.
"""

import msgspec
from msgspec.structs import replace

from lanes.trajectory.json_values import Object
from lanes.trajectory.transcripts.model import Transcript

_MARKER_TYPE = "lanes.turn"
_MARKER_FORMAT = 1


def turn_marker(number: int, prompt: str) -> bytes:
    """Return the line, with its line feed, that starts a turn. The first turn is 1."""
    return (
        msgspec.json.encode({"type": _MARKER_TYPE, "format": _MARKER_FORMAT, "turn": number, "prompt": prompt}) + b"\n"
    )


def is_turn_marker(event: Object) -> bool:
    """Return whether this event is a line from `turn_marker`."""
    return event.get("type") == _MARKER_TYPE


def single_turn(transcript: Transcript, number: int) -> Transcript | None:
    """Return the part of a transcript that belongs to one turn, or None if the conversation ended before that turn.

    A doubt about the whole transcript, such as a sign that a call is missing, holds for each of its turns.
    """
    if not transcript.turns:  # A conversation of one turn has no marker.
        return transcript if number == 1 else None
    if number > len(transcript.turns):
        return None
    turn = transcript.turns[number - 1]
    is_last = number == len(transcript.turns)
    end = len(transcript.calls) if is_last else transcript.turns[number].first_call
    part = replace(
        transcript,
        calls=transcript.calls.between(turn.first_call if number > 1 else 0, end),
        turns=[],
        unmasked=transcript.unmasked and single_turn(transcript.unmasked, number),
    )
    if is_last:
        return part
    return replace(part, outcome=turn.outcome, final_text=turn.final_text, error="", outage="")
