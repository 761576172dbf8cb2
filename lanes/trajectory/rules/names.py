"""Whether a name in a rule means a name in a transcript. Each vendor spells an MCP tool in its own way."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple


class Unsure(NamedTuple):
    """The two names may or may not be one tool."""

    reason: str


@lru_cache(maxsize=4096)
def means(wanted: str, called: str, servers: tuple[str, ...] = ()) -> bool | Unsure:
    """`servers` are the MCP servers' names, where the assertion file gives them."""
    spellings = list(_spellings(called, servers))
    if any(_fits(wanted, spelling) for spelling in spellings):
        return True
    if any(_fits(wanted.lower(), spelling.lower()) for spelling in spellings):
        return Unsure(f"{called} differs from {wanted} only in letter case. Correct it, or write it as SERVER.{wanted}")
    if any(tool == wanted for _, tool in _gemini_splits(called, servers)):
        return Unsure(f"{called} may or may not be {wanted}. Name its server in the file, as in 'servers: [NAME]'")
    if " " in wanted and any(word in spellings for word in wanted.split()):
        return Unsure(f"{wanted!r} reads as one tool's name. Write a list: [{', '.join(wanted.split())}]")
    if " " in called:
        return Unsure(f"the transcript gives a call no tool name, only the title {called!r}")
    return False


def _fits(wanted: str, spelling: str) -> bool:
    if "*" not in wanted:
        return wanted == spelling
    return fnmatchcase(spelling, re.sub(r"[\[?]", r"[\g<0>]", wanted))


def _spellings(called: str, servers: tuple[str, ...]) -> Iterator[str]:
    yield called
    yield called.removesuffix("ToolCall")
    splits = _gemini_splits(called, servers)
    if prefixed := re.fullmatch(r"mcp__(.+?)__(.+)", called) or re.fullmatch(r"([^.\s]+)\.(\S+)", called):
        splits = [(prefixed[1], prefixed[2])]
    for server, tool in splits:
        yield from (f"{server}.{tool}", f"mcp__{server}__{tool}", f"mcp_{server}_{tool}")
        # In mcp_lsp_apply_edit, `edit` is more likely the end of a name than a tool of the server `lsp_apply`.
        if len(splits) == 1 or "_" in tool or "_" not in server:
            yield tool


def _gemini_splits(called: str, servers: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each server and tool that mcp_SERVER_TOOL could stand for."""
    if not re.fullmatch(r"mcp_[^_\s]\S{,200}", called):
        return []
    words = called.split("_")[1:]
    splits = [("_".join(words[:cut]), "_".join(words[cut:])) for cut in range(1, len(words))]
    return [split for split in splits if split[0] in servers][-1:] or splits
