"""Builds the command that runs Cursor's agent, for a job with `agent.vendor: cursor`."""

from lanes.errors import JobError
from lanes.trajectory.agents.agent_vendor import AgentCommand, AgentMcpServer, AgentRequest
from lanes.trajectory.agents.builtin.arguments import job_options, trailing_prompt

_DENIALS = {"shell": "Shell(*)", "write": "Write(**)", "web": "WebFetch(*)"}


class CursorAgent:
    """The `AgentVendor` for Cursor's agent."""

    credentials = "CURSOR_API_KEY"
    supports = ("turns", "mcp", "deny")
    skills_folder = ".cursor/skills"

    def command_for(self, request: AgentRequest) -> AgentCommand:
        argv = [request.program or "cursor-agent", "-p", "--output-format", "stream-json"]
        if request.approve:
            argv += ["--force", "--approve-mcps"]
        else:
            argv.append("--trust")  # Without this flag, Cursor does not start in a folder that is new to it.
            if request.mcp:
                argv.append("--approve-mcps")
        if request.session_id:
            argv += ["--resume", request.session_id]
        argv += [*job_options(request), *trailing_prompt(request.prompt)]
        return AgentCommand(argv=argv, settings=_settings(request))


def _settings(request: AgentRequest) -> dict[str, dict[str, object]]:
    if "subagent" in request.deny and not request.is_judge:
        raise JobError("Cursor has no setting that denies sub-agents. Forbid them with an 'absence' rule instead.")
    settings: dict[str, dict[str, object]] = {}
    if request.mcp:
        servers = {name: _server_settings(server) for name, server in request.mcp.items()}
        settings[".cursor/mcp.json"] = {"mcpServers": servers}
    if request.mcp or request.deny:
        permissions = {
            "allow": [f"Mcp({name}:*)" for name in request.mcp],
            "deny": [_DENIALS[kind] for kind in request.deny if kind in _DENIALS],
        }
        settings[".cursor/cli-config.json"] = {"version": 1, "editor": {"vimMode": False}, "permissions": permissions}
    return settings


def _server_settings(server: AgentMcpServer) -> dict[str, object]:
    if server.url:
        return {"url": server.url}
    return {"command": server.argv[0], "args": server.argv[1:], "env": server.env}
