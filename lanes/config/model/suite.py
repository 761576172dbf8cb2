"""A test suite that lanes share."""

from typing import Annotated, Literal

from lanes.config.model.values import Command, Glob, Section


class Suite(Section, frozen=True, kw_only=True):
    runner: Annotated[Literal["pytest"] | None, "Lanes injects a plugin that lists, selects and reports."] = None
    list: Annotated[Command | None, "A command that prints one test id a line."] = None
    files: Annotated[tuple[Glob, ...], "Each matching file is one test id."] = ()
    split: Annotated[dict[str, tuple[str, ...]], "For each lane, globs on the test id, or `rest`."] = {}
    local_only: Annotated[tuple[str, ...], "Tests that run only off CI, when --filter picks them."] = ()
