"""Defines the untyped form of the config, in which every value knows the file and line that it came from."""

from msgspec import Struct

from lanes.errors import UsageError


class Node(Struct, frozen=True, gc=False):
    """One value of the config: text, a list of nodes, or a mapping of names to nodes."""

    value: "str | list[Node] | dict[str, Node]"
    file: str
    line: int  # For a value in a mapping, this is the line of its key.
    plain: bool = False  # The text had no quotes, so it may stand for a number or for null.

    @property
    def is_null(self) -> bool:
        """Whether the value is empty or spells YAML's null, without quotes."""
        return self.plain and self.value in ("", "~", "null", "Null", "NULL")

    def holding(self, value: "str | list[Node] | dict[str, Node]") -> "Node":
        """Return a node that has this node's file and line, but another value."""
        return Node(value, self.file, self.line)

    def as_list(self) -> "list[Node]":
        """Return the items of a list, or else a list of this one node."""
        return self.value if isinstance(self.value, list) else [self]


class ConfigError(UsageError):
    """A mistake in the config. Its message starts with the file and line of `node`."""

    def __init__(self, node: Node, message: str) -> None:
        super().__init__(f"{node.file}:{node.line}: {message}")
        self.node = node
        self.message = message
