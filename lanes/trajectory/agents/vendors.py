"""How each vendor's command line runs one prompt and prints its transcript."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from lanes.config.model.trajectory import Agent, Vendor

PROMPT = "PROMPT"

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


def agent_argv(agent: Agent, in_container: bool) -> list[str]:
    line = COMMAND_LINES[agent.vendor]
    fixed = line.arguments.split()
    options = (line.approving if in_container or agent.approve else line.asking).split()
    if options[:1] == ["--sandbox"] and any(argument.startswith(("--sandbox", "-s")) for argument in agent.args):
        options = []  # Codex refuses the option twice
    options += [*(["--model", agent.model] if agent.model else []), *agent.args]
    if agent.vendor == "codex":
        options += _require_codex_servers(agent.args)
    if agent.prompt.startswith("-"):  # as a Markdown list does; it must not be taken for an option
        dropped = ("-p", PROMPT) if line.prompt_is_an_option else (PROMPT,)
        fixed = [argument for argument in fixed if argument not in dropped]
        options += [f"--prompt={agent.prompt}"] if line.prompt_is_an_option else ["--", agent.prompt]
    elif PROMPT in fixed:
        fixed[fixed.index(PROMPT)] = agent.prompt
    else:
        options.append(agent.prompt)
    return [agent.bin or line.program, *fixed, *options]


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


def _require_codex_servers(args: Sequence[str]) -> list[str]:
    """Return the options that make Codex wait for each MCP server that `args` define, and stop if one fails.

    Otherwise it starts the turn without a slow server, and may never find out that the server is broken.
    """
    settings = [(found[1], argument) for argument in args if (found := _CODEX_SERVER_SETTING.match(argument))]
    decided = {server for server, argument in settings if re.search(r"\brequired\s*=", argument)}
    options = []
    for server in dict.fromkeys(server for server, _ in settings):
        if server not in decided:
            options += ["-c", f"{server}.required=true"]
    return options


def login_remedy(agent: Agent) -> str:
    return f"Set {COMMAND_LINES[agent.vendor].credentials}, and list it in the job's 'secrets'."
