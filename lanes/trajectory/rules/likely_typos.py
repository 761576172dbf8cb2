"""Notices a misspelt name in a rule that forbids a tool. Such a rule would otherwise pass whatever the agent did."""

from difflib import get_close_matches

from lanes.trajectory.rules.match_names import name_matches
from lanes.trajectory.tool_kinds import ANY_KIND, KINDS, kind_of, kinds_of_tool
from lanes.trajectory.transcripts.model import Transcript

_MIN_SIMILARITY = 0.85


def find_intended_name(tool: str, transcript: Transcript, servers: tuple[str, ...]) -> str | None:
    """Return the name of a tool or a kind that was called, and of which `tool` is probably a misspelling.

    Two real tools can have similar names. So a name is compared with those of other tools only if the transcript lists
    the tools that the agent had, and `tool` is not among them.
    """
    is_built_in = kinds_of_tool(tool, None) is not ANY_KIND and not tool.startswith("mcp_")
    if tool in KINDS or is_built_in or "*" in tool:
        return None
    if any(name_matches(tool, offered, servers) is True for offered in transcript.offered_tools):
        return None
    calls = transcript.calls
    for kind in get_close_matches(tool.lower(), KINDS, cutoff=_MIN_SIMILARITY):
        if any(kind_of(transcript, call) == kind for call in range(len(calls))):
            return kind
    if not transcript.offered_tools:
        return None
    called = {_dotted(name) for name in calls.names}
    if "." not in _dotted(tool):
        called = {name.rpartition(".")[2] for name in called}
    return next(iter(get_close_matches(_dotted(tool), called, n=1, cutoff=_MIN_SIMILARITY)), None)


def _dotted(name: str) -> str:
    """Return `notes.read` for Claude Code's `mcp__notes__read`, and any other name as it is."""
    return name.removeprefix("mcp__").replace("__", ".", 1) if name.startswith("mcp__") else name
