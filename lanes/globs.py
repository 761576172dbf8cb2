"""Finds the files that a glob matches. Every path glob in the config goes through this module.

`*`, `?` and `[...]` match within a name, and `**` across folders. A folder that matches stands for its files. Hidden
files count.

Links are followed as the job's own tools follow them, whether a glob names the link or a wildcard meets it. A file has
each name that leads to it, so a caller that counts files compares their real paths. Three rules bound a walk:

- A folder is not entered from inside itself, and one glob follows each link once.
- Wildcards stay out of `.git`, `.lanes` and run folders, also by way of a link.
- `**` does not follow a link to a folder above the root, such as `/`.

Each glob has to match by itself: see `require` and `describe_no_match`.
"""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Container, Iterable
from fnmatch import fnmatchcase, translate
from functools import cache
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from lanes.errors import JobError

# Wildcards stay out of these folders, which hold other runs' results and git's credentials.
_PRIVATE_FOLDERS = frozenset({".lanes", ".git"})
_WILDCARDS = frozenset("*?[]")
_EDITOR_LOCK = ".#"  # Emacs marks an open file with a dangling link whose name starts like this.

Entries = dict[str, os.DirEntry[str]]

# The parts of a glob that remain to be matched inside one folder. There are several alternatives after a `**`.
_Remainders = frozenset[tuple[str, ...]]


class FileSystem(Protocol):
    """The operations that a walk needs. A container provides them too, so its files are matched by the same rules."""

    def entries(self, folder: str) -> Entries | None:
        """Return a folder's entries by name, or None if there is no such folder.

        A walk uses an entry's `name`, `is_symlink()` and `is_dir(follow_symlinks=False)`.
        """

    def realpath(self, path: str) -> str:
        """Return the path with every link resolved."""

    def isdir(self, path: str) -> bool:
        """Return whether the path leads to a folder, through any links."""

    def exists(self, path: str) -> bool:
        """Return whether the path leads to anything, through any links."""


class _HostFileSystem:
    def entries(self, folder: str) -> Entries | None:
        try:
            with os.scandir(folder) as listing:
                return {entry.name: entry for entry in listing}
        except (FileNotFoundError, NotADirectoryError):
            return None

    def realpath(self, path: str) -> str:
        return os.path.realpath(path)

    def isdir(self, path: str) -> bool:
        return os.path.isdir(path)

    def exists(self, path: str) -> bool:
        return os.path.exists(path)


HOST: FileSystem = _HostFileSystem()


def matches(root: Path, patterns: Iterable[str], within: Path | None = None, file_system: FileSystem = HOST) -> Entries:
    """Return the files that match any of the patterns, sorted by their path from `root`.

    With `within`, no wildcard follows a link out of that folder. Such a link, or a dangling one, is returned as itself.
    """
    found: Entries = {}
    for pattern in patterns:
        found.update(Walk(root, pattern, within=within, file_system=file_system).files)
    return dict(sorted(found.items()))


def require(root: Path, patterns: Iterable[str], key: str, within: Path | None = None) -> Entries:
    """Return what `matches` does, but raise `JobError` if a file may be missing from the result.

    That is the case if a pattern matches nothing, or meets a dangling link or a link that leads out of `within`. `key`
    names the setting for the message, as in "'files'".
    """
    found: Entries = {}
    for pattern in patterns:
        try:
            walk = Walk(root, pattern, within=within)
        except OSError as error:
            raise JobError(
                f"the glob {pattern!r} in {key} cannot be searched: {error.strerror}: {error.filename}"
            ) from None
        if walk.dangling:
            link = min(walk.dangling)
            raise JobError(
                f"the glob {pattern!r} in {key} meets {link}, a link to {os.readlink(root / link)} that leads nowhere. "
                "Restore its target, remove the link, or narrow the glob."
            )
        for link in walk.refused:
            if within and not (root / link).resolve().is_relative_to(within):
                raise JobError(f"the glob {pattern!r} in {key} meets {link}, a link out of {within}. Leave it out.")
        if not walk.files:
            raise JobError(f"{describe_no_match(root, pattern, key)} Correct it or remove it.")
        found.update(walk.files)
    return dict(sorted(found.items()))


def describe_no_match(root: Path, pattern: str, key: str) -> str:
    """Return a sentence that says that the glob matches no file, and names the likely typo."""
    from difflib import get_close_matches

    sentence = f"the glob {pattern!r} in {key} matches no file"
    folder = ""
    for part in pattern.split("/"):
        if not _is_literal(part):
            break
        if not os.path.lexists(root / folder / part):
            try:
                similar = get_close_matches(part, os.listdir(root / folder), n=1)
            except OSError:
                similar = []
            hint = ""
            if similar:
                hint = f", but there is {folder}{similar[0]}"
            return f"{sentence}: there is no {folder}{part}{hint}."
        folder += f"{part}/"
    return f"{sentence}."


def files_below(folder: Path) -> Entries:
    """Return all files and links below a folder, sorted by their path from there.

    Unlike a glob, this follows no link and leaves nothing out.
    """
    found: Entries = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        for name, entry in (HOST.entries(os.path.join(folder, prefix)) or {}).items():
            if entry.is_dir(follow_symlinks=False):
                pending.append(f"{prefix}{name}/")
            else:
                found[prefix + name] = entry
    return dict(sorted(found.items()))


class _Folder(Struct, frozen=True):
    """A folder that a walk has reached."""

    path: str  # The path from the root, through any links. It is empty or ends in "/".
    real: str  # The absolute path without links. It ends in "/".
    remainders: _Remainders
    parent: _Folder | None
    behind_link: bool

    def is_cycle(self) -> bool:
        """Return whether the walk has come through this same folder already, with the same part of the glob left."""
        if not self.behind_link:
            return False
        ancestor = self.parent
        while ancestor:
            if (ancestor.real, ancestor.remainders) == (self.real, self.remainders):
                return True
            ancestor = ancestor.parent
        return False


class Walk:
    """The files, folders and links that one glob reaches from `root`. The constructor does the search.

    Paths start at `root`, and links in them are not resolved. `within` is as for `matches`. Wildcards do not enter a
    folder for whose name `skip` is true. Nothing enters a folder whose absolute path is in `without`. With
    `enter_runs`, run folders are searched like any other.
    """

    def __init__(
        self,
        root: Path,
        glob: str,
        *,
        within: Path | None = None,
        skip: Callable[[str], bool] | None = None,
        without: Container[str] = (),
        enter_runs: bool = False,
        file_system: FileSystem = HOST,
    ) -> None:
        self.files: Entries = {}  # The matches, in no particular order.
        self.folders: dict[str, _Remainders] = {}  # The searched folders. Each is empty or ends in "/".
        self.links: list[str] = []  # The links to folders that the glob reaches.
        self.refused: list[str] = []  # Those of `links` that the rules forbid following.
        self.dangling: list[str] = []  # The links that lead nowhere, and that match or might have led to a match.
        self._file_system = file_system
        self._root = root
        self._real_root = self._real_folder(root)
        self._real_within = self._real_folder(within) if within else "/"
        self._skip = skip
        self._without = without
        self._enter_runs = enter_runs
        self._followed: set[tuple[str, _Remainders]] = set()

        # Globs only go down, but a patch or a fixture among a cached job's inputs may lie outside the project.
        inside = re.sub(r"^(/|(\.\./)+)", "", glob)
        start = glob.removesuffix(inside)
        parts = tuple(part for part in inside.split("/") if part not in ("", ".")) or ("**",)
        self._literal_path = f"{start}{'/'.join(parts)}/"
        real_start = self._real_folder(root / start) if start else self._real_root
        self._pending = deque([_Folder(start, real_start, _expand_globstar(parts), None, False)])
        while self._pending:
            self._search(self._pending.popleft())

    def covers(self, folder: str, name: str, is_folder: bool) -> bool:
        """Return whether a file of that name would match, or a folder of that name could hold one that does."""
        remainders = self.folders.get(folder, frozenset())
        if is_folder:
            return bool(self._descend(remainders, name))
        return bool(_file_test(remainders)(name))

    def _search(self, folder: _Folder) -> None:
        """Record the folder's matching files, and queue its subfolders."""
        if self._enter_literal_folder(folder):
            return
        entries = self._file_system.entries(os.path.join(self._root, folder.path))
        if entries is None or (folder.path and not self._enter_runs and _is_run_folder(entries)):
            return
        self.folders[folder.path] = folder.remainders
        is_wanted = _file_test(folder.remainders)
        for name in sorted(entries):
            entry = entries[name]
            if entry.is_dir(follow_symlinks=False):
                self._enter(folder, name)
            elif entry.is_symlink():
                self._visit_link(folder, entry)
            elif is_wanted(name):
                self.files[folder.path + name] = entry

    def _enter_literal_folder(self, folder: _Folder) -> bool:
        """Queue the next folder without listing this one if the glob names it literally. Return whether it does."""
        if len(folder.remainders) > 1:
            return False
        [(name, *rest)] = folder.remainders
        path = folder.real + name
        if not rest or not _is_literal(name) or not self._file_system.isdir(path):
            return False
        self.folders[folder.path] = folder.remainders
        if self._file_system.realpath(path) != path:
            self._follow(folder, name)
        else:
            self._enter(folder, name)
        return True

    def _enter(self, parent: _Folder, name: str) -> None:
        """Queue a subfolder if the glob can match anything inside it."""
        if below := self._remainders_in(parent, name):
            child = _Folder(f"{parent.path}{name}/", f"{parent.real}{name}/", below, parent, parent.behind_link)
            if not child.is_cycle():
                self._pending.appendleft(child)

    def _visit_link(self, parent: _Folder, link: os.DirEntry[str]) -> None:
        """Follow a link to a folder if the rules allow it. Otherwise record the link as a file, if it matches."""
        path = parent.path + link.name
        is_wanted = _file_test(parent.remainders)(link.name)
        if self._file_system.isdir(parent.real + link.name):
            if self._follow(parent, link.name):
                return
        elif not self._file_system.exists(parent.real + link.name):
            if link.name.startswith(_EDITOR_LOCK):
                return
            if is_wanted or self._remainders_in(parent, link.name):
                self.dangling.append(path)
        if is_wanted:
            self.files[path] = link

    def _follow(self, parent: _Folder, name: str) -> bool:
        """Queue the folder that a link leads to. Return False if the rules forbid that."""
        if not (below := self._remainders_in(parent, name)):
            return True
        path = parent.path + name
        self.links.append(path)
        child = _Folder(f"{path}/", self._real_folder(parent.real + name), below, parent, True)
        if not self._literal_path.startswith(child.path) and self._is_out_of_bounds(child):
            self.refused.append(path)
            return False
        visit = (parent.real + name, below)
        if visit not in self._followed and not child.is_cycle():
            self._followed.add(visit)
            # Links go to the end of the queue, so that each is followed under its most direct name.
            self._pending.append(child)
        return True

    def _is_out_of_bounds(self, target: _Folder) -> bool:
        """Return whether a link's target is outside `within`, in a private folder, or above the root for a `**`."""
        if not target.real.startswith(self._real_within):
            return True
        root = self._real_root
        if not _PRIVATE_FOLDERS.isdisjoint(os.path.relpath(target.real, root).split("/")):
            return True
        is_above_root = root != target.real and root.startswith(target.real)
        return is_above_root and any(parts[0] == "**" for parts in target.remainders)

    def _remainders_in(self, parent: _Folder, name: str) -> _Remainders:
        """Return what is left of the glob inside a subfolder, which is nothing if the subfolder is in `without`."""
        if self._without and os.path.join(self._root, parent.path, name) in self._without:
            return frozenset()
        return self._descend(parent.remainders, name)

    def _descend(self, remainders: _Remainders, name: str) -> _Remainders:
        """Return what is left of the glob inside the folder `name`, which is nothing if the glob does not enter it."""
        only_by_name = name in _PRIVATE_FOLDERS or (self._skip is not None and self._skip(name))
        below: _Remainders = frozenset()
        for parts in remainders:
            if parts[0] == "**":
                if not only_by_name:
                    below |= _expand_globstar(parts)
            elif parts[0] == name or (not only_by_name and fnmatchcase(name, parts[0])):
                below |= _expand_globstar(parts[1:] or ("**",))
        return below

    def _real_folder(self, path: Path | str) -> str:
        """Return the path with its links resolved, and with a "/" at the end."""
        return os.path.join(self._file_system.realpath(str(path)), "")


def _is_literal(name: str) -> bool:
    return _WILDCARDS.isdisjoint(name)


def _is_run_folder(entries: Entries) -> bool:
    """Return whether a folder with these entries holds the results of a run of Lanes."""
    if "jobs" not in entries:
        return False
    return "journal.ndjson" in entries or ("result.json" in entries and "junit.xml" in entries)


@cache
def _expand_globstar(parts: tuple[str, ...]) -> _Remainders:
    """Return the ways to read a glob from here, given that a leading `**` may stand for no folder at all."""
    if parts[0] == "**" and len(parts) > 1:
        return _expand_globstar(parts[1:]) | {parts}
    return frozenset([parts])


@cache
def _file_test(remainders: _Remainders) -> Callable[[str], object]:
    """Return a function that tells whether a file's name matches. A glob such as `x[1].xml` also matches itself."""
    names = [parts[0] for parts in remainders if len(parts) == 1]
    if not names:
        return lambda name: False
    return re.compile("|".join(rf"{translate(name)}|{re.escape(name)}\Z" for name in names)).match


@cache
def may_overlap(first: str, second: str) -> bool:
    """Return whether one file could match both globs. When in doubt, the answer is yes."""
    return _parts_overlap(_split_glob(first), _split_glob(second))


def _split_glob(pattern: str) -> tuple[str, ...]:
    """Split a glob at "/". If its last name has no extension, it may be a folder, so `**` is appended."""
    parts = tuple(pattern.split("/"))
    has_extension = "." in parts[-1][1:]
    if has_extension:
        return parts
    return (*parts, "**")


@cache
def _parts_overlap(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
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


def _literal_ends(name: str) -> tuple[str, str]:
    """Return the text before the first wildcard and after the last. Without wildcards, both are the whole name."""
    positions = [index for index, character in enumerate(name) if character in _WILDCARDS]
    if not positions:
        return name, name
    return name[: positions[0]], name[positions[-1] + 1 :]
