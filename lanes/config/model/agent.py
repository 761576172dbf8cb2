"""Assertions, and the agent whose transcript they grade."""

import re
from typing import Annotated, Literal

from lanes.config.model.field_types import Duration, Section, VendorName

_APPROVAL = (
    r"^--dangerously-|^(-y|-f|--force|--approve-mcps|--yolo)(=|$)"  # flags
    r"|(^|=)yolo$|bypassPermissions|danger-full-access"  # values, which may stand in JSON or TOML
)


class Assertions(Section, frozen=True, kw_only=True):
    shorthand = "path"
    path: Annotated[tuple[str, ...], "Assertion files, or folders of them."]
    transcript: Annotated[str | None, "A recorded transcript, or the file that the job's `run` writes one to."] = None
    server: Annotated[str | None, "Replaces each file's server command and its arguments."] = None
    fixture: Annotated[str | None, "A folder. Each live check gets its own copy, as {{fixture}}."] = None
    timeout: Annotated[Duration | None, "For a live check that has none of its own."] = None

    def __post_init__(self) -> None:
        if not self.path or not all(self.path):
            raise ValueError("'path' is empty. Name an assertion file, or a folder of them.")


class Agent(Section, frozen=True, kw_only=True):
    vendor: Annotated[VendorName, "The agent to run: claude, codex, gemini, cursor, or one that a plugin adds."]
    prompt: str
    model: str | None = None
    bin: Annotated[str | None, "The program, where it is not the vendor's usual one on the PATH."] = None
    args: Annotated[tuple[str, ...], "More arguments for it, such as [--max-turns, 10]."] = ()
    approve: Annotated[Literal["all"] | None, "Switch off its permission prompts, even outside a container."] = None

    def __post_init__(self) -> None:
        if not self.prompt.strip():
            raise ValueError("its 'prompt' is empty.")
        for argument in self.args:
            if not self.approve and re.search(_APPROVAL, argument):
                raise ValueError(f"{argument!r} switches off permission prompts. To do that, set 'approve: all'.")
