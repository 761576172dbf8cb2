"""Searches for several byte strings at once, including one that is cut off at the end of the data."""

from collections.abc import Iterable, Iterator

Span = tuple[int, int]  # The start and the end of a match.

_PREFIX_LENGTH = 4


class MultiSearch:
    """A set of byte strings, called needles, to search for."""

    def __init__(self) -> None:
        self.all: set[bytes] = set()
        self.longest = 0  # The length of the longest needle.
        self._prefixes: set[bytes] = set()  # The needles' proper prefixes of up to `_PREFIX_LENGTH` bytes.

    def add(self, needles: Iterable[bytes]) -> None:
        for needle in needles:
            self.all.add(needle)
            self._prefixes.update(needle[:size] for size in range(1, min(len(needle), _PREFIX_LENGTH + 1)))
            self.longest = max(self.longest, len(needle))

    def find(self, data: bytes) -> Iterator[Span]:
        """Yield the span of every occurrence of a needle, including occurrences that overlap."""
        for needle in self.all:
            start = -1
            while (start := data.find(needle, start + 1)) >= 0:
                yield start, start + len(needle)

    def partial_match_length(self, data: bytes) -> int:
        """Return the length of the longest suffix of `data` that is the start of a needle, but not the whole needle."""
        sizes = range(1, min(_PREFIX_LENGTH, len(data)) + 1)
        longest = max((size for size in sizes if data[-size:] in self._prefixes), default=0)
        for needle in self.all:
            start = data.find(needle[:_PREFIX_LENGTH], max(0, len(data) - len(needle) + 1))
            while start >= 0 and not needle.startswith(data[start:]):
                start = data.find(needle[:_PREFIX_LENGTH], start + 1)
            if start >= 0:
                longest = max(longest, len(data) - start)
        return longest
