"""Defines a job's `agent` key, which runs a coding agent, and its `assertions` key, which names assertion files."""

import re
from typing import Annotated, Literal

from lanes.config.model.field_types import Duration, Section, VendorName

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


class Agent(Section, frozen=True, kw_only=True):
    """A coding agent, and the one prompt that it is run on."""

    vendor: Annotated[VendorName, "The agent to run: claude, codex, gemini, cursor, or one that a plugin adds."]
    prompt: Annotated[str, "The task to give to the agent."]
    model: Annotated[str | None, "The model to use instead of the agent's default."] = None
    bin: Annotated[str | None, "A program to run instead of the vendor's usual one."] = None
    args: Annotated[tuple[str, ...], "More arguments for the agent, such as [--max-turns, 10]."] = ()
    approve: Annotated[
        Literal["all"] | None, "Switch off the agent's permission prompts, even outside a container."
    ] = None

    def __post_init__(self) -> None:
        if not self.prompt.strip():
            raise ValueError("its 'prompt' is empty.")
        for argument in self.args:
            if not self.approve and re.search(_SKIPS_PROMPTS, argument):
                raise ValueError(f"{argument!r} switches off permission prompts. To do that, set 'approve: all'.")
