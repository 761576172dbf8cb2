"""Reads Harbor's Agent Trajectory Interchange Format (ATIF).

Its specification is https://github.com/harbor-framework/harbor/blob/main/rfcs/0001-trajectory-format.md.
"""

from collections.abc import Callable

from lanes.trajectory.json_values import (
    Json,
    Object,
    as_object,
    as_text,
    content_text,
    dig,
    first_present,
    objects,
    parse_if_json,
    to_text,
)
from lanes.trajectory.tool_kinds import ANY_KIND, ONLY, possible_kinds
from lanes.trajectory.transcripts.atif_files import step_results
from lanes.trajectory.transcripts.formats.base import TranscriptReader
from lanes.trajectory.transcripts.model import Status, Usage
from lanes.trajectory.transcripts.subagents import HIDDEN_SUBAGENT, launches_subagent

_FINISHING_TOOLS = ("finish", "mark_task_complete", "submit")  # Some agents end their run with a call.
_ACTION_WITHOUT_CALL = "the agent got a result of an action that is not recorded as a tool call"


class Atif(TranscriptReader):
    """Reads the events of `AtifFiles`. The format has no closing event, so the last step decides the outcome."""

    format = "atif"
    shows_subagents = True

    def __init__(self, write: Callable[[str], object] | None = None) -> None:
        super().__init__(write)
        self._agent_name = ""
        self._stated_usage = Usage()
        self._has_finished = False
        self._has_action_without_call = False
        self._unexplained_launches: set[int] = set()  # These calls start a sub-agent, but refer to no trajectory.
        self._inline_subagents: set[str] = set()  # Harbor puts the steps of Claude's sub-agents among the main ones.

    @staticmethod
    def recognises(event: Object) -> bool:
        return as_text(event.get("schema_version")).startswith("ATIF")

    def read(self, event: Object) -> bool:
        if "step" in event:
            self._read_step(event["step"], event["depth"], event["is_first_file"])
        elif "agent_name" in event:
            self._agent_name = as_text(event["agent_name"])
            self._stated_usage = _larger(self._stated_usage, _usage(event["final_metrics"], "total_"))
        else:
            return False
        return True

    def finish(self) -> None:
        super().finish()
        self.end_turn("success" if self._has_finished else "incomplete")
        # Producers differ in whether their totals include sub-agents and earlier files.
        self.transcript.usage = _larger(self.transcript.usage, self._stated_usage)
        if len(self._unexplained_launches) > len(self._inline_subagents):
            self.note_gap(HIDDEN_SUBAGENT)
        # Terminus records either all of its commands as calls or none. It also answers a reply that has no command.
        if self._has_action_without_call and not (self._agent_name.startswith("terminus") and self.calls):
            self.note_gap(_ACTION_WITHOUT_CALL)

    def _read_step(self, step: Object, depth: int, is_first_file: bool) -> None:
        if step.get("is_copied_context"):
            if is_first_file:
                self.note_gap("its start is missing: it continues another trajectory")
            return
        is_inline_subagent = bool(dig(step, "extra", "is_sidechain"))
        if is_inline_subagent:
            self._inline_subagents.add(to_text(dig(step, "extra", "agent_id")))
        is_main = depth == 0 and not is_inline_subagent
        source = step.get("source")
        text = content_text(step.get("message"))
        if is_main and source == "user":
            self.add_prompt(text)
            self._has_finished = False
        elif is_main and source == "agent":
            self.add_agent_text(text)
        elif text:
            self.renderer.write_other(text)
        self.transcript.usage += _usage(step.get("metrics"))
        calls = self._read_calls(step)
        has_bare_result = self._read_results(step, calls)
        self._has_action_without_call |= has_bare_result and source == "agent"
        if is_main and source == "agent":
            self._has_finished = self.calls.names[calls[-1]] in _FINISHING_TOOLS if calls else not has_bare_result
        self.note_unread({"message": step.get("message")})

    def _read_calls(self, step: Object) -> list[int]:
        requests = step.get("tool_calls")
        if requests and objects(requests) != requests:
            self.note_gap("a step's tool_calls are not a list of objects, so they cannot be read")
        calls = []
        for request in objects(requests):
            arguments = parse_if_json(request.get("arguments"))
            call = self.add_call(request.get("tool_call_id"), request.get("function_name"), arguments)
            if launches_subagent(self.calls.names[call], arguments):
                self._unexplained_launches.add(call)
            calls.append(call)
        return calls

    def _read_results(self, step: Object, calls: list[int]) -> bool:
        """Record a step's results, and return whether it has one although it has no call."""
        has_bare_result = False
        for result in step_results(step):
            is_delegation = bool(result.get("subagent_trajectory_ref"))
            answered: list[int | None] = [self.find_call(result.get("source_call_id"))]
            if result.get("source_call_id") is None:  # Terminus has one result for all of a step's commands.
                answered = [call for call in calls if self.calls.statuses[call] == "unfinished"]
                if not answered:
                    has_bare_result |= not calls and not is_delegation
                    if text := content_text(result.get("content")):
                        self.renderer.write_other(text)
            for call in answered:
                self.add_result(call, _status(result), result.get("content"))
                if is_delegation and call is not None and len(answered) == 1:
                    self._unexplained_launches.discard(call)
                    if possible_kinds(self.transcript, call) is ANY_KIND:
                        self.calls.kinds[call] = ONLY["subagent"]
        return has_bare_result


def _status(result: Object) -> Status:
    """Return how a call ended. The format has no field for that, but some producers put it under `extra`."""
    is_error = first_present(as_object(result.get("extra")), "tool_result_is_error", "is_error")
    if not isinstance(is_error, bool):
        return "unknown"
    return "error" if is_error else "ok"


def _usage(metrics: Json, prefix: str = "") -> Usage:
    usage = Usage.from_json(metrics, (f"{prefix}prompt_tokens",), f"{prefix}completion_tokens")
    cost = dig(metrics, f"{prefix}cost_usd")
    if isinstance(cost, int | float) and 0 <= cost < 1e15:
        usage.cost_usd = float(cost)
    return usage


def _larger(one: Usage, other: Usage) -> Usage:
    costs = [cost for cost in (one.cost_usd, other.cost_usd) if cost is not None]
    tokens = max(one.input_tokens, other.input_tokens), max(one.output_tokens, other.output_tokens)
    return Usage(*tokens, max(costs, default=None))
