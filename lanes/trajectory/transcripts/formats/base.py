"""What the readers of all formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from lanes.trajectory.display_text import preview
from lanes.trajectory.json_values import Json, Object, as_text, dig, to_text
from lanes.trajectory.transcripts.model import Ending, Status, Transcript
from lanes.trajectory.transcripts.render_text import TranscriptRenderer
from lanes.trajectory.transcripts.subagents import HIDDEN_SUBAGENT, launches_subagent
from lanes.trajectory.transcripts.unrecognised_calls import mentioned_calls

REMEMBERED_IDS = 50_000  # of finished calls
TURN_WITHOUT_END = "a turn starts before the one before it has ended, so the end of that one is missing"


class TranscriptReader(ABC):
    format: ClassVar[str]
    shows_subagents: ClassVar[bool] = False  # If it can, the reader itself checks that it does.
    shows_inside_servers: ClassVar[bool] = False  # It can also show a sub-agent that an MCP server runs.

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        self.transcript = Transcript(format=self.format)
        self.calls = self.transcript.calls
        self.renderer = TranscriptRenderer(self.transcript, write)
        self.ids: dict[str, int] = {}
        self._chunks: list[str] = []
        self._mentioned_only: dict[str, str] = {}  # the gap for each id that an unread event has, until its call comes

    @staticmethod
    @abstractmethod
    def recognises(event: Object) -> bool:
        """Whether only this format has such an event."""

    @abstractmethod
    def read(self, event: Object) -> bool:
        """Returns whether it knows this kind of event."""

    def finish(self) -> None:
        """Called after the last event."""
        self.flush_text_chunks()
        for gap in self._mentioned_only.values():
            self.note_gap(gap)

    def find_call(self, id: Json) -> int | None:
        return self.ids.get(to_text(id))

    def add_call(self, id: Json, name: Json, arguments: Json) -> int:
        self.flush_text_chunks()
        self.transcript.outcome = "incomplete"
        if not as_text(name):
            self.note_gap(f"call {len(self.calls) + 1} has no name")
        call = self.calls.add(as_text(name) or "(unnamed)", arguments)
        if id is not None:
            self.ids[to_text(id)] = call
            self._mentioned_only.pop(to_text(id), None)
        self._check_for_subagent(call, arguments)
        if call and call % REMEMBERED_IDS == 0:
            recent, statuses = call - REMEMBERED_IDS, self.calls.statuses
            self.ids = {key: old for key, old in self.ids.items() if old > recent or statuses[old] == "unfinished"}
        self.renderer.call(call)
        return call

    def merge_call(self, id: Json, name: Json, arguments: Json, opens: bool) -> int:
        """For formats that mention one call several times. An id that comes back for another call starts a new one."""
        call = self.find_call(id)
        if call is None or self.calls.names[call] != name or (opens and self.has_other_arguments(call, arguments)):
            return self.add_call(id, name, arguments)
        if self.calls.statuses[call] != "unfinished" and arguments not in (None, self.calls.arguments(call)):
            return self.add_call(id, name, arguments)
        self.update_arguments(call, arguments)
        return call

    def has_other_arguments(self, call: int, arguments: Json) -> bool:
        """Some gateways give parallel calls one id. The second must not overwrite the arguments of the first."""
        return bool(arguments and (known := self.calls.arguments(call)) and known != arguments)

    def update_arguments(self, call: int, arguments: Json) -> None:
        known = self.calls.arguments(call)
        if arguments is not None and arguments != known and (arguments or known is None):
            self.calls.set_arguments(call, arguments)
            self._check_for_subagent(call, arguments)
            self.renderer.call(call)

    def add_result(self, call: int | None, status: Status, output: Json) -> None:
        if call is None:
            self.note_gap("it has a result of a call that it does not show")
        else:
            self.calls.statuses[call] = status
            self.renderer.result(call, output)

    def add_prompt(self, text: str) -> None:
        self.flush_text_chunks()
        self.transcript.outcome = "incomplete"
        if text.strip():
            self.renderer.write_entry("user", text)

    def add_agent_text(self, text: str) -> None:
        if text := text.strip():
            self.transcript.final_text = text
            self.renderer.write_entry("agent", text)

    def add_text_chunk(self, text: str) -> None:
        self._chunks.append(text)

    def flush_text_chunks(self) -> None:
        if self._chunks:
            self.add_agent_text("".join(self._chunks))
            self._chunks.clear()

    def end_turn(self, outcome: Ending, error: str = "") -> None:
        self.flush_text_chunks()
        self.transcript.outcome = outcome
        self.transcript.error = error if outcome == "failure" else ""

    def note_gap(self, sign: str) -> None:
        self.transcript.gap = self.transcript.gap or sign

    def note_unread(self, value: Json) -> None:
        """Note a gap if `value`, which the reader skips, may hold a call that the transcript does not show."""
        for id in mentioned_calls(value):
            if id is None or self.find_call(id) is None:
                gap = f"it has something that may be a call, in a form that cannot be read: {preview(value, 120)}"
                if id is None:
                    self.note_gap(gap)
                    return
                self._mentioned_only.setdefault(to_text(id), gap)

    def note_server_failure(self, failure: str) -> None:
        self.transcript.server_failure = self.transcript.server_failure or failure

    def _check_for_subagent(self, call: int, arguments: Json) -> None:
        name = self.calls.names[call]
        is_out_of_sight = not self.shows_subagents or (name.startswith("mcp__") and not self.shows_inside_servers)
        if is_out_of_sight and launches_subagent(name, arguments):
            self.note_gap(HIDDEN_SUBAGENT)

    def count_tokens(self, usage: Json, read: tuple[str, ...], written: str) -> None:
        def tokens(key: str) -> int:
            return number if isinstance(number := dig(usage, key), int) else 0

        self.transcript.usage.input_tokens += sum(map(tokens, read))
        self.transcript.usage.output_tokens += tokens(written)
