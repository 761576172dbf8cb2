"""Finds the few regions of a large buffer that may hold a secret, so that the exact search can skip the rest."""

from collections.abc import Iterable, Iterator

import hyperscan

# Only this many bytes of each search string are used, because Hyperscan refuses very long literals. That can only add
# matches, and never loses one.
_MAX_CLUE_LENGTH = 64


class Prefilter:
    """Searches for many byte strings at once, with Hyperscan's vector instructions.

    Whatever the caller looks for must contain one of the `clues`, and lie within `reach` bytes of that clue's start.
    """

    def __init__(self, clues: Iterable[bytes], reach: int) -> None:
        prefixes = {clue[:_MAX_CLUE_LENGTH] for clue in clues}
        # Each byte is escaped, because the binding would take a zero byte for the end of the expression.
        expressions = [b"".join(b"\\x%02x" % byte for byte in prefix) for prefix in prefixes]
        self._database = hyperscan.Database()
        self._database.compile(expressions, ids=[0] * len(expressions))
        self._reach = reach

    def regions(self, data: bytes) -> Iterator[slice]:
        """Yield ordered, non-overlapping slices of `data` that cover everything within `reach` bytes of a match."""
        clue_ends: list[int] = []
        self._database.scan(
            data,
            lambda _id, _start, end, _flags, _context: clue_ends.append(end),
            scratch=hyperscan.Scratch(self._database),  # The database's own scratch space is not safe for threads.
        )
        region_start = 0
        region_end = 0
        for clue_end in sorted(clue_ends):
            earliest_start = clue_end - _MAX_CLUE_LENGTH - self._reach
            if earliest_start > region_end:
                yield slice(region_start, region_end)
                region_start = earliest_start
            region_end = clue_end + self._reach
        yield slice(region_start, region_end)
