"""Defines and validates the `trace` and `trajectory` keys of an assertion file."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Literal

from lanes.config.model.field_types import Section
from lanes.errors import suggest
from lanes.trajectory.json_values import Json, to_text
from lanes.trajectory.regex import pattern
from lanes.trajectory.text_expectations import TextExpect, given_keys
from lanes.trajectory.tool_kinds import KINDS, OTHER

Match = Literal["exact", "partial", "regex"]
RuleType = Literal[
    "presence",
    "absence",
    "order",
    "count",
    "allowlist",
    "status",
    "args_contain",
    "args_absent",
    "final_text",
    "outcome",
]

# The required and the optional keys of each type of rule. A rule needs at least one key from each required group.
_KEYS: dict[RuleType, tuple[list[tuple[str, ...]], tuple[str, ...]]] = {
    "presence": ([("tools",)], ()),
    "absence": ([("tools",)], ()),
    "order": ([("tools",)], ("loose",)),
    "count": ([("min", "max")], ("tool",)),
    "allowlist": ([("tools",)], ()),
    "status": ([("status",)], ("tool", "calls")),
    "args_contain": ([("tool",), ("args",)], ("match", "calls")),
    "args_absent": ([("args", "keys")], ("tool", "match")),
    "final_text": ([TextExpect.__struct_fields__], ()),
    "outcome": ([("outcome",)], ()),
}


class TraceEntry(Section, frozen=True, kw_only=True):
    """One call in a `trace`, which is a list of calls written into the assertion file in place of a transcript."""

    tool: str
    args: dict[str, Any] = {}
    status: Literal["ok", "error", "unknown"] = "unknown"


class Rule(TextExpect, frozen=True, kw_only=True):
    """One entry of `trajectory`. Its `type` decides which of the other keys it takes."""

    type: RuleType
    tools: tuple[str, ...] = ()
    tool: str | None = None
    loose: bool | None = None
    min: int | None = None
    max: int | None = None
    status: Literal["ok", "error"] | None = None
    args: dict[str, Any] = {}
    keys: tuple[str, ...] = ()
    match: Match | None = None
    calls: Literal["any", "all"] | None = None
    outcome: Literal["success", "failure"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_keys()
        for name in self.tools:
            _check_name(name)
        if self.tool is not None:
            _check_name(self.tool)
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("'min' is above 'max', so the rule can never pass.")
        if self.min == 0 and self.max is None:
            raise ValueError("'min: 0' always holds. Raise it, or add 'max'.")
        for path in (*self.keys, *self.args):
            if re.search(r"\[\*?\]|(^|\.)\*(\.|$)", path) and self.type == "args_absent":
                raise ValueError(f"{path!r} has a wildcard, which a path cannot. Nest it, as in 'edits: {{path: a}}'.")
        if self.match == "regex":
            for leaf in _leaves(self.args):
                pattern(to_text(leaf))

    def _check_keys(self) -> None:
        """Raise `ValueError` if the rule has a key that its type does not take, or lacks one that it needs."""
        groups, optional = _KEYS[self.type]
        allowed = {"type", *optional}.union(*groups)
        present = given_keys(self)
        for key in present:
            if key not in allowed:
                raise ValueError(f"{self.type!r} takes no {key!r}. {suggest(key, allowed - {'type'})}")
        for group in groups:
            if not any(key in present for key in group):
                raise ValueError(f"{self.type!r} checks nothing without {' or '.join(map(repr, group))}.")


def check_tool_kinds(tool_kinds: Mapping[str, tuple[str, ...]]) -> None:
    """Raise `ValueError` if a file's `tool_kinds` has an unknown kind, or a name that no tool can have."""
    kinds = (*KINDS, OTHER)
    for kind, names in tool_kinds.items():
        if kind not in kinds:
            raise ValueError(f"{kind!r} in 'tool_kinds' is not a kind of tool. {suggest(kind, kinds)}")
        for name in names:
            _check_name(name)


@cache
def _check_name(name: str) -> None:
    """Raise `ValueError` for a name that no tool can have, because a rule that forbids it could never fail."""
    if not name or name != name.strip():
        raise ValueError(f"the tool name {name!r} is empty, or has space around it.")
    if re.fullmatch(r"\w+\(.*\)", name):
        raise ValueError(f"{name!r} is no tool's name. For a call's arguments, use 'args_contain' or 'args_absent'.")
    if re.fullmatch(r"[^\s,|]+(, ?[^\s,|]+|\|[^\s,|]+)+", name):
        raise ValueError(f"{name!r} reads as one tool's name. Write a list: [{', '.join(re.split(r', ?|[|]', name))}].")
    if server := re.fullmatch(r"mcp__((?:(?!__)[^*])+)(__)?", name):
        raise ValueError(f"{name!r} names a server, not a tool. For all of its tools, write {server[1]}.*")
    # A name with a space may be the title of an ACP call, which can contain any character.
    if "_.*" in name or (" " not in name and re.search(r"[\^$?+\[\\]", name)):
        raise ValueError(f"{name!r} looks like a regular expression. In a tool's name, the wildcard is a plain *.")


def _leaves(value: Json) -> Iterator[Json]:
    """Yield each scalar in a nested value."""
    if isinstance(value, dict):
        yield from _leaves(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
