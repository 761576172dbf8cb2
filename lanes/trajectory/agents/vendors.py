"""How each vendor's command line runs one prompt and prints its transcript."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from lanes.config.model.agent import Agent, Vendor
from lanes.trajectory.json_values import as_object, dig

PROMPT = "PROMPT"

# Claude Code starts its turn without a slow MCP server, and never reports that it then failed. With these it waits
# until each server has connected or failed, which its own `MCP_TIMEOUT` limits.
_WAIT_FOR_SERVERS = {"MCP_CONNECTION_NONBLOCKING": "0", "MCP_CONNECT_TIMEOUT_MS": "600000"}

_CODEX_SERVER_SETTING = re.compile(r"(?:-c|--config=)?(mcp_servers\.[\w-]+)\s*[.=]")


class CommandLine(Struct, frozen=True, kw_only=True):
    program: str
    arguments: str
    asking: str = ""  # with permission prompts, which nobody answers
    approving: str  # without them
    credentials: str
    prompt_is_an_option: bool = False


COMMAND_LINES: dict[Vendor, CommandLine] = {
    "claude": CommandLine(
        program="claude",
        arguments="-p PROMPT --output-format stream-json --verbose",
        approving="--dangerously-skip-permissions",
        credentials="ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN",
    ),
    "codex": CommandLine(
        program="codex",
        arguments="exec --json --skip-git-repo-check",
        asking="--sandbox workspace-write",
        approving="--dangerously-bypass-approvals-and-sandbox",
        credentials="CODEX_API_KEY",
    ),
    "gemini": CommandLine(
        program="gemini",
        arguments="-p PROMPT --output-format stream-json --skip-trust",
        approving="--approval-mode yolo",
        credentials="GEMINI_API_KEY",
        prompt_is_an_option=True,
    ),
    "cursor": CommandLine(
        program="cursor-agent",
        arguments="-p --output-format stream-json",
        asking="--trust",  # in a folder that it has not seen before, it would not start
        approving="--force --approve-mcps",
        credentials="CURSOR_API_KEY",
    ),
}


def agent_argv(agent: Agent, in_container: bool, configured_servers: Sequence[str] = ()) -> list[str]:
    """Return the agent's command. `configured_servers` come from `optional_codex_servers`."""
    line = COMMAND_LINES[agent.vendor]
    fixed = line.arguments.split()
    options = (line.approving if in_container or agent.approve else line.asking).split()
    if options[:1] == ["--sandbox"] and any(argument.startswith(("--sandbox", "-s")) for argument in agent.args):
        options = []  # Codex refuses the option twice
    options += [*(["--model", agent.model] if agent.model else []), *agent.args]
    if agent.vendor == "codex":
        options += _require_codex_servers(agent.args, configured_servers)
    if agent.prompt.startswith("-"):  # as a Markdown list does; it must not be taken for an option
        dropped = ("-p", PROMPT) if line.prompt_is_an_option else (PROMPT,)
        fixed = [argument for argument in fixed if argument not in dropped]
        options += [f"--prompt={agent.prompt}"] if line.prompt_is_an_option else ["--", agent.prompt]
    elif PROMPT in fixed:
        fixed[fixed.index(PROMPT)] = agent.prompt
    else:
        options.append(agent.prompt)
    return [agent.bin or line.program, *fixed, *options]


def recording_env(job_env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for any command that yields a transcript, because a script may start an agent too."""
    return {name: job_env.get(name, value) for name, value in _WAIT_FOR_SERVERS.items()}


def agent_env(agent: Agent, job_env: Mapping[str, str], in_container: bool) -> dict[str, str]:
    """Return the variables that the agent's program gets on top of the job's."""
    env = {}
    if agent.vendor == "claude":
        # Without this, the stream leaves out the calls of a sub-agent's own sub-agents.
        env["CLAUDE_CODE_FORWARD_SUBAGENT_TEXT"] = job_env.get("CLAUDE_CODE_FORWARD_SUBAGENT_TEXT", "1")
        if in_container:
            # Claude Code refuses to skip its prompts as root, unless it is told that it is contained:
            # https://github.com/anthropics/claude-code/issues/3490
            env["IS_SANDBOX"] = "1"
    if agent.vendor == "codex":
        # Codex tells of an optional MCP server that failed to start only in its log, as a warning.
        env["RUST_LOG"] = f"{job_env.get('RUST_LOG') or 'error'},codex_mcp=warn"
    return env


def optional_codex_servers(job_env: Mapping[str, str]) -> list[str]:
    """Return the MCP servers in the user's `config.toml` that are enabled, and do not say whether they are required."""
    import tomllib

    home = job_env.get("CODEX_HOME") or Path(job_env.get("HOME", "/"), ".codex")
    try:
        servers = tomllib.loads(Path(home, "config.toml").read_text("utf-8")).get("mcp_servers")
    except (OSError, ValueError):  # there is none, or Codex will say what is wrong with it
        return []
    return [
        name
        for name, server in as_object(servers).items()
        if dig(server, "enabled") is not False and dig(server, "required") is None and re.fullmatch(r"[\w-]+", name)
    ]


def _require_codex_servers(args: Sequence[str], configured_servers: Sequence[str]) -> list[str]:
    """Return the options that make Codex wait for each MCP server, and stop if one fails.

    Otherwise it starts the turn without a slow server, and may never find out that the server is broken.
    """
    settings = [(found[1], argument) for argument in args if (found := _CODEX_SERVER_SETTING.match(argument))]
    decided = {server for server, argument in settings if re.search(r"\brequired\s*=", argument)}
    servers = [server for server, _ in settings]
    if "--ignore-user-config" not in args:
        servers += [f"mcp_servers.{name}" for name in configured_servers]
    options = []
    for server in dict.fromkeys(servers):
        if server not in decided:
            options += ["-c", f"{server}.required=true"]
    return options


def login_remedy(agent: Agent) -> str:
    return f"Set {COMMAND_LINES[agent.vendor].credentials}, and list it in the job's 'secrets'."
