"""Renders a transcript as readable text, while the transcript is being read."""

from collections.abc import Callable

from lanes.text import count
from lanes.trajectory.display_text import escape_controls, shorten
from lanes.trajectory.json_values import Json, content_text, to_text
from lanes.trajectory.transcripts.model import Calls, Transcript

MAX_DETAIL_LENGTH = 2_000  # This limits a call's arguments, its result, and an event that is not understood.
MAX_MESSAGE_LENGTH = 100_000


def format_arguments(calls: Calls, call: int, max_length: int = 200) -> str:
    """Return a call's arguments as one line of JSON, shortened to `max_length` characters."""
    data = calls.arguments_json(call, max_length * 4 + 4)  # A character takes up to four bytes in UTF-8.
    if data == b"null":
        return "(arguments not recorded)"
    return shorten(data.decode(errors="ignore"), max_length)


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
    """Writes a labelled entry for each message, call and result. If `write` is None, it writes nothing."""

    def __init__(self, transcript: Transcript, write: Callable[[str], object] | None) -> None:
        self._transcript = transcript
        self._write = write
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
        status = self._transcript.calls.statuses[call]
        self.write_entry(f"result {call + 1}", f"[{status}] {shorten(text, MAX_DETAIL_LENGTH)}")

    def write_other(self, value: Json) -> None:
        """Write an event or a line that is not a message, a call or a result."""
        if self._write:
            self.write_entry("other", to_text(value), MAX_DETAIL_LENGTH)

    def write_entry(self, label: str, text: str, max_length: int = MAX_MESSAGE_LENGTH) -> None:
        """Write a label and a text, shortened and with control characters escaped."""
        self._write_pending_call()
        if self._write:
            body = escape_controls(shorten(text, max_length).strip()).replace("\n", "\n" + " " * 12)
            self._write(f"{label:<11} {body}\n")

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
            self.write_entry(
                f"call {call + 1}", f"{calls.names[call]} {format_arguments(calls, call, MAX_DETAIL_LENGTH)}"
            )
