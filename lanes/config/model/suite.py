"""A test suite that lanes share."""

from typing import Annotated

from lanes.config.model.field_types import Command, Glob, RunnerName, Section

REST = ("rest",)


class Suite(Section, frozen=True, kw_only=True):
    runner: Annotated[RunnerName | None, "The runner that lists and runs the tests: pytest, or one from a plugin."] = (
        None
    )
    list: Annotated[Command | None, "A command that prints one test id a line."] = None
    files: Annotated[tuple[Glob, ...], "Each matching file is one test id."] = ()
    split: Annotated[dict[str, tuple[str, ...]], "For each lane, globs on the test id, or `rest`."] = {}
    local_only: Annotated[tuple[str, ...], "Tests that run only off CI, when --filter picks them."] = ()

    def __post_init__(self) -> None:
        sources = [key for key in ("runner", "list", "files") if getattr(self, key)]
        if len(sources) > 1:
            raise ValueError(f"both {sources[0]!r} and {sources[1]!r} would give its inventory. Keep one.")
        if not sources and not self.split:
            raise ValueError("it has no inventory and no 'split'. Give it 'runner: pytest', 'list' or 'files'.")
        resting = [lane for lane, patterns in self.split.items() if patterns == REST]
        if len(resting) > 1:
            raise ValueError(f"both {resting[0]!r} and {resting[1]!r} take the rest. Give one of them patterns.")
        for lane, patterns in self.split.items():
            if not patterns or (patterns != REST and REST[0] in patterns):
                raise ValueError(f"in 'split', give lane {lane!r} either patterns or 'rest' alone.")

    @property
    def has_inventory(self) -> bool:
        return bool(self.runner or self.list or self.files)
