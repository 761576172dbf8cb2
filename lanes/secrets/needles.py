"""Finds many byte strings in much data, quickly."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ahocorasick_rs import BytesAhoCorasick

Span = tuple[int, int]

LARGE = 1 << 14  # in less data than this, one search for each needle is cheaper than importing the library
_BATCH = 48  # with many more, the library gives up its vector instructions and is twenty times slower
_SPARSE = 1 << 10  # bytes between hits, below which one look at everything is cheaper than one at each
_HEAD = 4


class Needles:
    def __init__(self) -> None:
        self._needles: set[bytes] = set()
        self._heads: set[bytes] = set()  # their beginnings, up to _HEAD bytes
        self._batches: list[tuple[list[bytes], BytesAhoCorasick]] = []
        self.longest = 0

    def add(self, needles: Iterable[bytes]) -> None:
        self._batches = []
        for needle in needles:
            self._needles.add(needle)
            self._heads.update(needle[:size] for size in range(1, min(len(needle), _HEAD + 1)))
            self.longest = max(self.longest, len(needle))

    def __bool__(self) -> bool:
        return bool(self._needles)

    def may_be_in(self, data: bytes) -> bool:
        """False only for large data, where it pays to know."""
        return len(data) < LARGE or any(search.find_matches_as_indexes(data) for _, search in self._searches())

    def find(self, data: bytes) -> Iterator[Span]:
        """Every occurrence, also those that overlap."""
        if len(data) < LARGE:
            yield from _find(self._needles, data, 0, len(data))
            return
        for batch, search in self._searches():
            # The quick search leaves out only an occurrence that starts inside another one.
            hits = [(start, end) for _, start, end in search.find_matches_as_indexes(data)]
            for start, end in hits if len(hits) * _SPARSE < len(data) else [(0, len(data))]:
                yield from _find(batch, data, start, end)

    def begun(self, data: bytes) -> int:
        """The length of the longest end of `data` that is the start of a needle, but not all of it."""
        sizes = range(1, min(_HEAD, len(data)) + 1)
        longest = max((size for size in sizes if data[-size:] in self._heads), default=0)
        for needle in self._needles:
            start = data.find(needle[:_HEAD], max(0, len(data) - len(needle) + 1))
            while start >= 0 and not needle.startswith(data[start:]):
                start = data.find(needle[:_HEAD], start + 1)
            if start >= 0:
                longest = max(longest, len(data) - start)
        return longest

    def _searches(self) -> list[tuple[list[bytes], BytesAhoCorasick]]:
        if not self._batches:
            from ahocorasick_rs import BytesAhoCorasick, MatchKind

            needles = sorted(self._needles, key=len)  # a short one slows its whole batch
            batches = (needles[start : start + _BATCH] for start in range(0, len(needles), _BATCH))
            self._batches = [(batch, BytesAhoCorasick(batch, MatchKind.LeftmostFirst)) for batch in batches]
        return self._batches


def _find(needles: Iterable[bytes], data: bytes, first: int, end: int) -> Iterator[Span]:
    """The occurrences that start in `data[first:end]`."""
    for needle in needles:
        start = first - 1
        while (start := data.find(needle, start + 1, end + len(needle) - 1)) >= 0:
            yield start, start + len(needle)
