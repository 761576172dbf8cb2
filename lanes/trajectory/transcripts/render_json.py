"""Renders a transcript as JSON: in full for `lanes transcript --json`, and as a summary for the HTML report."""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from lanes.trajectory.display_text import shorten
from lanes.trajectory.transcripts.model import Ending, Status, Transcript
from lanes.trajectory.transcripts.render_text import format_arguments

MAX_CALLS = 500

_TOP_LEVEL_FIELDS = ("format", "outcome", "error", "final_text", "usage", "gap", "server_failure", "noise")


class CallSummary(Struct):
    """One call in a job's `calls.json`, with its name and arguments shortened for display."""

    name: str
    status: Status
    arguments: str


class Summary(Struct, kw_only=True):
    """The content of a job's `calls.json`, from which the HTML report shows the transcript."""

    format: str
    outcome: Ending
    final_text: str | None
    total: int
    calls: list[CallSummary]  # Only the first `MAX_CALLS` calls are listed.


def summarize(transcript: Transcript) -> Summary:
    """Return the transcript's outcome and its first calls, with long texts shortened."""
    calls = transcript.calls
    listed = []
    for call, name in enumerate(calls.names[:MAX_CALLS]):
        listed.append(CallSummary(shorten(name, 200), calls.statuses[call], format_arguments(calls, call)))
    final_text = transcript.final_text
    if final_text:
        final_text = shorten(final_text, 2_000)
    return Summary(
        format=transcript.format,
        outcome=transcript.outcome,
        final_text=final_text,
        total=len(calls),
        calls=listed,
    )


def write_json(transcript: Transcript, write: Callable[[bytes], object]) -> None:
    """Write the complete transcript as one JSON object.

    The calls are written one at a time, because together their arguments may not fit in memory.
    """
    calls = transcript.calls
    head = {key: getattr(transcript, key) for key in _TOP_LEVEL_FIELDS}
    write(msgspec.json.encode(head)[:-1] + b',"calls":[')
    for call, name in enumerate(calls.names):
        record = {"name": name, "arguments": msgspec.Raw(calls.arguments_json(call)), "status": calls.statuses[call]}
        write(b",\n" if call else b"\n")
        write(msgspec.json.encode(record))
    write(b"\n]}\n")
