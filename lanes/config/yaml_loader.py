"""Reads YAML into nodes. Text stays as typed, and a repeated key is an error."""

from pathlib import Path
from typing import Any

import yaml

from lanes.config.nodes import ConfigError, Node
from lanes.errors import UsageError

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 50
MAX_TYPED = 300_000  # keys and values; reading that many takes about half a second
MAX_VALUES = 2_000_000  # with every alias written out; a hundred characters of text count as one value more

_SMALL = 2**15
_TOO_DEEP = f"values are nested deeper than the limit of {MAX_DEPTH}."
_TOO_MANY = f"with its aliases written out, the file passes the limit of {MAX_VALUES:,} values."
_PLAIN_TAGS = (None, "tag:yaml.org,2002:str", "tag:yaml.org,2002:seq", "tag:yaml.org,2002:map")


def read_yaml(path: Path, name: str) -> Node:
    """`name` is how messages call the file. An empty file gives a null node."""
    try:
        with path.open("rb") as file:
            data = file.read(_SMALL)  # asking for the limit at once would set that much memory aside
            if len(data) == _SMALL:
                data += file.read(MAX_BYTES)
    except OSError as error:
        raise UsageError(f"{name}: cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{name}: is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    try:
        return _Composer(data, name).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data, name) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise UsageError(f"{name}:{line}: {error.reason}. Save the file as UTF-8 text.") from None


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes, name: str) -> UsageError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "nesting depth" in str(error.problem):  # the scanner reads ahead, and has a far higher limit of its own
        return UsageError(f"{name}:{line}: {_TOO_DEEP}")
    message = f"{name}:{line}: this is not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context}, from line {error.context_mark.line + 1})"
    text = b"".join(data.splitlines()[line - 1 : line])
    if text.lstrip(b" ").startswith(b"\t"):
        return UsageError(f"{message}. Indent with spaces, not tabs.")
    if "\xa0".encode() in b"".join(data.splitlines()[max(0, line - 2) : line]):
        return UsageError(f"{message}. Replace the no-break space (U+00A0) here or on the line above.")
    if b"${{" in text:
        return UsageError(f"{message}. Put quotes around a value that holds ${{{{ }}}}.")
    return UsageError(f"{message}. Check the indentation, and quote text that holds ': ', '*' or brackets.")


class _Composer:
    """Works on the parser's events, so that a limit is met before the cost of passing it."""

    def __init__(self, data: bytes, name: str) -> None:
        self._next = yaml.CBaseLoader(data).get_event
        self._name = name
        self._anchors: dict[str, tuple[Node, int, int]] = {}  # with its size and its depth
        self._typed = 0
        self._size = 0
        self._deepest = 0

    def document(self) -> Node:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            return Node("", self._name, 1, plain=True)
        root = self._node(self._next(), 0)
        self._next()
        while not isinstance(self._next(), yaml.StreamEndEvent):
            if not (extra := self._node(self._next(), 0)).is_null:
                raise ConfigError(extra, "a second YAML document starts here. Remove the '---' above it.")
            self._next()
        return root

    def _node(self, event: Any, depth: int, line: int = 0) -> Node:
        line = line or event.start_mark.line + 1
        kind = type(event)
        self._typed += 1
        if self._typed > MAX_TYPED:
            raise self._error(line, f"the file passes the limit of {MAX_TYPED:,} keys and values.")
        if kind is yaml.ScalarEvent and not (event.tag or event.anchor):  # most are, and need none of what follows
            self._size += 1 + len(event.value) // 100
            if self._size > MAX_VALUES:
                raise self._error(line, _TOO_MANY)
            return Node(event.value, self._name, line, not event.style)
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, depth, line)
        if event.tag not in _PLAIN_TAGS:
            raise self._error(line, f"YAML takes {event.tag!r} for a tag. Put quotes around the value.")
        size_before, deepest_before = self._size, self._deepest
        self._deepest = depth
        if kind is yaml.ScalarEvent:
            self._grow(1 + len(event.value) // 100, depth, line)
            node = Node(event.value, self._name, line, not event.style and not event.tag)
        else:
            self._grow(1, depth + 1, line)
            self._deepest = depth + 1
            members = self._items(depth + 1) if kind is yaml.SequenceStartEvent else self._mapping(depth + 1)
            node = Node(members, self._name, line)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._size - size_before, self._deepest - depth)
        if deepest_before > self._deepest:
            self._deepest = deepest_before
        return node

    def _alias(self, anchor: str, depth: int, line: int) -> Node:
        if anchor not in self._anchors:
            raise self._error(line, f"no finished anchor &{anchor} stands above. If *{anchor} is text, quote it.")
        node, size, height = self._anchors[anchor]
        self._grow(size, depth + height, line)
        self._deepest = max(self._deepest, depth + height)
        return Node(node.value, self._name, line, node.plain)

    def _items(self, depth: int) -> list[Node]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._node(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Node]:
        members: dict[str, Node] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._node(event, depth)
            if not isinstance(key.value, str):
                raise ConfigError(key, "a key must be text. If this is a value, put quotes around it.")
            if first := members.get(key.value):
                raise ConfigError(key, f"the key {key.value!r} is repeated; it first stands on line {first.line}.")
            members[key.value] = self._node(self._next(), depth, key.line)
        return _merged(members) if "<<" in members else members

    def _grow(self, size: int, depth: int, line: int) -> None:
        self._size += size
        if depth > MAX_DEPTH:
            raise self._error(line, _TOO_DEEP)
        if self._size > MAX_VALUES:
            raise self._error(line, _TOO_MANY)

    def _error(self, line: int, message: str) -> ConfigError:
        return ConfigError(Node("", self._name, line), message)


def _merged(members: dict[str, Node]) -> dict[str, Node]:
    merge = members.pop("<<")
    inherited: dict[str, Node] = {}
    for source in reversed(merge.value if isinstance(merge.value, list) else [merge]):
        if not isinstance(source.value, dict):
            raise ConfigError(merge, "'<<' takes a mapping or a list of mappings, such as '<<: *base'.")
        inherited |= source.value
    return inherited | members
