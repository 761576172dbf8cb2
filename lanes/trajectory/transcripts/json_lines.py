"""Streams events out of a file that has one JSON object on each line, possibly mixed with other output."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from msgspec import Struct

from lanes.trajectory.json_values import Object, as_object, parse_json
from lanes.trajectory.transcripts.mcp_startup import find_server_failure

MAX_LINE_LENGTH = 256 * 1024 * 1024

_OBJECT_START = re.compile(rb'\{\s*"')
_EVENT_KEY = re.compile(rb'"(?:type|jsonrpc|parentUuid|tool|tool_call|sessionUpdate)"\s*:')


class TooLarge(Exception):
    """One event in the transcript is larger than `MAX_LINE_LENGTH`."""

    def __init__(self) -> None:
        super().__init__(f"one event is larger than {MAX_LINE_LENGTH >> 20} MB, the most that Lanes reads")


class Noise(Struct):
    """Text in a transcript that is not a JSON event, such as a log line or an event that is damaged."""

    text: str
    damage: str = ""  # If the text may be a damaged event, this describes the damage.
    cut_off: bool = False  # Whether the file ends in the middle of this event.


def read_lines(file: IO[bytes]) -> Iterator[Object | Noise]:
    """Yield the event on each line of a file, or `Noise` for a line that has none.

    The file is read as bytes, so that only LF ends a line. Unicode's other line separators are legal inside JSON
    strings.
    """
    number = 0
    while line := file.readline(MAX_LINE_LENGTH + 1):
        number += 1
        if len(line) > MAX_LINE_LENGTH:
            raise TooLarge
        if not line.isspace():
            # A line and its event can each take 50 MB, so no variable keeps either alive while the next is read.
            parsed = _parse_line(line, number)
            del line
            while parsed:
                yield parsed.pop(0)


def lines_with_events(path: Path) -> Iterator[tuple[bytes, Object]]:
    """Yield each line of a file as it is, together with its event. A line that has none gets an empty object."""
    with path.open("rb") as file:
        while line := file.readline(MAX_LINE_LENGTH):
            yield line, as_object(_parse_line(line, 0)[-1])


def _parse_line(line: bytes, number: int) -> list[Object | Noise]:
    """Return a list with the line's JSON event, or with `Noise` if the line has none.

    If text before the event reports a failed MCP server, the list has that text as `Noise` and then the event.
    """
    # An event may come after a byte-order mark, a timestamp or a progress bar on the same line.
    start = _OBJECT_START.search(line)
    if start:
        try:
            event: Object = parse_json(line[start.start() :])
        except ValueError:
            pass
        else:
            if not _EVENT_KEY.search(line, 0, start.start()):
                # Gemini CLI prints no line break after it reports a failed server.
                before = line[: min(start.start(), 1_000)].decode(errors="replace")
                if find_server_failure(before):
                    return [Noise(before), event]
                return [event]
    text = line[:10_000].decode("utf-8-sig", errors="replace").strip()
    starts_like_an_event = text == "{" or (text.startswith("{") and start is not None)
    if starts_like_an_event and not line.endswith(b"\n"):
        return [Noise(text, f"it ends in the middle of line {number}", cut_off=True)]
    if _EVENT_KEY.search(line):
        return [Noise(text, f"line {number} is a damaged event")]
    return [Noise(text)]
