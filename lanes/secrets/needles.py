"""Finds many byte strings in much data, quickly."""

from collections.abc import Iterable, Iterator
from itertools import groupby

_SMALL = 4096  # in less data than this, a search is cheaper than ruling it out
_HEAD = 4
_STEM = 12


class Needles:
    def __init__(self) -> None:
        self._bytes: dict[bytes, list[int]] = {}  # each needle's distinct bytes; the one last found absent is first
        self._heads: set[bytes] = set()  # their beginnings, up to _HEAD bytes
        self.longest = 0

    def add(self, needles: Iterable[bytes]) -> None:
        for needle in needles:
            self._bytes[needle] = sorted(set(needle))
            self._heads.update(needle[:size] for size in range(1, min(len(needle), _HEAD + 1)))
            self.longest = max(self.longest, len(needle))

    def __bool__(self) -> bool:
        return bool(self._bytes)

    def possible(self, data: bytes, absent: set[int]) -> list[bytes]:
        """The needles whose bytes all occur in `data`. Adds to `absent` the bytes that it found missing.

        Looking for one byte is many times faster than looking for a string, and most output lacks some.
        """
        if len(data) < _SMALL:
            return list(self._bytes)
        possible = []
        for needle, wanted in self._bytes.items():
            if absent.isdisjoint(wanted):
                missing = next((byte for byte in wanted if byte not in data), None)
                if missing is None:
                    possible.append(needle)
                else:
                    absent.add(missing)
                    wanted.sort(key=missing.__ne__)
        return possible

    def begun(self, data: bytes) -> int:
        """The length of the longest end of `data` that is the start of a needle, but not all of it."""
        sizes = range(1, min(_HEAD, len(data)) + 1)
        longest = max((size for size in sizes if data[-size:] in self._heads), default=0)
        for needle in self._bytes:
            start = data.find(needle[:_HEAD], max(0, len(data) - len(needle) + 1))
            while start >= 0 and not needle.startswith(data[start:]):
                start = data.find(needle[:_HEAD], start + 1)
            if start >= 0:
                longest = max(longest, len(data) - start)
        return longest


def find(needles: Iterable[bytes], data: bytes) -> Iterator[tuple[int, int]]:
    """The forms of one value mostly start alike, so one search rules out all of them."""
    for stem, group in groupby(sorted(needles), lambda needle: needle[:_STEM]):
        alike = list(group)
        for needle in alike if len(alike) == 1 or stem in data else ():
            start = data.find(needle)
            while start >= 0:
                yield start, start + len(needle)
                start = data.find(needle, start + 1)
