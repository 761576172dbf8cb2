"""Path globs: `*`, `?` and `[...]` within a name, `**` across folders. A folder that matches stands for its files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

# Wildcards never enter these: they hold other runs' results, and git's credentials.
_NOT_ENTERED = frozenset({".lanes", ".git"})
_WILD = frozenset("*?[]")


Found = Iterator[tuple[str, os.DirEntry[str]]]


def matches(root: Path, patterns: Iterable[str]) -> dict[str, os.DirEntry[str]]:
    """Files and links, by their path below `root`. Hidden files count.

    No link to a folder is entered, except those that a pattern spells out before any wildcard.
    """
    found: dict[str, os.DirEntry[str]] = {}
    for pattern in patterns:
        folder, prefix, parts = str(root), "", pattern.split("/")
        while len(parts) > 1 and _is_fixed(parts[0]) and os.path.isdir(f"{folder}/{parts[0]}"):
            folder, prefix, parts = f"{folder}/{parts[0]}", f"{prefix}{parts[0]}/", parts[1:]
        found.update(_walk(folder, prefix, parts))
    return dict(sorted(found.items()))


def _walk(folder: str, prefix: str, parts: Sequence[str]) -> Found:
    try:
        with os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing}
    except (FileNotFoundError, NotADirectoryError):
        return
    if not (prefix and "jobs" in entries and _is_run_folder(entries)):
        yield from _pick(entries, prefix, parts)


def _is_fixed(name: str) -> bool:
    return _WILD.isdisjoint(name)


def _is_run_folder(entries: dict[str, os.DirEntry[str]]) -> bool:
    return "journal.ndjson" in entries or {"result.json", "junit.xml"} <= entries.keys()


def _pick(entries: dict[str, os.DirEntry[str]], prefix: str, parts: Sequence[str]) -> Found:
    part, rest = parts[0], parts[1:]
    if part == "**" and rest:
        yield from _pick(entries, prefix, rest)
    for name, entry in entries.items():
        if not (part in ("**", name) or fnmatchcase(name, part)):
            continue
        if not entry.is_dir(follow_symlinks=False):
            if not rest:
                yield prefix + name, entry
        elif name == part or name not in _NOT_ENTERED:
            yield from _walk(entry.path, f"{prefix}{name}/", parts if part == "**" else rest or ["**"])


@cache
def may_overlap(first: str, second: str) -> bool:
    """Whether one file could match both. It errs toward yes."""
    return _meet(_parts(first), _parts(second))


def _parts(pattern: str) -> tuple[str, ...]:
    """A last name without an ending may be a folder."""
    parts = tuple(pattern.split("/"))
    return parts if "." in parts[-1][1:] else (*parts, "**")


@cache
def _meet(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    if not first or not second:
        return all(part == "**" for part in first + second)
    if "**" in (first[0], second[0]):
        return _meet(first[1:], second) or _meet(first, second[1:])
    return _names_meet(first[0], second[0]) and _meet(first[1:], second[1:])


def _names_meet(first: str, second: str) -> bool:
    """Two patterns that both have wildcards are told apart by their fixed beginnings and endings alone."""
    if fnmatchcase(first, second) or fnmatchcase(second, first) or first == second:
        return True
    (start, end), (other_start, other_end) = _fixed_ends(first), _fixed_ends(second)
    if start == first or other_start == second:
        return False
    starts_fit = start.startswith(other_start) or other_start.startswith(start)
    return starts_fit and (end.endswith(other_end) or other_end.endswith(end))


def _fixed_ends(name: str) -> tuple[str, str]:
    wild = [index for index, character in enumerate(name) if character in _WILD]
    return (name[: wild[0]], name[wild[-1] + 1 :]) if wild else (name, name)
