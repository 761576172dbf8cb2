"""Recognises the vendors' words for an MCP server that did not start."""

import re

from lanes.trajectory.values import shortened

_NAMED_FAILURES = (
    # Codex: as an `error` event, in its log, and for a server that has `required = true`.
    re.compile(r"^\W{,4}MCP (?:client for|server) `([^`]+)` (?:failed to start|timed out)"),
    re.compile(r'\bcodex_\S+ MCP server startup failed \S{,20}server_name\S{,20}"([^"]+)"'),
    re.compile(r"^(?:Error: |\S+ ERROR codex_).{,200}required MCP servers failed to initialize: ([^:]+)"),
    # Gemini CLI
    re.compile(r"^(?:\[[\w ]+\] |\W{,4})Error (?:during discovery for|connecting to) (?:MCP )?server '([^']+)'"),
)
# Without a terminal, this is all that Gemini CLI says.
_UNNAMED_FAILURE = re.compile(r"^(?:\[\w+\] )?MCP issues detected\. Run /mcp list")


def failure_of(server: str) -> str:
    return f"the MCP server {shortened(server, 100)} failed to start, so the agent did not have its tools"


def failure_in(line: str) -> str:
    """Return what went wrong if this line of an agent's output reports a server's failure, else an empty text."""
    if "MCP" not in line and "server" not in line:
        return ""
    for pattern in _NAMED_FAILURES:
        if found := pattern.search(line):
            return failure_of(found[1])
    if _UNNAMED_FAILURE.search(line):
        return "Gemini CLI reports a fault of an MCP server, so the agent may have lacked its tools"
    return ""
