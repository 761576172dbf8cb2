"""Writes TeamCity service messages, the `##teamcity[...]` lines through which a build reports to the server.

TeamCity recognizes a message anywhere in a line. So even ordinary text is sent escaped inside a message, where a job's
output cannot forge one. See https://www.jetbrains.com/help/teamcity/service-messages.html
"""

import re
from collections.abc import Iterable
from typing import TextIO

_NEEDS_ESCAPE = re.compile(r"[|'\[\]]|[^ -~]")
_ESCAPES = {"|": "||", "'": "|'", "[": "|[", "]": "|]", "\n": "|n", "\r": "|r"}


def escape(text: str) -> str:
    """Escape the text for use as a value in a service message.

    The result is ASCII, so it means the same in whichever encoding the agent reads the output.
    See https://www.jetbrains.com/help/teamcity/service-messages.html#Escaped+Values
    """
    if text.isascii() and text.isprintable():  # Nearly every value is, and this is several times faster.
        return text.replace("|", "||").replace("'", "|'").replace("[", "|[").replace("]", "|]")
    return _NEEDS_ESCAPE.sub(_escape_character, text)


def _escape_character(match: re.Match[str]) -> str:
    """Return the character's short escape if it has one, or else a `|0xXXXX` for each of its UTF-16 code units."""
    character = match[0]
    if character in _ESCAPES:
        return _ESCAPES[character]
    code_units = character.encode("utf-16-be", "replace").hex(" ", 2).split()
    return "".join(f"|0x{unit}" for unit in code_units)


class Flow:
    """Writes messages with one `flowId`, by which TeamCity keeps them together when several jobs' messages interleave.

    The build's main flow has no id. See https://www.jetbrains.com/help/teamcity/service-messages.html#Message+FlowId
    """

    def __init__(self, stream: TextIO, flow_id: str = "") -> None:
        self._stream = stream
        self._flow_attribute = f" flowId='{escape(flow_id)}'" if flow_id else ""

    def send(self, kind: str, /, **attributes: object) -> None:
        """Write the message `##teamcity[kind key='value' ...]`."""
        pairs = [f" {key}='{escape(str(value))}'" for key, value in attributes.items()]
        self._stream.write(f"##teamcity[{kind}{''.join(pairs)}{self._flow_attribute}]\n")

    def write_lines(self, lines: Iterable[object], status: str = "NORMAL") -> None:
        """Add the lines to the build log as plain text."""
        for line in lines:
            self.send("message", text=line, status=status)

    def publish_artifacts(self, source: str, target: str) -> None:
        """Tell TeamCity to upload the local folder `source` to the folder `target` of the build's artifacts."""
        rule = escape(f"{source} => {target}")
        self._stream.write(f"##teamcity[publishArtifacts '{rule}']\n")
