"""Events from a JSON document, which is read piece by piece because it may not fit in memory."""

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


def read_document(file: IO[bytes], parts: dict[str, str], only_first: bool = False) -> Iterator[Object | Noise]:
    """Yields `{name: value}` for each value at one of the paths in `parts`, such as `.messages[]`.

    A document that has none of them gives `{"unread": its members}`, with only the last item of each list.
    """
    scanner = _Scanner(file)
    try:
        while True:
            skipped = scanner.skip_to_document()
            yield from (Noise(line) for line in skipped.lstrip("\ufeff").splitlines() if line.strip())
            if not scanner.peek():
                return
            scanner.skipped, has_parts = {}, False
            for part in scanner.walk("", parts):
                has_parts = True
                yield part
            if not has_parts:
                yield {"unread": repair_unicode(scanner.skipped)}
            if only_first:
                return
    except (ValueError, RecursionError):
        yield Noise("", "its JSON is cut off or damaged", cut_off=True)


class _Scanner:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self._parse = json.JSONDecoder(parse_constant=str).raw_decode
        self._text = ""
        self._at = 0
        self.skipped: Object = {}  # the last value at each path that is not asked for

    def skip_to_document(self) -> str:
        """Returns the first part of the text that it skipped."""
        skipped = ""
        while not (start := _DOCUMENT_START.search(self._text[self._at :])):
            keep = max(self._at, len(self._text) - 1024)  # a start may lie across two chunks
            skipped, self._at = (skipped + self._text[self._at : keep])[:CHUNK], keep
            if not self._fill():
                skipped, self._at = skipped + self._text[self._at :], len(self._text)
                return skipped
        skipped += self._text[self._at : self._at + start.end()]
        self._at += start.end()
        return skipped

    def walk(self, path: str, parts: dict[str, str]) -> Iterator[Object]:
        opener = self.peek()
        if path in parts:
            yield {parts[path]: repair_unicode(self._value())}
        elif opener == "[":
            for _ in self._members("]"):
                yield from self.walk(f"{path}[]", parts)
        elif opener == "{" and any(part.startswith(f"{path}.") for part in parts):
            for _ in self._members("}"):
                key = self._value()
                self._take(":")
                yield from self.walk(f"{path}.{key}", parts)
        else:
            self.skipped[path.lstrip(".").replace("[]", "")] = self._value()

    def peek(self) -> str:
        while True:
            self._at = space.end() if (space := _SPACE.match(self._text, self._at)) else self._at
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def _members(self, closer: str) -> Iterator[None]:
        self._take("[{")
        if self.peek() == closer:
            self._take(closer)
            return
        yield
        while self._take(f",{closer}") == ",":
            yield

    def _take(self, expected: str) -> str:
        found = self.peek()
        if not found or found not in expected:
            raise ValueError(f"expected one of {expected}")
        self._at += 1
        return found

    def _value(self) -> Json:
        self.peek()
        while True:
            try:
                value, end = self._parse(self._text, self._at)
            except json.JSONDecodeError as error:
                at_the_end = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if not (at_the_end and self._fill()):
                    raise
            else:
                if end < len(self._text) - 16 or not self._fill():  # a number may go on in the next chunk
                    self._at = end
                    return value

    def _fill(self) -> bool:
        held = len(self._text) - self._at
        if held > MAX_LINE_LENGTH:
            raise TooLarge
        if data := self._file.read(max(CHUNK, held // 4)):
            self._text, self._at = self._text[self._at :] + self._decode(data), 0
        return bool(data)
