"""A transcript as text for people, written while it is read."""

from collections.abc import Callable

from lanes.text import count
from lanes.trajectory.display_text import escape_controls, shorten
from lanes.trajectory.json_values import Json, content_text, to_text
from lanes.trajectory.transcripts.model import Calls, Transcript

LONGEST = 2_000  # characters of one call's arguments, of its result or of a line that is not understood
MAX_SPEECH_LENGTH = 100_000


def format_arguments(calls: Calls, call: int, most: int = 200) -> str:
    data = calls.arguments_json(call, most * 4 + 4)
    return "(arguments not recorded)" if data == b"null" else shorten(data.decode(errors="ignore"), most)


def format_summary(transcript: Transcript) -> str:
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
    def __init__(self, transcript: Transcript, write: Callable[[str], object] | None) -> None:
        self._transcript = transcript
        self._write = write
        # Some formats send a call's arguments in instalments, so a call is held back until something else happens.
        self._held: int | None = None

    def call(self, call: int) -> None:
        if call != self._held:
            self._release()
            self._held = call

    def result(self, call: int, output: Json) -> None:
        if self._write:
            text = "" if output is None else content_text(output) or to_text(output)
            self.write_entry(
                f"result {call + 1}", f"[{self._transcript.calls.statuses[call]}] {shorten(text, LONGEST)}"
            )

    def other(self, value: Json) -> None:
        if self._write:
            self.write_entry("other", to_text(value), LONGEST)

    def write_entry(self, label: str, text: str, most: int = MAX_SPEECH_LENGTH) -> None:
        self._release()
        if self._write:
            body = escape_controls(shorten(text, most).strip()).replace("\n", "\n" + " " * 12)
            self._write(f"{label:<11} {body}\n")

    def end(self) -> None:
        transcript = self._transcript
        for label, text in (
            ("error", transcript.error),
            ("error", transcript.server_failure),
            ("warning", transcript.gap),
        ):
            if text:
                self.write_entry(label, text)
        self.write_entry("end", format_summary(transcript))

    def _release(self) -> None:
        call, self._held = self._held, None
        if call is not None and self._write:
            calls = self._transcript.calls
            self.write_entry(f"call {call + 1}", f"{calls.names[call]} {format_arguments(calls, call, LONGEST)}")
