"""Detects MCP servers that failed to start, or that an agent was never seen to connect to."""

import re

from lanes.trajectory.display_text import shorten
from lanes.trajectory.transcripts.model import Transcript

_NAMED_FAILURES = (
    # Codex has three wordings: for an `error` event, for its log, and for a server that has `required = true`.
    re.compile(r"^\W{,4}MCP (?:client for|server) `([^`]+)` (?:failed to start|timed out)"),
    re.compile(r'\bcodex_\S+ MCP server startup failed \S{,20}server_name\S{,20}"([^"]+)"'),
    re.compile(r"^(?:Error: |\S+ ERROR codex_).{,200}required MCP servers failed to initialize: ([^:]+)"),
    # This is the wording of Gemini CLI.
    re.compile(r"^(?:\[[\w ]+\] |\W{,4})Error (?:during discovery for|connecting to) (?:MCP )?server '([^']+)'"),
)
# Without a terminal, Gemini CLI prints only this line, which does not name the server.
_UNNAMED_FAILURE = re.compile(r"^(?:\[\w+\] )?MCP issues detected\. Run /mcp list")


def describe_server_failure(server: str) -> str:
    """Return the message for an MCP server that failed to start."""
    return f"the MCP server {shorten(server, 100)} failed to start, so the agent did not have its tools"


def find_server_failure(line: str) -> str:
    """Return a message if this line of an agent's output reports a failed MCP server, or an empty string."""
    if "MCP" not in line and "server" not in line:
        return ""
    for pattern in _NAMED_FAILURES:
        if report := pattern.search(line):
            return describe_server_failure(report[1])
    if _UNNAMED_FAILURE.search(line):
        return "Gemini CLI reports a fault of an MCP server, so the agent may have lacked its tools"
    return ""


def unproven_servers(transcript: Transcript) -> dict[str, str]:
    """Return the last status of each server that was never seen to connect, and none of whose tools was called."""
    if not transcript.unready_servers:
        return {}
    called = set(transcript.calls.names)
    unproven = {}
    for server, status in transcript.unready_servers.items():
        if not any(has_server_prefix(name, server) for name in called):
            unproven[server] = status
    return unproven


def describe_unproven_server(server: str, status: str) -> str:
    """Return the message for an MCP server that was never seen to connect, such as one that is still "pending"."""
    return f"the MCP server {server} is {status}, and nothing shows that the agent got its tools"


def has_server_prefix(tool: str, server: str) -> bool:
    """Return whether a tool's name starts with this MCP server's name, in any vendor's spelling."""
    spellings = {server, re.sub(r"[^\w-]", "_", server)}  # Claude Code replaces other characters by underscores.
    return any(tool.startswith((f"{name}.", f"mcp__{name}__", f"mcp_{name}_")) for name in spellings)
