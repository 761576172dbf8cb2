"""Builds the command that runs Claude Code, for a job with `agent.vendor: claude`."""

import json

from lanes.errors import JobError
from lanes.trajectory.agents.agent_vendor import AgentCommand, AgentMcpServer, AgentRequest
from lanes.trajectory.agents.builtin.arguments import has_option, job_options, needs_stdin
from lanes.trajectory.tool_kinds import CLAUDE_TOOLS

_SETTINGS = ".claude/settings.json"


class ClaudeCode:
    """The `AgentVendor` for Claude Code."""

    credentials = "ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN"
    supports = ("turns", "mcp", "deny")
    skills_folder = ".claude/skills"
    login_files = (_SETTINGS, ".claude/.credentials.json")

    def command_for(self, request: AgentRequest) -> AgentCommand:
        if request.skills and "CLAUDE_CONFIG_DIR" in request.env:
            raise JobError("with CLAUDE_CONFIG_DIR, Claude Code would not find the job's 'skills'. Leave it unset.")
        options = ["--output-format", "stream-json", "--verbose"]
        if request.approve:
            options.append("--dangerously-skip-permissions")
        if request.session_id:
            options += ["--resume", request.session_id]
        if request.max_cost_usd and not has_option(request.args, "--max-budget-usd"):
            options += ["--max-budget-usd", f"{request.max_cost_usd:f}"]
        options += _tool_options(request)
        options += job_options(request)

        argv = [request.program or "claude", "-p"]
        stdin = ""
        if needs_stdin(request):
            argv += options
            stdin = request.prompt
        elif request.prompt.startswith("-"):
            argv += [*options, "--", request.prompt]
        else:
            argv += [request.prompt, *options]

        # Without this variable, the stream leaves out the calls of a sub-agent's own sub-agents.
        env = {"CLAUDE_CODE_FORWARD_SUBAGENT_TEXT": request.env.get("CLAUDE_CODE_FORWARD_SUBAGENT_TEXT", "1")}
        if request.is_judge:  # The agent may have left a CLAUDE.md in a folder above the judge's.
            env["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1"
        if request.in_container:
            # Claude Code refuses to skip its prompts as root, unless it is told that it is contained:
            # https://github.com/anthropics/claude-code/issues/3490
            env["IS_SANDBOX"] = "1"
        settings = {}
        if request.in_sandbox and not request.approve:
            settings[_SETTINGS] = {"permissions": {"defaultMode": "acceptEdits"}}
        return AgentCommand(argv=argv, env=env, stdin=stdin, settings=settings)


def _tool_options(request: AgentRequest) -> list[str]:
    """Return the options that give the agent the job's skills and servers, and take the denied tools away.

    Each value is joined to its option with `=`, because these options would also take the arguments that follow.
    """
    if request.is_judge:
        return ["--tools=", "--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence"]
    options = []
    if request.mcp:
        servers = {name: _server_settings(server) for name, server in request.mcp.items()}
        options += [f"--mcp-config={json.dumps({'mcpServers': servers})}", "--strict-mcp-config"]
    if request.skills:  # Claude Code would ask before it reads a skill's other files.
        options.append(f"--add-dir={request.env['HOME']}/{ClaudeCode.skills_folder}")
    allowed = [f"mcp__{name}" for name in request.mcp] + [f"Skill({name})" for name in request.skills]
    if allowed:
        options.append(f"--allowedTools={','.join(allowed)}")
    if request.deny:
        denied = [tool for kind in request.deny for tool in CLAUDE_TOOLS[kind]]
        options.append(f"--disallowedTools={','.join(denied)}")
    return options


def _server_settings(server: AgentMcpServer) -> dict[str, object]:
    if server.url:
        return {"type": "http", "url": server.url}
    return {"command": server.argv[0], "args": server.argv[1:], "env": server.env}
