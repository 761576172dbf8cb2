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
    if any(_fits(wanted, tool) for tool in _possible_tools(called, servers)):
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
    if named := _named_split(called, servers):
        splits = [named]
    elif prefixed := re.fullmatch(r"mcp__(.+?)__(.+)", called) or re.fullmatch(r"([^.\s]+)\.(\S+)", called):
        splits = [(prefixed[1], prefixed[2])]
    for server, tool in splits:
        yield from (f"{server}.{tool}", f"mcp__{server}__{tool}", f"mcp_{server}_{tool}")
        # In mcp_lsp_apply_edit, `edit` is more likely the end of a name than a tool of the server `lsp_apply`.
        if len(splits) == 1 or "_" in tool or "_" not in server:
            yield tool


def _possible_tools(called: str, servers: tuple[str, ...]) -> list[str]:
    """A server's own name may hold a separator, so the tool's may start after any of them."""
    splits = _gemini_splits(called, servers) or ([] if _named_split(called, servers) else _separated(called))
    return [tool for _, tool in splits]


def _named_split(called: str, servers: tuple[str, ...]) -> tuple[str, str] | None:
    return next((split for split in reversed(_separated(called)) if split[0] in servers), None)


def _separated(called: str) -> list[tuple[str, str]]:
    name = called.removeprefix("mcp__")
    return [(name[: cut.start()], name[cut.end() :]) for cut in re.finditer(r"__|[./:]", name[:200])]


def _gemini_splits(called: str, servers: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each server and tool that mcp_SERVER_TOOL could stand for."""
    if not re.fullmatch(r"mcp_[^_\s]\S{,200}", called):
        return []
    words = called.split("_")[1:]
    splits = [("_".join(words[:cut]), "_".join(words[cut:])) for cut in range(1, len(words))]
    return [split for split in splits if split[0] in servers][-1:] or splits
