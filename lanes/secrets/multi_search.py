"""A set of byte strings to find, whole or just begun."""

from collections.abc import Iterable, Iterator

Span = tuple[int, int]

_HEAD = 4


class MultiSearch:
    def __init__(self) -> None:
        self.all: set[bytes] = set()
        self.longest = 0
        self._heads: set[bytes] = set()  # their beginnings, up to _HEAD bytes

    def add(self, needles: Iterable[bytes]) -> None:
        for needle in needles:
            self.all.add(needle)
            self._heads.update(needle[:size] for size in range(1, min(len(needle), _HEAD + 1)))
            self.longest = max(self.longest, len(needle))

    def find(self, data: bytes) -> Iterator[Span]:
        """Every occurrence, also those that overlap."""
        for needle in self.all:
            start = -1
            while (start := data.find(needle, start + 1)) >= 0:
                yield start, start + len(needle)

    def begun(self, data: bytes) -> int:
        """The length of the longest end of `data` that is the start of a needle, but not all of it."""
        sizes = range(1, min(_HEAD, len(data)) + 1)
        longest = max((size for size in sizes if data[-size:] in self._heads), default=0)
        for needle in self.all:
            start = data.find(needle[:_HEAD], max(0, len(data) - len(needle) + 1))
            while start >= 0 and not needle.startswith(data[start:]):
                start = data.find(needle[:_HEAD], start + 1)
            if start >= 0:
                longest = max(longest, len(data) - start)
        return longest
