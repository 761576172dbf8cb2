"""How each vendor's command line runs one prompt and prints its transcript."""

from msgspec import Struct

from lanes.config.model.trajectory import Agent, Vendor

PROMPT = "PROMPT"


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
    if agent.prompt.startswith("-"):  # as a Markdown list does; it must not be taken for an option
        dropped = ("-p", PROMPT) if line.prompt_is_an_option else (PROMPT,)
        fixed = [argument for argument in fixed if argument not in dropped]
        options += [f"--prompt={agent.prompt}"] if line.prompt_is_an_option else ["--", agent.prompt]
    elif PROMPT in fixed:
        fixed[fixed.index(PROMPT)] = agent.prompt
    else:
        options.append(agent.prompt)
    return [agent.bin or line.program, *fixed, *options]


def login_remedy(agent: Agent) -> str:
    return f"Set {COMMAND_LINES[agent.vendor].credentials}, and list it in the job's 'secrets'."
