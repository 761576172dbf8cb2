"""Finds what is left of a secret after a tool has cut the text around it short, as pytest does with a long `repr`."""

import os
import re
from collections.abc import Iterator

from lanes.secrets.encodings import SHORTEST_PART, parts
from lanes.secrets.multi_search import MultiSearch, Span

# What tools put in place of the text that they leave out. The last one is unittest's.
_ELLIPSIS = rb"\.\.\.|\xe2\x80\xa6|\[\d{1,9} chars\]"
_BEGUN_ELLIPSIS = rb"(?:\.\.?|\xe2\x80?|\[\d{0,9}(?: c?h?a?r?s?)?)\Z"
_MAX_ELLIPSIS_LENGTH = 17
_SHORTEST_VALUE = 12
# Many secrets start alike, and documentation shows that start before an ellipsis, as in "postgres://...".
_COMMON_START = rb"[\w+]+://|-----[A-Z ]+-----|eyJ[\w-]+\.|sk-[a-z]+-(?:[a-z]+\d\d-)?|github_pat_|[rs]k_(?:live|test)_|"


class TruncatedSecrets:
    """A piece of a secret counts if each of its ends is either the secret's own end or an ellipsis."""

    def __init__(self) -> None:
        self.anchors: set[tuple[bytes, int, bytes]] = set()  # bytes to search for, their offset, and their secret
        self._secrets = MultiSearch()

    @property
    def longest(self) -> int:
        return self._secrets.longest + 2 * _MAX_ELLIPSIS_LENGTH

    def add(self, value: str) -> None:
        for text in (*parts(value), repr(value.strip())[1:-1]):
            secret = os.fsencode(text)
            if len(secret) < _SHORTEST_VALUE or b"\n" in secret:
                continue
            self._secrets.add([secret])
            size = len(secret)
            common = re.match(_COMMON_START, secret)
            head_end = min(size, max(SHORTEST_PART, common.end() + 4 if common else 0))
            # The middle anchor is for pytest's summary, which cuts the 12 or 13 last characters that it kept again.
            for start, end in ((head_end - SHORTEST_PART, head_end), (size - 12, size - 5), (size - 8, size)):
                self.anchors.add((secret[start:end], start, secret))

    def find(self, data: bytes) -> Iterator[Span]:
        """Yield each piece together with its ellipses."""
        for anchor, offset, secret in self.anchors:
            position = -1
            while (position := data.find(anchor, position + 1)) >= 0:
                start = _piece_start(data, position, secret[:offset])
                end = _piece_end(data, position + len(anchor), secret[offset + len(anchor) :])
                if start is not None and end is not None:
                    yield start, end

    def begun(self, data: bytes) -> int:
        """Return the length of the longest end of `data` that more data could turn into a piece."""
        if not self.anchors:
            return 0
        data = data[-self.longest :]
        start = self._open_piece(data)
        if ellipsis := re.compile(_BEGUN_ELLIPSIS).search(data, max(0, len(data) - _MAX_ELLIPSIS_LENGTH)):
            start = min(start, self._open_piece(data[: ellipsis.start()]))
        return len(data) - start

    def _open_piece(self, data: bytes) -> int:
        """Return where a piece starts that reaches the end of `data`, or the length of `data` if there is none."""
        start = len(data) - self._secrets.begun(data)
        last = re.fullmatch(rb"(?s).*(%s)(.*)" % _ELLIPSIS, data)
        if last and any(last[2] in secret for secret in self._secrets.all):
            return min(start, last.start(1))
        return start


def _common_length(found: bytes, expected: bytes) -> int:
    return next((index for index, byte in enumerate(found) if byte != expected[index]), len(found))


def _piece_start(data: bytes, position: int, expected: bytes) -> int | None:
    """Follow `expected` backward from `position`, to its start or to the start of an ellipsis."""
    found = data[max(0, position - len(expected)) : position]
    start = position - _common_length(found[::-1], expected[::-1])
    if found == expected:
        return start
    for edge in (start + 1, start):  # the secret may have a dot just where the ellipsis ends
        if ellipsis := re.compile(rb"(?:%s)\Z" % _ELLIPSIS).search(data, max(0, edge - _MAX_ELLIPSIS_LENGTH), edge):
            return ellipsis.start()
    return None


def _piece_end(data: bytes, position: int, expected: bytes) -> int | None:
    """Follow `expected` from `position`, to its end or to the end of an ellipsis."""
    found = data[position : position + len(expected)]
    end = position + _common_length(found, expected)
    if found == expected:
        return end
    for edge in (end - 1, end):  # the secret may have a dot just where the ellipsis starts
        if ellipsis := re.compile(_ELLIPSIS).match(data, edge):
            return ellipsis.end()
    return None
