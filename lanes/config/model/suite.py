"""Defines an entry of the top-level `suites` key."""

from typing import Annotated

from lanes.config.model.field_types import Command, Glob, RunnerName, Section

REST = ("rest",)  # In `split`, this gives a lane every test that no other lane's patterns match.


class Suite(Section, frozen=True, kw_only=True):
    """A set of tests: where their ids come from, and how they are split among lanes."""

    runner: Annotated[RunnerName | None, "The runner of the tests: pytest, or one that a plugin adds."] = None
    list: Annotated[Command | None, "A command that prints one test id on each line."] = None
    files: Annotated[tuple[Glob, ...], "Globs for test files. Each matching file is one test id."] = ()
    split: Annotated[dict[str, tuple[str, ...]], "For each lane, globs for its test ids, or `rest`."] = {}
    local_only: Annotated[
        tuple[str, ...], "Globs for tests that never run on CI, and elsewhere only if --filter picks them."
    ] = ()

    def __post_init__(self) -> None:
        sources = [key for key in ("runner", "list", "files") if getattr(self, key)]
        if len(sources) > 1:
            raise ValueError(f"both {sources[0]!r} and {sources[1]!r} would give its inventory. Keep one.")
        if not sources and not self.split:
            raise ValueError("it has no inventory and no 'split'. Give it 'runner: pytest', 'list' or 'files'.")
        rest_lanes = [lane for lane, patterns in self.split.items() if patterns == REST]
        if len(rest_lanes) > 1:
            raise ValueError(f"both {rest_lanes[0]!r} and {rest_lanes[1]!r} take the rest. Give one of them patterns.")
        for lane, patterns in self.split.items():
            if not patterns or (patterns != REST and REST[0] in patterns):
                raise ValueError(f"in 'split', give lane {lane!r} either patterns or 'rest' alone.")

    @property
    def has_inventory(self) -> bool:
        """Whether Lanes can list the suite's tests, and so can check that each of them ran."""
        return bool(self.runner or self.list or self.files)
