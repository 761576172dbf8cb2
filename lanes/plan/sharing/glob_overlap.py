"""Tells from two globs alone, without looking at any file, whether one file could match both."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

from lanes.glob_walk import WILDCARDS


@cache
def may_overlap(first: str, second: str) -> bool:
    """Return whether one file could match both globs. When in doubt, the answer is yes."""
    return _parts_overlap(_split_glob(first), _split_glob(second))


def overlaps_any(glob: str, others: Iterable[str]) -> bool:
    """Return whether one file could match both `glob` and at least one of the other globs."""
    start, _ = _literal_ends(glob)
    for other in others:
        # Most pairs differ before their first wildcard, and `lanes plan` compares every job with every other.
        other_start, _ = _literal_ends(other)
        if (start.startswith(other_start) or other_start.startswith(start)) and may_overlap(glob, other):
            return True
    return False


def _split_glob(pattern: str) -> tuple[str, ...]:
    """Split a glob at "/". If its last name has no extension, it may be a folder, so `**` is appended."""
    parts = tuple(pattern.split("/"))
    has_extension = "." in parts[-1][1:]
    if has_extension:
        return parts
    return (*parts, "**")


@cache
def _parts_overlap(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Return whether one path could match both globs, which are split at "/"."""
    if not first or not second:
        return all(part == "**" for part in first + second)
    if "**" in (first[0], second[0]):
        return _parts_overlap(first[1:], second) or _parts_overlap(first, second[1:])
    return _names_overlap(first[0], second[0]) and _parts_overlap(first[1:], second[1:])


def _names_overlap(first: str, second: str) -> bool:
    """Return whether one name could match both patterns.

    If both have wildcards, only their literal beginnings and endings are compared.
    """
    if fnmatchcase(first, second) or fnmatchcase(second, first) or first == second:
        return True
    start, end = _literal_ends(first)
    other_start, other_end = _literal_ends(second)
    if start == first or other_start == second:
        return False
    starts_fit = start.startswith(other_start) or other_start.startswith(start)
    return starts_fit and (end.endswith(other_end) or other_end.endswith(end))


@cache
def _literal_ends(name: str) -> tuple[str, str]:
    """Return the text before the first wildcard and after the last. Without wildcards, both are the whole name."""
    positions = [index for index, character in enumerate(name) if character in WILDCARDS]
    if not positions:
        return name, name
    return name[: positions[0]], name[positions[-1] + 1 :]
