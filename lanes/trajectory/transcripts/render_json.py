"""A transcript as JSON: the whole of it for programs, and a small part for the report."""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from lanes.trajectory.display_text import shorten
from lanes.trajectory.transcripts.model import Ending, Status, Transcript
from lanes.trajectory.transcripts.render_text import format_arguments

MAX_CALLS = 500

_HEAD = ("format", "outcome", "error", "final_text", "usage", "gap", "server_failure", "noise")


class CallSummary(Struct):
    name: str
    status: Status
    arguments: str


class Summary(Struct, kw_only=True):
    """A job's `calls.json`."""

    format: str
    outcome: Ending
    final_text: str | None
    total: int
    calls: list[CallSummary]  # the first few of `total`


def summarize(transcript: Transcript) -> Summary:
    calls = transcript.calls
    return Summary(
        format=transcript.format,
        outcome=transcript.outcome,
        final_text=transcript.final_text and shorten(transcript.final_text, 2_000),
        total=len(calls),
        calls=[
            CallSummary(shorten(name, 200), calls.statuses[call], format_arguments(calls, call))
            for call, name in enumerate(calls.names[:MAX_CALLS])
        ],
    )


def write_json(transcript: Transcript, write: Callable[[bytes], object]) -> None:
    """One call at a time, because together their arguments may not fit in memory."""
    calls = transcript.calls
    head = {key: getattr(transcript, key) for key in _HEAD}
    write(msgspec.json.encode(head)[:-1] + b',"calls":[')
    for call, name in enumerate(calls.names):
        record = {"name": name, "arguments": msgspec.Raw(calls.arguments_json(call)), "status": calls.statuses[call]}
        write(b",\n" if call else b"\n")
        write(msgspec.json.encode(record))
    write(b"\n]}\n")
