"""Finds what is left of a secret after a tool has cut the text around it short, as pytest does with a long `repr`."""

import os
import re
from collections.abc import Iterator

from lanes.secrets.encodings import MIN_FRAGMENT_LENGTH, secret_parts
from lanes.secrets.multi_search import MultiSearch, Span

# Tools put "...", "…" or, as unittest does, "[12 chars]" in place of the text that they leave out.
_ELLIPSIS = rb"\.\.\.|\xe2\x80\xa6|\[\d{1,9} chars\]"
# This matches the start of such an ellipsis at the end of the data.
_PARTIAL_ELLIPSIS = rb"(?:\.\.?|\xe2\x80?|\[\d{0,9}(?: c?h?a?r?s?)?)\Z"
_MAX_ELLIPSIS_LENGTH = 17
_MIN_SECRET_LENGTH = 12
# Many secrets start alike, and documentation shows that start before an ellipsis, as in "postgres://...".
_COMMON_START = rb"[\w+]+://|-----[A-Z ]+-----|eyJ[\w-]+\.|sk-[a-z]+-(?:[a-z]+\d\d-)?|github_pat_|[rs]k_(?:live|test)_|"


class TruncatedSecrets:
    """Finds parts of secrets next to an ellipsis, such as "ghp_a1b2c3d4..." in a message that was cut short.

    A part matches only if, on each side, it either reaches the end of the secret or meets an ellipsis.
    """

    def __init__(self) -> None:
        # Each anchor is a few bytes of a secret to search for, their offset in the secret, and the secret.
        self.anchors: set[tuple[bytes, int, bytes]] = set()
        self._secrets = MultiSearch()

    @property
    def longest(self) -> int:
        """The greatest length of a match, with an ellipsis at each end."""
        return self._secrets.longest + 2 * _MAX_ELLIPSIS_LENGTH

    def add(self, value: str) -> None:
        """Add a secret to search for.

        The search looks for a few bytes near its start and its end, called anchors. Each line of the secret gets its
        own.
        """
        for text in (*secret_parts(value), repr(value.strip())[1:-1]):
            secret = os.fsencode(text)
            if len(secret) < _MIN_SECRET_LENGTH or b"\n" in secret:
                continue
            self._secrets.add([secret])
            size = len(secret)
            common = re.match(_COMMON_START, secret)
            common_length = common.end() if common else 0
            # The first anchor reaches four bytes past the start that many secrets share.
            head_end = min(size, max(MIN_FRAGMENT_LENGTH, common_length + 4))
            # pytest keeps the last 12 or 13 characters of a long value, and its summary line may cut off the end of
            # those too. The second anchor finds what is then left.
            for start, end in ((head_end - MIN_FRAGMENT_LENGTH, head_end), (size - 12, size - 5), (size - 8, size)):
                self.anchors.add((secret[start:end], start, secret))

    def find(self, data: bytes) -> Iterator[Span]:
        """Yield the start and end of each part of a secret in `data`, including the ellipses next to it."""
        for anchor, offset, secret in self.anchors:
            position = -1
            while (position := data.find(anchor, position + 1)) >= 0:
                start = _fragment_start(data, position, secret[:offset])
                end = _fragment_end(data, position + len(anchor), secret[offset + len(anchor) :])
                if start is not None and end is not None:
                    yield start, end

    def partial_match_length(self, data: bytes) -> int:
        """Return the length of the longest suffix of `data` that more data could turn into a match."""
        if not self.anchors:
            return 0
        data = data[-self.longest :]
        start = self._unfinished_fragment_start(data)
        if ellipsis := re.compile(_PARTIAL_ELLIPSIS).search(data, max(0, len(data) - _MAX_ELLIPSIS_LENGTH)):
            start = min(start, self._unfinished_fragment_start(data[: ellipsis.start()]))
        return len(data) - start

    def _unfinished_fragment_start(self, data: bytes) -> int:
        """Return where a fragment starts that reaches the end of `data`, or the length of `data` if there is none."""
        start = len(data) - self._secrets.partial_match_length(data)
        last = re.fullmatch(rb"(?s).*(%s)(.*)" % _ELLIPSIS, data)
        if last and any(last[2] in secret for secret in self._secrets.all):
            return min(start, last.start(1))
        return start


def _common_prefix_length(actual: bytes, expected: bytes) -> int:
    for index, byte in enumerate(actual):
        if byte != expected[index]:
            return index
    return len(actual)


def _fragment_start(data: bytes, position: int, expected: bytes) -> int | None:
    """Match `expected` backward from `position`. Return where it starts, or where an ellipsis that cuts it starts.

    Return None if the data differs from `expected` without an ellipsis.
    """
    actual = data[max(0, position - len(expected)) : position]
    start = position - _common_prefix_length(actual[::-1], expected[::-1])
    if actual == expected:
        return start
    for edge in (start + 1, start):  # The secret may have a dot just where the ellipsis ends.
        if ellipsis := re.compile(rb"(?:%s)\Z" % _ELLIPSIS).search(data, max(0, edge - _MAX_ELLIPSIS_LENGTH), edge):
            return ellipsis.start()
    return None


def _fragment_end(data: bytes, position: int, expected: bytes) -> int | None:
    """Match `expected` forward from `position`. Return where it ends, or where an ellipsis that cuts it ends.

    Return None if the data differs from `expected` without an ellipsis.
    """
    actual = data[position : position + len(expected)]
    end = position + _common_prefix_length(actual, expected)
    if actual == expected:
        return end
    for edge in (end - 1, end):  # The secret may have a dot just where the ellipsis starts.
        if ellipsis := re.compile(_ELLIPSIS).match(data, edge):
            return ellipsis.end()
    return None
