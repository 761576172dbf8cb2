"""Service messages. TeamCity finds them anywhere in a line, so all other text travels inside one, escaped."""

import re
from collections.abc import Iterable
from typing import TextIO

_SPECIAL = re.compile(r"[|'\[\]]|[^ -~]")
_ESCAPES = {"|": "||", "'": "|'", "[": "|[", "]": "|]", "\n": "|n", "\r": "|r"}


def escape(text: str) -> str:
    """To ASCII, which means the same whatever encoding the agent reads."""
    return _SPECIAL.sub(lambda found: _ESCAPES.get(found[0]) or _code_units(found[0]), text)


def _code_units(character: str) -> str:
    return "|0x" + character.encode("utf-16-be", "replace").hex(" ", 2).replace(" ", "|0x")


class Flow:
    """Messages that belong together, however they interleave with others. The build's own flow has no id."""

    def __init__(self, stream: TextIO, flow_id: str = "") -> None:
        self._stream = stream
        self._ending = f" flowId='{escape(flow_id)}']\n" if flow_id else "]\n"

    def send(self, kind: str, /, **attributes: object) -> None:
        listed = "".join([f" {key}='{escape(str(value))}'" for key, value in attributes.items()])
        self._stream.write(f"##teamcity[{kind}{listed}{self._ending}")

    def text(self, lines: Iterable[object], status: str = "NORMAL") -> None:
        for line in lines:
            self.send("message", text=line, status=status)

    def publish(self, source: str, target: str) -> None:
        self._stream.write(f"##teamcity[publishArtifacts '{escape(f'{source} => {target}')}']\n")
