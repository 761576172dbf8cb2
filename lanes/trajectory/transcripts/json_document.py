"""Streams events out of a JSON document, which may be too large to fit in memory."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO

from lanes.trajectory.json_values import Json, Object, repair_unicode
from lanes.trajectory.transcripts.json_lines import MAX_LINE_LENGTH, Noise, TooLarge

CHUNK = 256 * 1024

_DOCUMENT_START = re.compile(r'^\ufeff?[ \t]*(?=\{\s*"|\[\s*\{)', re.MULTILINE)
_SPACE = re.compile(r"\s*")
# A token that lies within this many characters of the buffer's end, such as a number, may continue in the next chunk.
_TOKEN_MARGIN = 16


def read_document(file: IO[bytes], event_paths: dict[str, str], only_first: bool = False) -> Iterator[Object | Noise]:
    """Yield the events of each JSON document in a file, and any text around the documents as `Noise`.

    `event_paths` maps paths such as `.messages[]` to names, and each value at such a path is yielded as `{name:
    value}`. A document that has none of these paths is yielded as one event, `{"unread": its values}`, which keeps only
    the last item of each list. With `only_first`, reading stops after the first document.
    """
    scanner = _Scanner(file)
    try:
        while True:
            skipped_text = scanner.skip_to_document()
            for line in skipped_text.lstrip("\ufeff").splitlines():
                if line.strip():
                    yield Noise(line)
            if not scanner.peek():
                return
            scanner.skipped_values = {}
            has_events = False
            for event in scanner.walk("", event_paths):
                has_events = True
                yield event
            if not has_events:
                yield {"unread": repair_unicode(scanner.skipped_values)}
            if only_first:
                return
    except (ValueError, RecursionError):
        yield Noise("", "its JSON is cut off or damaged", cut_off=True)


class _Scanner:
    """An incremental JSON parser that buffers only one value, or one chunk of the file, at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self._parse = json.JSONDecoder(parse_constant=str).raw_decode
        self._text = ""
        self._position = 0
        self.skipped_values: Object = {}  # The last value at each path that holds no events.

    def skip_to_document(self) -> str:
        """Advance to the next line on which a JSON document starts. Return the skipped text, cut short if long."""
        skipped = ""
        while not (start := _DOCUMENT_START.search(self._text[self._position :])):
            # The buffer's end is searched again, because a document's start may lie across two chunks.
            keep_from = max(self._position, len(self._text) - 1024)
            skipped = (skipped + self._text[self._position : keep_from])[:CHUNK]
            self._position = keep_from
            if not self._read_chunk():
                self._position = len(self._text)
                return skipped + self._text[keep_from:]
        skipped += self._text[self._position : self._position + start.end()]
        self._position += start.end()
        return skipped

    def walk(self, path: str, event_paths: dict[str, str]) -> Iterator[Object]:
        """Parse the next value, which is at `path` in its document, and yield the events in it."""
        next_character = self.peek()
        if path in event_paths:
            yield {event_paths[path]: repair_unicode(self._parse_value())}
        elif next_character == "[":
            for _ in self._members("]"):
                yield from self.walk(f"{path}[]", event_paths)
        elif next_character == "{" and any(event_path.startswith(f"{path}.") for event_path in event_paths):
            for _ in self._members("}"):
                key = self._parse_value()
                self._consume(":")
                yield from self.walk(f"{path}.{key}", event_paths)
        else:
            self.skipped_values[path.lstrip(".").replace("[]", "")] = self._parse_value()

    def peek(self) -> str:
        """Skip white space, and return the next character without consuming it. At the end of the file, return ""."""
        while True:
            if space := _SPACE.match(self._text, self._position):
                self._position = space.end()
            if self._position < len(self._text) or not self._read_chunk():
                return self._text[self._position : self._position + 1]

    def _members(self, closing_bracket: str) -> Iterator[None]:
        """Consume the brackets and commas of a list or an object, and yield each time a member is next."""
        self._consume("[{")
        if self.peek() == closing_bracket:
            self._consume(closing_bracket)
            return
        yield
        while self._consume(f",{closing_bracket}") == ",":
            yield

    def _consume(self, expected: str) -> str:
        """Consume and return the next character. Raise `ValueError` unless it is one of `expected`."""
        character = self.peek()
        if not character or character not in expected:
            raise ValueError(f"expected one of {expected}")
        self._position += 1
        return character

    def _parse_value(self) -> Json:
        """Parse the next value completely, reading as many chunks as that takes."""
        self.peek()
        while True:
            try:
                value, end = self._parse(self._text, self._position)
            except json.JSONDecodeError as error:
                at_the_end = error.pos > len(self._text) - _TOKEN_MARGIN or error.msg.startswith("Unterminated")
                if not (at_the_end and self._read_chunk()):
                    raise
            else:
                if end < len(self._text) - _TOKEN_MARGIN or not self._read_chunk():
                    self._position = end
                    return value

    def _read_chunk(self) -> bool:
        """Drop the parsed text from the buffer, and add the next chunk. Return False at the end of the file."""
        unparsed_length = len(self._text) - self._position
        if unparsed_length > MAX_LINE_LENGTH:
            raise TooLarge
        if data := self._file.read(max(CHUNK, unparsed_length // 4)):
            self._text = self._text[self._position :] + self._decode(data)
            self._position = 0
        return bool(data)
