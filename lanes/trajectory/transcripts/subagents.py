"""Keeps track of sub-agents, to tell whether a transcript shows all of their calls."""

import re

from msgspec import Struct

from lanes.text import count
from lanes.trajectory.json_values import Json, as_text

HIDDEN_SUBAGENT = "a sub-agent ran, and the transcript does not show its calls"

_SERVER_PREFIX = re.compile(r"^(mcp__.+?__|[\w-]+\.)")
_LAUNCHERS = frozenset(
    {
        "taskToolCall",  # Cursor
        "spawn_agent",  # Codex
        # Gemini CLI. Older versions have a tool for each of the built-in sub-agents.
        "invoke_agent",
        "delegate_to_agent",
        "codebase_investigator",
        "cli_help",
        "generalist",
        "browser_agent",
    }
)


def launches_subagent(name: str, arguments: Json) -> bool:
    """Return whether a call hands work to another agent, as far as its name and arguments tell."""
    name = _SERVER_PREFIX.sub("", name)
    if name in _LAUNCHERS or name.lower().replace("_", "").endswith("subagent"):
        return True
    # Ordinary tools may have these names too, so the arguments decide. `codex mcp-server` offers the last two.
    has_common_name = name.lower() in ("agent", "task", "codex", "codex-reply")
    if not isinstance(arguments, dict):
        return has_common_name
    return "subagent_type" in arguments or (has_common_name and "prompt" in arguments)


class Subagent(Struct):
    """What a transcript has revealed so far about one sub-agent."""

    launcher: int | None = None  # The index of the call that started the sub-agent.
    started: bool = False  # Whether the transcript says that the sub-agent ran.
    in_background: bool = False  # Whether it may go on after the call that started it has returned.
    ended: bool = False
    has_own_events: bool = False  # Whether the transcript includes the sub-agent's own events.
    shown_calls: int = 0  # How many of its calls the transcript shows.
    reported_calls: int | None = None  # How many calls the sub-agent says that it made.

    def note_reported_calls(self, calls: Json) -> None:
        """Record the sub-agent's own count of its calls, if `calls` is a number. The highest count is kept."""
        if isinstance(calls, int):
            self.reported_calls = max(calls, self.reported_calls or 0)

    def gap(self) -> str:
        """Return why some of the sub-agent's calls may be missing from the transcript, or an empty string."""
        if self.reported_calls is None and not self.has_own_events:
            return HIDDEN_SUBAGENT
        if self.reported_calls is not None and self.reported_calls > self.shown_calls:
            reported = count(self.reported_calls, "call")
            return f"a sub-agent reports {reported}, but the transcript shows {self.shown_calls:,}"
        if self.in_background and not self.ended:
            return "a sub-agent was still running when the transcript ended"
        return ""


class Subagents:
    """The sub-agents of one transcript, which can be looked up by any of their ids.

    A vendor may refer to a sub-agent by its own id, by its task's id, or by the id of the call that started it.
    """

    def __init__(self) -> None:
        self.all: list[Subagent] = []
        self._by_id: dict[str, Subagent] = {}

    def find(self, *ids: Json) -> Subagent | None:
        """Return the sub-agent that has one of these ids, or None."""
        for id in map(as_text, ids):
            if id in self._by_id:
                return self._by_id[id]
        return None

    def find_or_add(self, *ids: Json) -> Subagent:
        """Return the sub-agent that has one of these ids, or a new one, and register the other ids for it."""
        subagent = self.find(*ids)
        if subagent is None:
            subagent = Subagent()
            self.all.append(subagent)
        for id in filter(None, map(as_text, ids)):
            self._by_id.setdefault(id, subagent)
        return subagent
