"""Narrows much data down to the few stretches that are worth an exact search."""

import math
from collections.abc import Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, MatchKind

_BATCH = 48  # with many more, or just a few, the library gives up its vector instructions and is twenty times slower


class Sieve:
    def __init__(self, clues: Iterable[bytes], reach: int) -> None:
        """Whatever is sought holds a clue, and lies within `reach` of it."""
        clues = sorted(clues, key=len)  # a short one slows its whole batch
        count = math.ceil(len(clues) / _BATCH)
        batches = (clues[len(clues) * n // count : len(clues) * (n + 1) // count] for n in range(count))
        self._searches = [BytesAhoCorasick(batch, MatchKind.LeftmostFirst) for batch in batches]
        self._reach = reach

    def stretches(self, data: bytes) -> Iterator[slice]:
        """They do not overlap. A search skips a clue that starts inside another, so each reaches that much further."""
        hits = sorted(start for search in self._searches for _, start, _ in search.find_matches_as_indexes(data))
        begin, end = 0, 0
        for hit in hits:
            if hit - self._reach > end:
                yield slice(begin, end)
                begin = hit - self._reach
            end = hit + 2 * self._reach
        yield slice(begin, end)
