"""Narrows much data down to the few stretches that are worth an exact search."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

_BATCH = 48  # with many more, or just a few, the library gives up its vector instructions and is twenty times slower


class Prefilter:
    def __init__(self, clues: Iterable[bytes], reach: int) -> None:
        """Whatever is sought holds a clue, and lies within `reach` of it."""
        clues = sorted(clues, key=len)  # a short one slows its whole batch
        count = math.ceil(len(clues) / _BATCH)
        batches = (clues[len(clues) * n // count : len(clues) * (n + 1) // count] for n in range(count))
        self._searches = [_search_for(batch) for batch in batches]
        self._reach = reach

    def stretches(self, data: bytes) -> Iterator[slice]:
        """They do not overlap. A search skips a clue that starts inside another, so each reaches that much further."""
        hits = sorted(start for search in self._searches for start in search(data))
        begin, end = 0, 0
        for hit in hits:
            if hit - self._reach > end:
                yield slice(begin, end)
                begin = hit - self._reach
            end = hit + 2 * self._reach
        yield slice(begin, end)


def _search_for(clues: Sequence[bytes]) -> Callable[[bytes], list[int]]:
    """Return a function that finds where the clues start, leaving out one that starts inside another."""
    try:
        from ahocorasick_rs import BytesAhoCorasick, MatchKind
    except ImportError:
        # It has no wheel for Python 3.15 yet, so pyproject.toml does not ask for it there.
        return _search_with_re2(clues)
    automaton = BytesAhoCorasick(clues, MatchKind.LeftmostFirst)
    return lambda data: [start for _, start, _ in automaton.find_matches_as_indexes(data)]


def _search_with_re2(clues: Sequence[bytes]) -> Callable[[bytes], list[int]]:
    """Return the same function as `_search_for`, at about a tenth of the speed."""
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # so that any byte is a character
    options.max_mem = 1 << 30  # a limit, not an allocation; a large key file does not compile within the default
    literals = (b"".join(b"\\x%02x" % byte for byte in clue) for clue in clues)
    pattern = re2.compile(b"|".join(literals), options)
    return lambda data: [match.start() for match in pattern.finditer(data)]
