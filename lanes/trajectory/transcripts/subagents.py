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
    has_common_name = name.lower() in ("agent", "task", "codex", "codex-reply")  # the last two: `codex mcp-server`
    if not isinstance(arguments, dict):
        return has_common_name
    return "subagent_type" in arguments or (has_common_name and "prompt" in arguments)


class Subagent(Struct):
    launcher: int | None = None  # the call that started it
    started: bool = False  # the transcript says that it ran
    in_background: bool = False  # it may outlive its launcher's result
    ended: bool = False
    is_relayed: bool = False  # the transcript passes on what it does
    shown_calls: int = 0
    reported_calls: int | None = None  # its own count

    def report(self, calls: Json) -> None:
        if isinstance(calls, int):
            self.reported_calls = max(calls, self.reported_calls or 0)

    def gap(self) -> str:
        """Return why some of its calls may be missing, or an empty text."""
        if self.reported_calls is None:
            if not self.is_relayed:
                return HIDDEN_SUBAGENT
        elif self.reported_calls > self.shown_calls:
            reported = count(self.reported_calls, "call")
            return f"a sub-agent reports {reported}, but the transcript shows {self.shown_calls:,}"
        if self.in_background and not self.ended:
            return "a sub-agent was still running when the transcript ended"
        return ""


class Subagents:
    """The sub-agents of one transcript. Each may have several ids: its launcher's, its task's and its own."""

    def __init__(self) -> None:
        self.all: list[Subagent] = []
        self._by_id: dict[str, Subagent] = {}

    def find(self, *ids: Json) -> Subagent | None:
        return next((self._by_id[id] for id in map(as_text, ids) if id in self._by_id), None)

    def find_or_add(self, *ids: Json) -> Subagent:
        """Return the sub-agent that has one of these ids. From now on it has all of them."""
        subagent = self.find(*ids)
        if subagent is None:
            subagent = Subagent()
            self.all.append(subagent)
        for id in filter(None, map(as_text, ids)):
            self._by_id.setdefault(id, subagent)
        return subagent
