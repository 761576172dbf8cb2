"""Works out which tool an ACP call uses. The protocol requires only a title, and agents add details in many ways."""

import re
from collections.abc import Collection

from msgspec import Struct

from lanes.trajectory.json_values import Json, Object, as_object, as_text, dig, first_present, objects
from lanes.trajectory.tool_kinds import ANY_KIND, ONLY, OTHER, Kinds, kinds_of_tool
from lanes.trajectory.transcripts.subagents import launches_subagent

# https://agentclientprotocol.com/protocol/tool-calls. The kind "other" is the default, so it says nothing.
_PROTOCOL_KINDS = {
    "execute": "shell",
    "edit": "write",
    "delete": "write",
    "move": "write",
    "fetch": "web",
    "read": "read",
    "search": "file_search",
    "think": OTHER,
    "switch_mode": OTHER,
}
_GEMINI_MCP_TITLE = re.compile(r"(?P<tool>[\w.-]+) \((?P<server>[\w.-]+) MCP Server\)")
_TITLE_WITH_NAME = re.compile(r"([\w./-]+)(: .*)?", re.DOTALL)  # As in "Shell: ls".
_WEB_SEARCH_TITLE = re.compile(r"web ?search|search(ing)? (the )?web|open page|find in page", re.IGNORECASE)


class AcpCall(Struct):
    """What the updates so far have said about one call. A later update repeats only the fields that change."""

    title: str = ""  # The first title. It is prose, or text that the model chose, such as a command.
    name: str = ""  # The tool's real name, which few agents give.
    protocol_kind: str = ""
    is_of_unnamed_server: bool = False

    def update(self, update: Object) -> None:
        """Take over the fields that a `tool_call`, a `tool_call_update` or a permission request has."""
        meta = as_object(update.get("_meta"))
        name = dig(meta, "claudeCode", "toolName") or update.get("name") or first_present(meta, "tool_name", "toolName")
        self.name = self.name or as_text(name)
        self.title = self.title or as_text(update.get("title"))
        if "sessionUpdate" not in update:  # Kimi CLI reveals an MCP tool only in its request for permission.
            texts = [dig(block, "content", "text") for block in objects(update.get("content"))]
            self.is_of_unnamed_server |= texts == [
                f"Requesting approval to perform: Call MCP tool `{self.tool_name()}`."
            ]
        # A call that was once a shell command stays one, whatever a later update calls it.
        if as_text(update.get("kind")) in _PROTOCOL_KINDS and self.protocol_kind != "execute":
            self.protocol_kind = update["kind"]

    def mcp_tool(self, arguments: Json, servers: Collection[str]) -> tuple[str, str] | None:
        """Return the server and the tool, if this is a call of an MCP server. `servers` are those of the session.

        The server is "" if the agent does not say which it is.
        """
        if self.is_of_unnamed_server:
            return "", self.tool_name()
        server, tool = as_text(dig(arguments, "server")), as_text(dig(arguments, "tool"))
        if server and tool and self.title in (f"mcp.{server}.{tool}", f"Tool: {server}/{tool}"):  # codex-acp
            return server, tool
        if not self.name and not self.protocol_kind and (found := _GEMINI_MCP_TITLE.fullmatch(self.title)):
            return found["server"], found["tool"]
        name = self.tool_name()
        if found := re.fullmatch(r"mcp__([\w.-]+?)__([\w.-]+)", name):
            return found[1], found[2]
        if kinds_of_tool(name, arguments) not in (ANY_KIND, ONLY[OTHER]):  # A server "read" does not own `read_file`.
            return None
        for server in sorted(servers, key=len, reverse=True):
            if found := re.fullmatch(rf"(?:mcp_)?{re.escape(server)}(?:__|[_./])([\w.-]+)", name):
                return server, found[1]
        return None

    def kinds(self, arguments: Json, has_locations: bool, agent: str) -> Kinds:
        """Return each vendor-neutral kind of which the call may be, if it is not an MCP server's.

        `agent` is the name that the agent gave itself, in lower case.
        """
        name = self.tool_name()
        if self.title.startswith("Delegating to agent") or (arguments and launches_subagent(name, arguments)):
            return ONLY["subagent"]
        by_name = kinds_of_tool(name, arguments)
        if by_name is not ANY_KIND or not self.protocol_kind:
            return by_name
        kind = _PROTOCOL_KINDS[self.protocol_kind]
        keys = as_object(arguments).keys()
        if self.protocol_kind == "think" and keys & {"prompt", "task"}:  # The protocol has no kind for a sub-agent.
            return ONLY["subagent"]
        if kind == "file_search" and _WEB_SEARCH_TITLE.match(self.title):
            return ONLY["web"]
        if kind in ("read", "file_search"):
            # codex-acp reports a command such as `cat` or `rg` by its effect, and often leaves the command out.
            if keys & {"command", "cmd"} and dig(arguments, "command") != "view":
                return ONLY["shell"]
            if "codex" in agent and not keys:
                return ONLY["shell"]
        if kind == "file_search" and not (has_locations or keys & {"pattern", "path", "glob"}):
            return ONLY["file_search"] | ONLY["web"]  # Agents give both searches this one kind.
        return ONLY[kind]

    def tool_name(self) -> str:
        """Return the tool's name, or "" if the call has none.

        A title stands in for it only if the call has no kind: that of a shell command or an edit is the model's text.
        """
        if self.name or self.protocol_kind:
            return self.name
        found = _TITLE_WITH_NAME.fullmatch(self.title)
        return found[1] if found else ""
