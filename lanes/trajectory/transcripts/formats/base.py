"""Defines `TranscriptReader`, the base class of the reader of every transcript format."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from lanes.trajectory.display_text import preview
from lanes.trajectory.json_values import Json, Object, as_text, to_text
from lanes.trajectory.transcripts.model import Ending, Status, Transcript, Turn, Usage
from lanes.trajectory.transcripts.outages import is_outage
from lanes.trajectory.transcripts.render_text import TranscriptRenderer
from lanes.trajectory.transcripts.subagents import HIDDEN_SUBAGENT, launches_subagent
from lanes.trajectory.transcripts.unrecognised_calls import mentioned_calls

REMEMBERED_IDS = 50_000  # To limit memory, a finished call's id may be forgotten after this many later calls.
UNCHECKED_SKILL = "a skill of Claude Code may have run an inline command, which leaves no call"
TURN_WITHOUT_END = "a turn starts before the one before it has ended, so the end of that one is missing"


class TranscriptReader(ABC):
    """Builds a `Transcript` from the events of one format.

    A subclass sets `format` and implements `recognises` and `read`. Its `read` reports what an event means by calling
    `add_prompt`, `add_agent_text`, `add_call`, `add_result` and `end_turn`. A gap is a sign that the transcript may
    lack a call. `read` reports each one to `note_gap`, because a rule that forbids that call must not pass.
    """

    format: ClassVar[str]
    # Whether the format can show the calls of sub-agents. If so, the subclass must check that a transcript does.
    # If not, any call that starts a sub-agent is a gap.
    shows_subagents: ClassVar[bool] = False
    # Whether the format can also show the calls of a sub-agent that runs inside an MCP server.
    shows_inside_servers: ClassVar[bool] = False
    # Whether the subclass itself checks Claude Code's skills for inline commands. If not, a `Skill` call is a gap.
    checks_skills: ClassVar[bool] = False

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        self.transcript = Transcript(format=self.format)
        self.calls = self.transcript.calls
        self.renderer = TranscriptRenderer(self.transcript, write)
        self.ids: dict[str, int] = {}  # The index of the latest call with each id.
        self._chunks: list[str] = []
        self._given_prompt = ""  # Lanes has shown this prompt already, so the agent's echo of it is left out.
        self._outages: dict[str, str] = {}  # The outage that each agent has not got past. The main agent's key is "".
        # The keys are call ids that only skipped events mention. Each message is reported unless that call appears.
        self._pending_gaps: dict[str, str] = {}

    @staticmethod
    @abstractmethod
    def recognises(event: Object) -> bool:
        """Return whether this event is typical of the format, so that a file that has it should get this reader.

        Several formats may recognise the same event. `read_transcript` then picks the one that it tries first.
        """

    @abstractmethod
    def read(self, event: Object) -> bool:
        """Process one event, and return whether the reader understood it.

        An event that was not understood is shown in the transcript's text. If it looks like a tool call, the transcript
        is also marked as possibly missing a call.
        """

    def finish(self) -> None:
        """Complete the transcript after the last event. A subclass that overrides this must call it."""
        self.flush_text_chunks()
        for gap in self._pending_gaps.values():
            self.note_gap(gap)
        if outage := self._outages.get("") or next(iter(self._outages.values()), ""):
            self.transcript.outage = outage

    def find_call(self, id: Json) -> int | None:
        """Return the index of the latest call that has this id in the transcript, or None."""
        return self.ids.get(to_text(id))

    def add_call(self, id: Json, name: Json, arguments: Json) -> int:
        """Add a new, unfinished call, and return its index. `id` and `arguments` are None if not recorded."""
        self.flush_text_chunks()
        self.transcript.outcome = "incomplete"
        if not as_text(name):
            self.note_gap(f"call {len(self.calls) + 1} has no name")
        call = self.calls.add(as_text(name) or "(unnamed)", arguments)
        if id is not None:
            self.ids[to_text(id)] = call
            self._pending_gaps.pop(to_text(id), None)
        self._check_for_subagent(call, arguments)
        if name == "Skill" and not self.checks_skills:
            self.note_gap(UNCHECKED_SKILL)
        if call and call % REMEMBERED_IDS == 0:
            self._forget_ids_up_to(call - REMEMBERED_IDS)
        self.renderer.write_call(call)
        return call

    def merge_call(self, id: Json, name: Json, arguments: Json, opens: bool) -> int:
        """Add a call, or update it if an earlier event has mentioned it, and return its index.

        `opens` says that the event announces a call's start. An id that is reused for another tool, with conflicting
        arguments or in a later turn starts a new call.
        """
        call = self.find_call(id)
        if call is not None and self.transcript.turns and call < self.transcript.turns[-1].first_call:
            call = None
        if call is None or self.calls.names[call] != name or (opens and self.has_other_arguments(call, arguments)):
            return self.add_call(id, name, arguments)
        if self.calls.statuses[call] != "unfinished" and arguments not in (None, self.calls.arguments(call)):
            return self.add_call(id, name, arguments)
        self.update_arguments(call, arguments)
        return call

    def has_other_arguments(self, call: int, arguments: Json) -> bool:
        """Return whether the call already has arguments that differ from these, and neither are empty.

        Some gateways give parallel calls the same id, and the second call must not overwrite the first one's arguments.
        """
        if not arguments:
            return False
        known = self.calls.arguments(call)
        return bool(known) and known != arguments

    def update_arguments(self, call: int, arguments: Json) -> None:
        """Replace a call's arguments. Empty arguments do not replace any that are already recorded."""
        known = self.calls.arguments(call)
        if arguments is not None and arguments != known and (arguments or known is None):
            self.calls.set_arguments(call, arguments)
            self._check_for_subagent(call, arguments)
            self.renderer.write_call(call)

    def add_result(self, call: int | None, status: Status, output: Json) -> None:
        """Record how a call ended. A `call` of None means a result without a call, so a call is noted as missing."""
        if call is None:
            self.note_gap("it has a result of a call that it does not show")
        else:
            self.calls.statuses[call] = status
            self.renderer.write_result(call, output)

    def add_prompt(self, text: str) -> None:
        """Record a message from the user, which may be empty. The outcome is "incomplete" until `end_turn`."""
        self.flush_text_chunks()
        self.transcript.outcome = "incomplete"
        if text.strip() == self._given_prompt:
            self._given_prompt = ""
        elif text.strip():
            self.renderer.write_entry("user", text)

    def add_given_prompt(self, text: str) -> None:
        """Record a prompt that Lanes gave to the agent, which most formats do not show."""
        self._given_prompt = ""
        self.add_prompt(text)
        self._given_prompt = text.strip()

    def start_turn(self, prompt: str) -> None:
        """Record that the next turn of a conversation starts, and keep how the one before it ended."""
        self.flush_text_chunks()
        transcript = self.transcript
        if transcript.turns:
            transcript.turns[-1].outcome = transcript.outcome
            transcript.turns[-1].final_text = transcript.final_text
        transcript.turns.append(Turn(first_call=len(self.calls)))
        transcript.final_text = None
        self.renderer.write_entry("turn", str(len(transcript.turns)))
        self.add_given_prompt(prompt)

    def add_agent_text(self, text: str) -> None:
        """Record a message from the agent. The last one that is not blank is the final text."""
        if text := text.strip():
            self.transcript.final_text = text
            self.renderer.write_entry("agent", text)

    def add_text_chunk(self, text: str) -> None:
        """Buffer a fragment of a message that the agent streams."""
        self._chunks.append(text)

    def flush_text_chunks(self) -> None:
        """Record the buffered fragments, if there are any, as one message from the agent."""
        if self._chunks:
            self.add_agent_text("".join(self._chunks))
            self._chunks.clear()

    def end_turn(self, outcome: Ending, error: str = "") -> None:
        """Record how the agent's turn ended. `error` is kept only if the outcome is a failure."""
        self.flush_text_chunks()
        self.transcript.outcome = outcome
        self.transcript.error = error if outcome == "failure" else ""
        self.note_recovery()

    def fail_turn(self, error: str, status: Json = None) -> None:
        """Record that the turn ended with an error from the agent's program, which may be an outage.

        `error` must not be text from the model or from a tool. `status` is the HTTP status, if it is known.
        """
        self.end_turn("failure", error)
        self.note_api_error(error, status)

    def note_api_error(self, error: str, status: Json = None, subagent: str = "") -> None:
        """Record that a request to the model failed, for the main agent or for the sub-agent with this id.

        If the error is an outage, it becomes `transcript.outage` unless `note_recovery` follows for the same agent.
        """
        if is_outage(error, status):
            self.note_outage(error or f"HTTP status {status}", subagent)

    def note_outage(self, error: str, subagent: str = "") -> None:
        """Do the same as `note_api_error`, for an error that is known to be an outage."""
        self._outages[subagent] = f"in a sub-agent: {error}" if subagent else error

    def note_recovery(self, subagent: str = "") -> None:
        """Record that the model has answered the main agent, or the sub-agent with this id."""
        self._outages.pop(subagent, None)

    def note_gap(self, reason: str) -> None:
        """Record in `transcript.gap` why tool calls may be missing. Only the first non-empty reason is kept."""
        self.transcript.gap = self.transcript.gap or reason

    def note_unread(self, value: Json) -> None:
        """Mark the transcript as possibly missing a call if `value`, which the reader skips, looks like a tool call.

        A call that has an id does not count if the transcript shows it elsewhere.
        """
        for id in mentioned_calls(value):
            if id is None or self.find_call(id) is None:
                gap = f"it has something that may be a call, in a form that cannot be read: {preview(value, 120)}"
                if id is None:
                    self.note_gap(gap)
                    return
                self._pending_gaps.setdefault(to_text(id), gap)

    def note_server_failure(self, failure: str) -> None:
        """Record that an MCP server failed to start. Only the first message that is not empty is kept."""
        self.transcript.server_failure = self.transcript.server_failure or failure

    def shows_calls_of_subagent(self, launcher: str) -> bool:
        """Return whether the transcript would show the calls of a sub-agent that a tool with this name starts."""
        return self.shows_subagents and (self.shows_inside_servers or not launcher.startswith("mcp__"))

    def _check_for_subagent(self, call: int, arguments: Json) -> None:
        """Mark the transcript as missing calls if this call starts a sub-agent whose calls the format cannot show."""
        name = self.calls.names[call]
        if not self.shows_calls_of_subagent(name) and launches_subagent(name, arguments):
            self.note_gap(HIDDEN_SUBAGENT)

    def _forget_ids_up_to(self, last_call: int) -> None:
        """Forget the ids of the finished calls whose index is at most `last_call`."""
        statuses = self.calls.statuses
        self.ids = {id: call for id, call in self.ids.items() if call > last_call or statuses[call] == "unfinished"}

    def count_tokens(self, usage: Json, input_keys: tuple[str, ...], output_key: str) -> None:
        """Add the token counts under these keys of `usage` to the transcript's totals."""
        self.transcript.usage += Usage.from_json(usage, input_keys, output_key)
