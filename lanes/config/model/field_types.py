"""The building blocks of the model.

- `Annotated[T, "text"]` documents a key, in the JSON Schema.
- `tuple[T, ...]` takes one value or a list; `list[T]` takes only a list.
- `Any` takes free-form YAML.
- A union picks its member by shape: text, list or mapping.
- A `Section` with a `shorthand` also takes the value of that key alone.
- `__post_init__` raises `ValueError` for keys that do not fit together; the reader adds the file and line.
"""

from typing import ClassVar, Literal, NewType

from msgspec import Struct

Duration = NewType("Duration", float)  # seconds, typed as 90s, 10m or 1h30m
Size = NewType("Size", int)  # bytes, typed as 500MB or 2GiB
Positive = NewType("Positive", int)  # a plain `int` is zero or more
Script = NewType("Script", str)  # shell text, where `${{ }}` is refused
Template = NewType("Template", str)  # keeps its placeholders, for a reader that must escape what it puts in
Variable = NewType("Variable", str)  # the name of an environment variable
Glob = NewType("Glob", str)  # a path pattern that stays inside the project

System = Literal["linux", "macos"]
Command = Script | list[str]


class Section(Struct, frozen=True, kw_only=True):
    shorthand: ClassVar[str] = ""


class InvokeTask(Section, frozen=True, kw_only=True):
    invoke: str
    args: tuple[str, ...] = ()


Step = Command | InvokeTask
Steps = NewType("Steps", tuple[Step, ...])  # one step, or a list of them

Only = dict[str, tuple[str, ...]]  # matrix names, each with the values that it may have


def applies(only: Only, cell: dict[str, str]) -> bool:
    return all(cell.get(name) in values for name, values in only.items())
