"""Untyped values that know where they were typed."""

from msgspec import Struct

from lanes.errors import UsageError


class Node(Struct, frozen=True, gc=False):
    value: "str | list[Node] | dict[str, Node]"
    file: str
    line: int  # of its key, where it has one
    plain: bool = False  # unquoted, so it may spell a number or a null

    @property
    def is_null(self) -> bool:
        return self.plain and self.value in ("", "~", "null", "Null", "NULL")

    def holding(self, value: "str | list[Node] | dict[str, Node]") -> "Node":
        return Node(value, self.file, self.line)


class ConfigError(UsageError):
    def __init__(self, node: Node, message: str) -> None:
        super().__init__(f"{node.file}:{node.line}: {message}")
        self.node, self.message = node, message
