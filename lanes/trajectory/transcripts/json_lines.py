"""Events from a file of JSON lines."""

import re
from collections.abc import Iterator
from typing import IO

from msgspec import Struct

from lanes.trajectory.json_values import Object, parse_json
from lanes.trajectory.transcripts.mcp_startup import find_server_failure

MAX_LINE_LENGTH = 256 * 1024 * 1024

_OBJECT_START = re.compile(rb'\{\s*"')
_PART_OF_AN_EVENT = re.compile(rb'"(?:type|jsonrpc|parentUuid|tool|tool_call|sessionUpdate)"\s*:')


class TooLarge(Exception):
    def __init__(self) -> None:
        super().__init__(f"one event is larger than {MAX_LINE_LENGTH >> 20} MB, the most that Lanes reads")


class Noise(Struct):
    """Something that is no event."""

    text: str
    damage: str = ""  # set where it may once have been one
    cut_off: bool = False  # the file ends inside it


def read_lines(file: IO[bytes]) -> Iterator[Object | Noise]:
    # Bytes, because only LF ends a line: U+2028 and its like are legal inside JSON text.
    number = 0
    while line := file.readline(MAX_LINE_LENGTH + 1):
        number += 1
        if len(line) > MAX_LINE_LENGTH:
            raise TooLarge
        if not line.isspace():
            # No name may refer to a line or its event for longer than it must: each can take 50 MB.
            parsed = _parse(line, number)
            del line
            while parsed:
                yield parsed.pop(0)


def _parse(line: bytes, number: int) -> list[Object | Noise]:
    # What comes before an event on its line is a byte-order mark, a time stamp or a progress bar.
    if start := _OBJECT_START.search(line):
        try:
            event: Object = parse_json(line[start.start() :])
        except ValueError:
            pass
        else:
            if not _PART_OF_AN_EVENT.search(line, 0, start.start()):
                # Gemini CLI reports a server's fault without a line break.
                before = line[: min(start.start(), 1_000)].decode(errors="replace")
                return [Noise(before), event] if find_server_failure(before) else [event]
    text = line[:10_000].decode("utf-8-sig", errors="replace").strip()
    if text.startswith("{") and not line.endswith(b"\n") and (start or len(text) == 1):
        return [Noise(text, f"it ends in the middle of line {number}", cut_off=True)]
    return [Noise(text, f"line {number} is a damaged event" if _PART_OF_AN_EVENT.search(line) else "")]
