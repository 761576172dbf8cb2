"""Matches the tool names in rules with those in transcripts, where each vendor spells an MCP tool differently."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

# Codex has one name for these tools in `codex exec --json`, and another in its session files.
_OTHER_CODEX_NAMES = {"shell": "exec_command", "file_change": "apply_patch"} | dict.fromkeys(
    ("spawn_agent", "resume_agent", "send_input", "wait_agent", "close_agent"), "collab_tool_call"
)


class Ambiguous(NamedTuple):
    """The result of `name_matches` when it cannot tell whether two names mean the same tool.

    `reason` explains the doubt to the user.
    """

    reason: str


@lru_cache(maxsize=4096)
def name_matches(wanted: str, called: str, servers: tuple[str, ...] = ()) -> bool | Ambiguous:
    """Return whether `wanted`, a tool's name in a rule, refers to `called`, a tool's name in a transcript.

    For example, `read` matches `mcp__files__read`. The result is `Ambiguous` if that cannot be decided. `servers` are
    the names of the MCP servers, if the assertion file lists them. They settle where the server's name ends in
    `called`.
    """
    spellings = list(_spellings(called, servers))
    if any(_wildcard_matches(wanted, spelling) for spelling in spellings):
        return True
    if any(_wildcard_matches(wanted.lower(), spelling.lower()) for spelling in spellings):
        return Ambiguous(
            f"{called} differs from {wanted} only in letter case. Correct it, or write it as SERVER.{wanted}"
        )
    if any(_wildcard_matches(wanted, tool) for tool in _possible_tools(called, servers)):
        return Ambiguous(f"{called} may or may not be {wanted}. Name its server in the file, as in 'servers: [NAME]'")
    if " " in wanted and any(word in spellings for word in wanted.split()):
        return Ambiguous(f"{wanted!r} reads as one tool's name. Write a list: [{', '.join(wanted.split())}]")
    if " " in called:
        return Ambiguous(f"the transcript gives a call no tool name, only the title {called!r}")
    return False


def names_a_server(wanted: str) -> bool:
    """Return whether a name in a rule is that of an MCP tool with its server, as `git.log` is."""
    return re.fullmatch(r"mcp__\S+|[\w*-]+\.[\w*.-]+", wanted) is not None


def _wildcard_matches(wanted: str, spelling: str) -> bool:
    """Return whether a spelling matches a name in which `*` is the only special character."""
    if "*" not in wanted:
        return wanted == spelling
    return fnmatchcase(spelling, re.sub(r"[\[?]", r"[\g<0>]", wanted))


def _spellings(called: str, servers: tuple[str, ...]) -> Iterator[str]:
    """Yield each name that a rule may use for the called tool, such as `git.log` or `log` for `mcp__git__log`."""
    yield called
    yield _OTHER_CODEX_NAMES.get(called, called)
    yield called.removesuffix("ToolCall")  # Cursor calls its built-in tools `readToolCall` and so on.
    splits = _gemini_splits(called, servers)
    if known_split := _split_at_known_server(called, servers):
        splits = [known_split]
    elif prefixed := re.fullmatch(r"mcp__(.+?)__(.+)", called) or re.fullmatch(r"([^.\s]+)\.(\S+)", called):
        splits = [(prefixed[1], prefixed[2])]
    for server, tool in splits:
        yield from (f"{server}.{tool}", f"mcp__{server}__{tool}", f"mcp_{server}_{tool}")
        # In mcp_lsp_apply_edit, `edit` is more likely the end of a name than a tool of the server `lsp_apply`.
        if len(splits) == 1 or "_" in tool or "_" not in server:
            yield tool


def _possible_tools(called: str, servers: tuple[str, ...]) -> list[str]:
    """Return each ending of `called` that could be the tool's name without its server.

    There can be several, because a server's name may itself contain a separator.
    """
    splits = _gemini_splits(called, servers)
    if not splits and not _split_at_known_server(called, servers):
        splits = _splits_at_separators(called)
    return [tool for _, tool in splits]


def _split_at_known_server(called: str, servers: tuple[str, ...]) -> tuple[str, str] | None:
    """Split a name into server and tool, after the longest of `servers` that it starts with."""
    for server, tool in reversed(_splits_at_separators(called)):
        if server in servers:
            return server, tool
    return None


def _splits_at_separators(called: str) -> list[tuple[str, str]]:
    """Return each way to split a name into server and tool at `__`, `.`, `/` or `:`."""
    name = called.removeprefix("mcp__")
    return [(name[: cut.start()], name[cut.end() :]) for cut in re.finditer(r"__|[./:]", name[:200])]


def _gemini_splits(called: str, servers: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return each server and tool that Gemini CLI's mcp_SERVER_TOOL could stand for.

    If some of them have a server that is in `servers`, only the one with the longest server name is returned.
    """
    if not re.fullmatch(r"mcp_[^_\s]\S{,200}", called):
        return []
    words = called.split("_")[1:]
    splits = [("_".join(words[:cut]), "_".join(words[cut:])) for cut in range(1, len(words))]
    for server, tool in reversed(splits):
        if server in servers:
            return [(server, tool)]
    return splits
