"""The types that the config model is written in.

The annotations of the model decide how `lanes.config.convert` reads each key:

- `Annotated[T, "text"]` gives the description that editors show, through the JSON Schema.
- `tuple[T, ...]` accepts one value or a list, while `list[T]` accepts only a list.
- `Any` accepts free-form YAML.
- A union picks its member by the shape of the value: text, list or mapping.
- A `Section` with a `shorthand` also accepts the value of that one key in place of the mapping.
- `__post_init__` raises `ValueError` for keys that do not fit together, and the reader adds the file and line.
"""

from typing import Annotated, ClassVar, Literal, NewType

from msgspec import Struct

from lanes.plugins import PluginKind

Duration = NewType("Duration", float)  # Seconds, written as 90s, 10m or 1h30m.
Size = NewType("Size", int)  # Bytes, written as 500MB or 2GiB.
Positive = NewType("Positive", int)  # One or more. A plain `int` is zero or more.
WorkerCount = NewType("WorkerCount", int)  # One or more, where `auto` is allowed too.
Percent = NewType("Percent", float)  # From 0 to 100, written as 92.5 or 92.5%.
Rate = NewType("Rate", float)  # Above 0 and at most 1, written as 0.8 or 80%.
Dollars = NewType("Dollars", float)  # Above 0, written as 2.50 or $2.50.
Script = NewType("Script", str)  # Shell text, in which `${{ }}` is refused.
Template = NewType("Template", str)  # Text that keeps its placeholders, because the values must be escaped later.
Variable = NewType("Variable", str)  # The name of an environment variable.
Glob = NewType("Glob", str)  # A path pattern that stays inside the project.

RunnerName = NewType("RunnerName", str)
ReporterName = NewType("ReporterName", str)
VendorName = NewType("VendorName", str)
# A value of one of these types must name a built-in or installed plugin of that kind.
PLUGIN_KINDS: dict[object, PluginKind] = {RunnerName: "runner", ReporterName: "reporter", VendorName: "agent"}

System = Literal["linux", "macos"]
WorkerMode = Literal["pytest", "command"]
Command = Script | list[str]


class Section(Struct, frozen=True, kw_only=True):
    """A mapping in the config, with one field for each key that it accepts."""

    shorthand: ClassVar[str] = ""


class InvokeTask(Section, frozen=True, kw_only=True):
    """A step that runs a task from the project's `tasks.py`."""

    invoke: Annotated[str, "The name of the Invoke task."]
    args: Annotated[tuple[str, ...], "The arguments that are passed to the task."] = ()


Step = Command | InvokeTask
Steps = NewType("Steps", tuple[Step, ...])  # One step, or a list of steps.

Only = dict[str, tuple[str, ...]]  # A condition on matrix cells: each name with the values that it may have.


def applies(only: Only, cell: dict[str, str]) -> bool:
    """Return whether the cell has one of the allowed values for every name in `only`."""
    return all(cell.get(name) in values for name, values in only.items())


def is_identifier(name: str) -> bool:
    """Return whether the name has only ASCII letters, digits and `_`, and does not start with a digit.

    A CI server would read any other character in a reference to the name as part of its own syntax.
    """
    return name.isascii() and name.isidentifier()
