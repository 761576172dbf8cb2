"""The command lines with which Claude Code, Codex, Gemini CLI and Cursor run one prompt and print a transcript.

A prompt may start with a dash, as a Markdown list does. Each vendor then passes it so that it is not read as an option.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lanes.trajectory.agents.agent_vendor import AgentCommand, AgentRequest
from lanes.trajectory.json_values import as_object, dig

_CODEX_SERVER_SETTING = re.compile(r"(?:-c|--config=)?(mcp_servers\.[\w-]+)\s*[.=]")


class ClaudeCode:
    """Builds the command that runs Claude Code, for a job with `agent.vendor: claude`."""

    credentials = "ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN"

    def command_for(self, request: AgentRequest) -> AgentCommand:
        options = ["--output-format", "stream-json", "--verbose"]
        if request.approve:
            options.append("--dangerously-skip-permissions")
        options += _job_options(request)
        argv = [request.program or "claude", "-p"]
        if request.prompt.startswith("-"):
            argv += [*options, "--", request.prompt]
        else:
            argv += [request.prompt, *options]

        # Without this variable, the stream leaves out the calls of a sub-agent's own sub-agents.
        env = {"CLAUDE_CODE_FORWARD_SUBAGENT_TEXT": request.env.get("CLAUDE_CODE_FORWARD_SUBAGENT_TEXT", "1")}
        if request.in_container:
            # Claude Code refuses to skip its prompts as root, unless it is told that it is contained:
            # https://github.com/anthropics/claude-code/issues/3490
            env["IS_SANDBOX"] = "1"
        return AgentCommand(argv=argv, env=env)


class CodexCli:
    """Builds the command that runs Codex, for a job with `agent.vendor: codex`."""

    credentials = "CODEX_API_KEY"

    def command_for(self, request: AgentRequest) -> AgentCommand:
        argv = [request.program or "codex", "exec", "--json", "--skip-git-repo-check"]
        if request.approve:
            argv.append("--dangerously-bypass-approvals-and-sandbox")
        elif not any(argument.startswith(("--sandbox", "-s")) for argument in request.args):
            argv += ["--sandbox", "workspace-write"]  # Codex refuses this option if it is given twice.
        argv += _job_options(request)
        configured_servers = [] if request.in_container else _optional_codex_servers(request.env)
        argv += _require_codex_servers(request.args, configured_servers)
        argv += _trailing_prompt(request.prompt)

        # Codex tells of an optional MCP server that failed to start only in its log, as a warning.
        log_levels = f"{request.env.get('RUST_LOG') or 'error'},codex_mcp=warn"
        return AgentCommand(argv=argv, env={"RUST_LOG": log_levels})


class GeminiCli:
    """Builds the command that runs Gemini CLI, for a job with `agent.vendor: gemini`."""

    credentials = "GEMINI_API_KEY"

    def command_for(self, request: AgentRequest) -> AgentCommand:
        options = ["--output-format", "stream-json", "--skip-trust"]
        if request.approve:
            options += ["--approval-mode", "yolo"]
        options += _job_options(request)
        if request.prompt.startswith("-"):
            arguments = [*options, f"--prompt={request.prompt}"]
        else:
            arguments = ["-p", request.prompt, *options]
        return AgentCommand(argv=[request.program or "gemini", *arguments])


class CursorAgent:
    """Builds the command that runs Cursor's agent, for a job with `agent.vendor: cursor`."""

    credentials = "CURSOR_API_KEY"

    def command_for(self, request: AgentRequest) -> AgentCommand:
        argv = [request.program or "cursor-agent", "-p", "--output-format", "stream-json"]
        if request.approve:
            argv += ["--force", "--approve-mcps"]
        else:
            argv.append("--trust")  # Without this flag, Cursor does not start in a folder that is new to it.
        return AgentCommand(argv=[*argv, *_job_options(request), *_trailing_prompt(request.prompt)])


def _job_options(request: AgentRequest) -> list[str]:
    """Return the arguments for the job's `model` and `args`."""
    if request.model:
        return ["--model", request.model, *request.args]
    return list(request.args)


def _trailing_prompt(prompt: str) -> list[str]:
    return ["--", prompt] if prompt.startswith("-") else [prompt]


def _optional_codex_servers(job_env: Mapping[str, str]) -> list[str]:
    """Return the MCP servers in the user's `config.toml` that are enabled, and do not say whether they are required."""
    import tomllib

    home = job_env.get("CODEX_HOME") or Path(job_env.get("HOME", "/"), ".codex")
    try:
        servers = tomllib.loads(Path(home, "config.toml").read_text("utf-8")).get("mcp_servers")
    except (OSError, ValueError):  # There is no such file, or Codex will say what is wrong with it.
        return []
    names = []
    for name, server in as_object(servers).items():
        is_optional = dig(server, "enabled") is not False and dig(server, "required") is None
        if is_optional and re.fullmatch(r"[\w-]+", name):
            names.append(name)
    return names


def _require_codex_servers(args: Sequence[str], configured_servers: Sequence[str]) -> list[str]:
    """Return `-c mcp_servers.NAME.required=true` for each MCP server whose `required` is not set in `args`.

    Codex then waits for the server, and stops if it fails. Otherwise Codex starts the turn without a slow server, and
    may never find out that the server is broken.
    """
    servers = []
    decided = set()
    for argument in args:
        if setting := _CODEX_SERVER_SETTING.match(argument):
            servers.append(setting[1])
            if re.search(r"\brequired\s*=", argument):
                decided.add(setting[1])
    if "--ignore-user-config" not in args:
        servers += [f"mcp_servers.{name}" for name in configured_servers]
    options = []
    for server in dict.fromkeys(servers):
        if server not in decided:
            options += ["-c", f"{server}.required=true"]
    return options
