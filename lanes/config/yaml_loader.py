"""Reads a YAML file into nodes, within limits on its size. Text stays as it was typed, and a repeated key is an error.

Lanes builds the nodes itself from PyYAML's parser events, because PyYAML's loaders have two faults for a config:

- They keep the last of two equal keys without a word: https://github.com/yaml/pyyaml/issues/165
- They follow YAML 1.1, in which `on` and `no` are booleans: https://github.com/yaml/pyyaml/issues/116
"""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

from lanes.config.nodes import ConfigError, Node
from lanes.errors import UsageError

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 50
MAX_WRITTEN_VALUES = 300_000  # This counts the keys and values in the file. Reading them takes about half a second.
MAX_EXPANDED_VALUES = 2_000_000  # This counts them with every alias written out.

_CHARACTERS_PER_VALUE = 100  # Each stretch of text of this length counts as one more expanded value.
_FIRST_READ_BYTES = 2**15
# PyYAML lacks its C parser where it was installed from source without libyaml. The Python one gives the same events.
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TOO_DEEP = f"values are nested deeper than the limit of {MAX_DEPTH}."
_TOO_MANY = f"with its aliases written out, the file passes the limit of {MAX_EXPANDED_VALUES:,} values."
_PLAIN_TAGS = (None, "tag:yaml.org,2002:str", "tag:yaml.org,2002:seq", "tag:yaml.org,2002:map")


def read_yaml(path: Path, name: str) -> Node:
    """Return the file's content as a node, which is null for an empty file. Messages call the file `name`."""
    try:
        with path.open("rb") as file:
            data = file.read(_FIRST_READ_BYTES)  # Asking for MAX_BYTES at once would allocate that much for every file.
            if len(data) == _FIRST_READ_BYTES:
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
    """Return the message for invalid YAML, with advice on its most likely cause."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "nesting depth" in str(error.problem):  # The parser reads ahead, so it may reach its own, higher limit first.
        return UsageError(f"{name}:{line}: {_TOO_DEEP}")
    message = f"{name}:{line}: this is not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context}, from line {error.context_mark.line + 1})"
    lines = data.splitlines()
    text = b"".join(lines[line - 1 : line])
    with_previous_line = b"".join(lines[max(0, line - 2) : line])
    if text.lstrip(b" ").startswith(b"\t"):
        return UsageError(f"{message}. Indent with spaces, not tabs.")
    if "\xa0".encode() in with_previous_line:
        return UsageError(f"{message}. Replace the no-break space (U+00A0) here or on the line above.")
    if b"${{" in text:
        return UsageError(f"{message}. Put quotes around a value that holds ${{{{ }}}}.")
    return UsageError(f"{message}. Check the indentation, and quote text that holds ': ', '*' or brackets.")


class _Anchor(NamedTuple):
    """A value that an alias can repeat."""

    node: Node
    size: int  # The number of keys and values in it, with every alias written out.
    height: int  # The number of levels of nesting in it.


class _Composer:
    """Builds nodes from the parser's events.

    It checks the limits at each event, so a hostile file is refused before it has cost much time or memory.
    """

    def __init__(self, data: bytes, name: str) -> None:
        self._next_event = _Parser(data).get_event
        self._name = name
        self._anchors: dict[str, _Anchor] = {}
        self._written = 0
        self._expanded = 0
        self._deepest = 0  # The greatest depth reached inside the node that is being read.

    def document(self) -> Node:
        """Return the root of the file's one document. Further documents are allowed only if they are empty."""
        self._next_event()  # The stream starts.
        if isinstance(self._next_event(), yaml.StreamEndEvent):
            return Node("", self._name, 1, plain=True)
        root = self._node(self._next_event(), 0)
        self._next_event()  # The document ends.
        while not isinstance(self._next_event(), yaml.StreamEndEvent):
            extra = self._node(self._next_event(), 0)
            if not extra.is_null:
                raise ConfigError(extra, "a second YAML document starts here. Remove the '---' above it.")
            self._next_event()
        return root

    def _node(self, event: Any, depth: int, line: int = 0) -> Node:
        """Return the node that starts with `event`. `line` is the line of its key, if it has one."""
        line = line or event.start_mark.line + 1
        kind = type(event)
        self._written += 1
        if self._written > MAX_WRITTEN_VALUES:
            raise self._error(line, f"the file passes the limit of {MAX_WRITTEN_VALUES:,} keys and values.")
        # Most events are simple scalars, which need none of the bookkeeping for tags, anchors and depth below.
        if kind is yaml.ScalarEvent and not (event.tag or event.anchor):
            self._expanded += 1 + len(event.value) // _CHARACTERS_PER_VALUE
            if self._expanded > MAX_EXPANDED_VALUES:
                raise self._error(line, _TOO_MANY)
            return Node(event.value, self._name, line, plain=not event.style)
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, depth, line)
        if event.tag not in _PLAIN_TAGS:
            raise self._error(line, f"YAML takes {event.tag!r} for a tag. Put quotes around the value.")
        size_before = self._expanded
        deepest_before = self._deepest
        self._deepest = depth
        if kind is yaml.ScalarEvent:
            self._grow(1 + len(event.value) // _CHARACTERS_PER_VALUE, depth, line)
            node = Node(event.value, self._name, line, plain=not event.style and not event.tag)
        else:
            self._grow(1, depth + 1, line)
            self._deepest = depth + 1
            members = self._items(depth + 1) if kind is yaml.SequenceStartEvent else self._mapping(depth + 1)
            node = Node(members, self._name, line)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(node, self._expanded - size_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _alias(self, anchor: str, depth: int, line: int) -> Node:
        """Return the anchor's value, which counts against the limits as if it were written out here."""
        if anchor not in self._anchors:
            raise self._error(line, f"no finished anchor &{anchor} stands above. If *{anchor} is text, quote it.")
        node, size, height = self._anchors[anchor]
        self._grow(size, depth + height, line)
        self._deepest = max(self._deepest, depth + height)
        return Node(node.value, self._name, line, node.plain)

    def _items(self, depth: int) -> list[Node]:
        """Read the items of a list, up to its end."""
        items = []
        while type(event := self._next_event()) is not yaml.SequenceEndEvent:
            items.append(self._node(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Node]:
        """Read the members of a mapping, up to its end."""
        members: dict[str, Node] = {}
        while type(event := self._next_event()) is not yaml.MappingEndEvent:
            key = self._node(event, depth)
            if not isinstance(key.value, str):
                raise ConfigError(key, "a key must be text. If this is a value, put quotes around it.")
            if first := members.get(key.value):
                raise ConfigError(key, f"the key {key.value!r} is repeated; it first stands on line {first.line}.")
            members[key.value] = self._node(self._next_event(), depth, key.line)
        return _merged(members) if "<<" in members else members

    def _grow(self, size: int, depth: int, line: int) -> None:
        """Count `size` more values at this depth, and raise `ConfigError` if that passes a limit."""
        self._expanded += size
        if depth > MAX_DEPTH:
            raise self._error(line, _TOO_DEEP)
        if self._expanded > MAX_EXPANDED_VALUES:
            raise self._error(line, _TOO_MANY)

    def _error(self, line: int, message: str) -> ConfigError:
        return ConfigError(Node("", self._name, line), message)


def _merged(members: dict[str, Node]) -> dict[str, Node]:
    """Apply YAML's merge key `<<`. The mapping's own keys win, and among merged mappings the first listed wins."""
    merge = members.pop("<<")
    inherited: dict[str, Node] = {}
    for source in reversed(merge.as_list()):
        if not isinstance(source.value, dict):
            raise ConfigError(merge, "'<<' takes a mapping or a list of mappings, such as '<<: *base'.")
        inherited |= source.value
    return inherited | members
