"""Reads a `calls.json` for `report.html`, and cuts its conversation down to the parts that a reader needs most."""

from collections.abc import Container, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lanes.trajectory.display_text import shorten
from lanes.trajectory.transcripts.conversation import Message
from lanes.trajectory.transcripts.render_json import VERSION, Summary, shorten_arguments

MAX_FILE_BYTES = 32_000_000  # Lanes writes no larger `calls.json`.
# The texts of marked calls, the prompts and the answers may be this many times as long as the other texts.
KEY_TEXT_FACTOR = 4


def read_conversation(path: Path) -> Summary | None:
    """Return the content of a `calls.json`, or None if it is missing, damaged or from a newer Lanes."""
    try:
        with path.open("rb") as file:
            summary = msgspec.json.decode(file.read(MAX_FILE_BYTES), type=Summary)
    except (OSError, ValueError, RecursionError):
        return None
    if summary.version > VERSION:
        return None
    for position, call in enumerate(summary.calls, 1):
        call.number = call.number or position
    if summary.final_text and not any(message.role == "agent" for message in summary.messages):
        summary.messages.append(Message(len(summary.messages) + 1, "agent", summary.final_text, summary.total))
    summary.final_text = None  # It is among the messages.
    return summary


def excerpt(summary: Summary, marked_calls: Container[int], steps: int, text_length: int) -> Summary:
    """Return the conversation with texts of about `text_length`, and `steps` calls and messages at each end.

    The marked calls, and each turn's prompt and last answer, are kept wherever they are.
    """
    key_text_length = text_length * KEY_TEXT_FACTOR
    calls = []
    for call in summary.calls:
        is_marked = call.number in marked_calls
        if is_marked or not steps < call.number <= summary.total - steps:
            length = key_text_length if is_marked else text_length
            arguments = shorten_arguments(call.arguments, length)
            calls.append(replace(call, arguments=arguments, result=shorten(call.result, length)))

    key_messages = _find_key_messages(summary.messages)
    messages = []
    for index, message in enumerate(summary.messages):
        is_at_start = index < steps and message.after_call <= steps
        is_at_end = index >= len(summary.messages) - steps and message.after_call >= summary.total - steps
        if message.number in key_messages:
            messages.append(replace(message, text=shorten(message.text, key_text_length)))
        elif is_at_start or is_at_end:
            messages.append(replace(message, text=shorten(message.text, text_length)))
    return replace(summary, calls=calls, messages=messages)


def _find_key_messages(messages: Sequence[Message]) -> set[int]:
    """Return the numbers of all messages except those of sub-agents and those that precede an agent's last answer."""
    numbers = set()
    has_answer = False
    for message in reversed(messages):
        if message.role == "sub-agent" or (message.role == "agent" and has_answer):
            continue
        numbers.add(message.number)
        if message.role in ("agent", "user", "turn"):
            has_answer = message.role == "agent"
    return numbers
