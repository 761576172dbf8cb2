"""Renders a transcript as readable text, and collects its conversation, while the transcript is being read."""

from collections.abc import Callable
from typing import cast

from lanes.text import count
from lanes.trajectory.display_text import escape_controls, shorten
from lanes.trajectory.json_values import Json, content_text, to_text
from lanes.trajectory.transcripts.conversation import ROLES, Role
from lanes.trajectory.transcripts.model import Calls, Transcript

MAX_DETAIL_LENGTH = 2_000  # This limits a call's arguments, its result, and an event that is not understood.
MAX_MESSAGE_LENGTH = 100_000
NO_ARGUMENTS = "(arguments not recorded)"


def format_arguments(calls: Calls, call: int, max_length: int = 200) -> str:
    """Return a call's arguments as one line of JSON, shortened to `max_length` characters."""
    data = calls.arguments_json(call, max_length * 4 + 4)  # A character takes up to four bytes in UTF-8.
    if data == b"null":
        return NO_ARGUMENTS
    return shorten(data.decode(errors="ignore"), max_length)


def whole_arguments(calls: Calls, call: int) -> str:
    """Return a call's arguments as one line of JSON, uncut, so that the secrets in them can be masked."""
    data = calls.arguments_json(call)
    return NO_ARGUMENTS if data == b"null" else data.decode()


def format_summary(transcript: Transcript) -> str:
    """Return one line with the transcript's format, number of calls, outcome and usage."""
    usage = transcript.usage
    parts = [transcript.format, count(len(transcript.calls), "call"), transcript.outcome]
    if usage.input_tokens or usage.output_tokens:
        parts.append(f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out")
    if usage.cost_usd:
        parts.append(f"${usage.cost_usd:.4f}")
    if transcript.noise:
        parts.append(f"{count(transcript.noise, 'line')} of other output")
    return ", ".join(parts)


class TranscriptRenderer:
    """Writes a labelled entry for each message, call and result. If `write` is None, it writes nothing.

    What it writes also goes into the transcript's `conversation`.
    """

    def __init__(self, transcript: Transcript, write: Callable[[str], object] | None) -> None:
        self._transcript = transcript
        self._write = write
        # Each text is masked before it is cut, because reading joins a secret that the agent streamed in chunks.
        self.mask: Callable[[str], str] = str
        # Some formats send a call's arguments in several events, so a call is written only when the next entry comes.
        self._pending_call: int | None = None

    def write_call(self, call: int) -> None:
        """Queue the entry for a call that is new or has new arguments. It is written before the next entry."""
        if call != self._pending_call:
            self._write_pending_call()
            self._pending_call = call

    def write_result(self, call: int, output: Json) -> None:
        """Write a call's status and output."""
        if not self._write:
            return
        text = ""
        if output is not None:
            text = content_text(output) or to_text(output)
        text = shorten(self.mask(text), MAX_DETAIL_LENGTH)
        self._transcript.conversation.add_result(call, text)
        self._write_pending_call()
        self._write_line(f"result {call + 1}", f"[{self._transcript.calls.statuses[call]}] {text}")

    def write_other(self, value: Json) -> None:
        """Write an event or a line that is not a message, a call or a result."""
        if self._write:
            self.write_entry("other", to_text(value), MAX_DETAIL_LENGTH)

    def write_entry(self, label: str, text: str, max_length: int = MAX_MESSAGE_LENGTH) -> None:
        """Write a label and a text, shortened and with control characters escaped."""
        self._write_pending_call()
        if not self._write:
            return
        text = self.mask(text).strip()
        if label in ROLES:
            self._transcript.conversation.add_message(cast("Role", label), text, len(self._transcript.calls))
        self._write_line(label, shorten(text, max_length))

    def write_ending(self) -> None:
        """Write the transcript's errors, a warning if calls may be missing, and then the summary line."""
        transcript = self._transcript
        for label, text in (
            ("error", transcript.error),
            ("error", transcript.server_failure),
            ("warning", transcript.gap),
        ):
            if text:
                self.write_entry(label, text)
        self.write_entry("end", format_summary(transcript))

    def _write_pending_call(self) -> None:
        call = self._pending_call
        self._pending_call = None
        if call is not None and self._write:
            calls = self._transcript.calls
            name = shorten(self.mask(calls.names[call]), MAX_DETAIL_LENGTH)
            arguments = shorten(self.mask(whole_arguments(calls, call)), MAX_DETAIL_LENGTH)
            self._write_line(f"call {call + 1}", f"{name} {arguments}")

    def _write_line(self, label: str, text: str) -> None:
        assert self._write
        body = escape_controls(text.strip()).replace("\n", "\n" + " " * 12)
        self._write(f"{label:<11} {body}\n")
