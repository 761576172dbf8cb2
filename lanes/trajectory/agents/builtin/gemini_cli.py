"""Builds the command that runs Gemini CLI, for a job with `agent.vendor: gemini`.

The settings are described at https://geminicli.com/docs/reference/configuration.
"""

from lanes.trajectory.agents.agent_vendor import AgentCommand, AgentMcpServer, AgentRequest
from lanes.trajectory.agents.builtin.arguments import job_options, needs_stdin
from lanes.trajectory.tool_kinds import GEMINI_TOOLS

_SETTINGS = ".gemini/settings.json"


class GeminiCli:
    """The `AgentVendor` for Gemini CLI."""

    credentials = "GEMINI_API_KEY"
    supports = ("turns", "mcp", "deny")
    skills_folder = ".gemini/skills"
    login_files = (_SETTINGS, ".gemini/oauth_creds.json")

    def command_for(self, request: AgentRequest) -> AgentCommand:
        options = ["--output-format", "stream-json", "--skip-trust"]
        if request.approve:
            options += ["--approval-mode", "yolo"]
        if request.session_id:
            options += ["--resume", request.session_id]
        options += job_options(request)
        stdin = request.prompt if needs_stdin(request) else ""
        if stdin:
            arguments = options
        elif request.prompt.startswith("-"):
            arguments = [*options, f"--prompt={request.prompt}"]
        else:
            arguments = ["-p", request.prompt, *options]
        settings = _settings(request)
        return AgentCommand(
            argv=[request.program or "gemini", *arguments],
            stdin=stdin,
            settings={_SETTINGS: settings} if settings else {},
        )


def _settings(request: AgentRequest) -> dict[str, object]:
    settings: dict[str, object] = {}
    if request.in_sandbox and not request.approve:
        settings["general"] = {"defaultApprovalMode": "auto_edit"}
    if request.mcp:
        settings["mcpServers"] = {name: _server_settings(server) for name, server in request.mcp.items()}
    tools = {}
    if request.deny:
        kinds = GEMINI_TOOLS if request.is_judge else request.deny
        tools["exclude"] = [tool for kind in kinds for tool in GEMINI_TOOLS[kind]]
    if request.skills:
        tools["allowed"] = list(GEMINI_TOOLS["skill"])
    if tools:
        settings["tools"] = tools
    return settings


def _server_settings(server: AgentMcpServer) -> dict[str, object]:
    if server.url:
        return {"httpUrl": server.url, "trust": True}
    return {"command": server.argv[0], "args": server.argv[1:], "env": server.env, "trust": True}
