"""Defines the keys of an eval: a job's `agent`, which runs a coding agent, and its `assertions` and `judge`."""

import re
from typing import Annotated, Literal

from lanes.config.model.field_types import Duration, Section, Variable, VendorName

# The vendor-neutral names of the kinds of tool that `deny` can take from an agent.
ToolKind = Literal["shell", "write", "web", "subagent"]

# This matches the arguments with which the built-in vendors switch off their permission prompts.
_SKIPS_PROMPTS = (
    r"^--dangerously-|^(-y|-f|--force|--approve-mcps|--yolo)(=|$)"  # These are flags.
    r"|(^|=)yolo$|bypassPermissions|danger-full-access"  # These are values, which may be inside JSON or TOML.
)


class Assertions(Section, frozen=True, kw_only=True):
    """The assertion files that a job checks, and what it checks them against."""

    shorthand = "path"
    path: Annotated[tuple[str, ...], "The assertion files to check, or folders of them."]
    transcript: Annotated[str | None, "A recorded transcript, or the file to which the job's `run` writes one."] = None
    server: Annotated[str | None, "A command line that replaces the server's command and arguments in each file."] = (
        None
    )
    fixture: Annotated[str | None, "A folder of which each live check gets its own copy, as {{fixture}}."] = None
    timeout: Annotated[Duration | None, "The time limit for a live check that sets none itself."] = None

    def __post_init__(self) -> None:
        if not self.path or not all(self.path):
            raise ValueError("'path' is empty. Name an assertion file, or a folder of them.")


class Turn(Section, frozen=True, kw_only=True):
    """One message from the user in a conversation with an agent."""

    shorthand = "prompt"
    prompt: Annotated[str, "What the user says in this turn."]
    assertions: Annotated[tuple[str, ...], "Assertion files, or folders of them, about this turn alone."] = ()

    def __post_init__(self) -> None:
        if not self.prompt.strip():
            raise ValueError("its 'prompt' is empty.")
        if not all(self.assertions):
            raise ValueError("'assertions' is empty. Name an assertion file, or a folder of them.")


class McpServer(Section, frozen=True, kw_only=True):
    """An MCP server whose tools the agent gets."""

    command: Annotated[tuple[str, ...], "The program that serves on its standard streams, and its arguments."] = ()
    args: Annotated[tuple[str, ...], "More arguments for `command`."] = ()
    env: Annotated[dict[Variable, str], "Variables for the server, on top of the job's."] = {}
    url: Annotated[str | None, "The address of a server that speaks Streamable HTTP, instead of `command`."] = None

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either 'command' or 'url'.")
        if len(self.command) == 1 and " " in self.command[0].partition("/")[0]:
            raise ValueError(f"'command' runs without a shell. Write a list: [{', '.join(self.command[0].split())}].")
        if any("${" in value for value in (self.url or "", *self.env.values())):
            raise ValueError("only some vendors would expand ${...}. Servers inherit the job's 'env' and 'secrets'.")
        if self.url and (self.args or self.env):
            raise ValueError("'args' and 'env' are for a 'command'. Lanes does not start a server that has a 'url'.")


class Agent(Section, frozen=True, kw_only=True):
    """A coding agent, what it is given, and the prompt or the conversation that it is run on."""

    vendor: Annotated[VendorName, "The agent to run: claude, codex, gemini, cursor, acp, or one that a plugin adds."]
    prompt: Annotated[str | None, "The task to give to the agent."] = None
    turns: Annotated[tuple[Turn, ...], "The user's messages in one conversation, instead of `prompt`."] = ()
    skills: Annotated[tuple[str, ...], "Folders with a SKILL.md, which are put where the vendor looks for skills."] = ()
    mcp: Annotated[dict[str, McpServer], "The MCP servers that the agent may call, by name."] = {}
    deny: Annotated[tuple[ToolKind, ...], "The kinds of tool that the agent does not get."] = ()
    model: Annotated[str | None, "The model to use instead of the agent's default."] = None
    bin: Annotated[str | None, "A program to run instead of the vendor's usual one."] = None
    args: Annotated[tuple[str, ...], "More arguments for the agent, such as [--max-turns, 10]."] = ()
    approve: Annotated[
        Literal["all"] | None, "Switch off the agent's permission prompts, even outside a container."
    ] = None

    def __post_init__(self) -> None:
        if self.turns and self.prompt is not None:
            raise ValueError("it has both 'prompt' and 'turns'. Make the prompt the first of the turns.")
        if not self.turns and self.prompt is None:
            raise ValueError("it needs a 'prompt', or 'turns'.")
        if self.prompt is not None and not self.prompt.strip():
            raise ValueError("its 'prompt' is empty.")
        for name in self.mcp:
            if not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name):
                raise ValueError(f"{name!r} cannot name an MCP server. Use letters and digits, joined by - or _.")
        _require_acp_program(self.vendor, self.bin)
        for argument in self.args:
            if not self.approve and re.search(_SKIPS_PROMPTS, argument):
                raise ValueError(f"{argument!r} switches off permission prompts. To do that, set 'approve: all'.")

    @property
    def prompts(self) -> list[str]:
        """The user's messages, in order."""
        return [self.prompt] if self.prompt else [turn.prompt for turn in self.turns]


class Judge(Section, frozen=True, kw_only=True):
    """A model that grades the job's transcript against a rubric."""

    vendor: Annotated[VendorName, "The agent program through which the model is asked, as in `agent.vendor`."]
    rubric: Annotated[str, "What must be true of the transcript."]
    model: Annotated[str | None, "The model to use instead of the vendor's default."] = None
    bin: Annotated[str | None, "A program to run instead of the vendor's usual one."] = None
    args: Annotated[tuple[str, ...], "More arguments for the program."] = ()

    def __post_init__(self) -> None:
        if not self.rubric.strip():
            raise ValueError("its 'rubric' is empty.")
        if re.fullmatch(r"\S+\.(md|txt|ya?ml)", self.rubric.strip()):
            raise ValueError("'rubric' is the text itself, and not the name of a file. Paste the text.")
        _require_acp_program(self.vendor, self.bin)
        for argument in self.args:
            if re.search(_SKIPS_PROMPTS, argument):
                raise ValueError(f"{argument!r} switches off permission prompts, but a judge gets no tools. Remove it.")


def _require_acp_program(vendor: str, program: str | None) -> None:
    if vendor == "acp" and not program:
        raise ValueError("'vendor: acp' needs 'bin', the program that speaks the Agent Client Protocol.")
