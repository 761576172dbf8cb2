"""Renders a transcript as JSON: in full for `lanes transcript --json`, and as a summary for the HTML report."""

from collections.abc import Callable, Iterable

import msgspec
from msgspec import Struct

from lanes.trajectory.display_text import escape_controls, shorten
from lanes.trajectory.json_values import parse_if_json, to_text
from lanes.trajectory.transcripts.conversation import LAST_RESULTS, Message
from lanes.trajectory.transcripts.model import Ending, Status, Transcript
from lanes.trajectory.transcripts.render_text import MAX_DETAIL_LENGTH, whole_arguments

VERSION = 2  # The version of the format of `calls.json`.
CALLS_AT_EACH_END = LAST_RESULTS
MAX_MARKED_CALLS = 200
MAX_NAME_LENGTH = 200

_TOP_LEVEL_FIELDS = ("format", "outcome", "error", "final_text", "usage", "outage", "gap", "server_failure", "noise")
_MIN_VALUE_LENGTH = 20


class CallSummary(Struct, omit_defaults=True):
    """One call in a job's `calls.json`, with its texts shortened for display."""

    name: str
    status: Status
    arguments: str
    number: int = 0  # The first call is 1. A jump in the numbers shows that calls were left out.
    result: str = ""


class Summary(Struct, kw_only=True):
    """The content of a job's `calls.json`, from which the HTML report shows the conversation.

    Version 1 has no `version` and no `messages`. It lists the first calls, without `number` and `result`.
    """

    version: int = 1
    format: str
    outcome: Ending
    outage: bool = False  # The model's service ended the last turn, so its outcome is not the agent's doing.
    final_text: str | None
    total: int  # The number of calls, including those that are not listed.
    calls: list[CallSummary]
    messages: list[Message] = []


def summarize(transcript: Transcript, mask: Callable[[str], str] = str, marked_calls: Iterable[int] = ()) -> Summary:
    """Return the transcript's outcome and conversation, with each text masked and then shortened.

    Of a very long transcript, it lists the first calls, the last calls and `marked_calls`, which count from 1.
    """
    calls = transcript.calls
    numbers = range(1, len(calls) + 1)
    marked = [number for number in dict.fromkeys(marked_calls) if number in numbers]
    results = transcript.conversation.results()
    listed = []
    for number in sorted({*numbers[:CALLS_AT_EACH_END], *numbers[-CALLS_AT_EACH_END:], *marked[:MAX_MARKED_CALLS]}):
        call = number - 1
        name = escape_controls(shorten(mask(calls.names[call]), MAX_NAME_LENGTH))
        arguments = shorten_arguments(mask(whole_arguments(calls, call)), MAX_DETAIL_LENGTH)
        result = escape_controls(results.get(call, "").rstrip())
        listed.append(CallSummary(name, calls.statuses[call], arguments, number, result))
    final_text = transcript.final_text
    if final_text:
        final_text = shorten(mask(final_text), MAX_DETAIL_LENGTH)
    return Summary(
        version=VERSION,
        format=transcript.format,
        outcome=transcript.outcome,
        outage=bool(transcript.outage),
        final_text=final_text,
        total=len(calls),
        calls=listed,
        messages=transcript.conversation.messages(),
    )


def shorten_arguments(arguments: str, max_length: int) -> str:
    """Cut a call's arguments, given as JSON, to `max_length` characters.

    Where possible the long values of an object are cut instead of the whole, so that a file's content does not push
    out the path that follows it.
    """
    if len(arguments) <= max_length:
        return arguments
    values = parse_if_json(arguments)
    if isinstance(values, dict):
        value_length = max_length * 4 // 5
        while value_length >= _MIN_VALUE_LENGTH:
            for key, value in values.items():
                if len(text := to_text(value)) > value_length:
                    values[key] = shorten(text, value_length)
            if len(shortened := to_text(values)) <= max_length:
                return shortened
            value_length //= 2
    return shorten(arguments, max_length)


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
