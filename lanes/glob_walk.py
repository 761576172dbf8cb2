"""Searches the folders that one glob reaches, on the host or in a container, by the rules in `lanes.globs`.

Each folder in the search carries the remainders of the glob, which are the patterns left to match inside it. For
`src/**/*.py`, the remainders in `src/` are `**/*.py` and `*.py`.
"""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Container, Mapping, Sequence
from fnmatch import fnmatchcase, translate
from functools import cache
from pathlib import Path
from typing import Protocol

from msgspec import Struct

# Wildcards stay out of these folders, which hold other runs' results and git's credentials.
_PRIVATE_FOLDERS = frozenset({".lanes", ".git"})
WILDCARDS = frozenset("*?[]")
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
    """The files of the machine on which Lanes runs."""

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


class _Folder(Struct, frozen=True):
    """A folder that a walk has reached."""

    path: str  # The path from the root, through any links. It is empty or ends in "/".
    real: str  # The absolute path without links. It ends in "/".
    remainders: _Remainders
    parent: _Folder | None
    behind_link: bool  # The walk has followed a link on its way here.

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

    Paths start at `root`, and links in them are not resolved. These arguments bound the search:

    - `within`: no wildcard follows a link that leads out of this folder.
    - `skip`: no wildcard enters a folder for whose name this function returns true.
    - `without`: these folders, given as absolute paths, are not entered even if the glob names them.
    - `enter_runs`: run folders are searched like any other folder.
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
        parts = _parts(inside)
        # A link on this path is one that the glob names, so the bounds for wildcards do not apply to it.
        self._literal_path = f"{start}{'/'.join(parts)}/"
        real_start = self._real_folder(root / start) if start else self._real_root
        self._pending = deque([_Folder(start, real_start, self._first_remainders(parts), None, behind_link=False)])
        while self._pending:
            self._search(self._pending.popleft())

    def covers(self, folder: str, name: str, is_folder: bool) -> bool:
        """Return whether the glob would match a file `name` in the searched `folder`, whether or not it exists.

        With `is_folder`, return whether the glob could match something inside a subfolder of that name.
        """
        remainders = self.folders.get(folder, frozenset())
        if is_folder:
            return bool(self._descend(remainders, name))
        return bool(_file_test(remainders)(name))

    def _first_remainders(self, parts: tuple[str, ...]) -> _Remainders:
        return _expand_globstar(parts)

    def _search(self, folder: _Folder) -> None:
        """Record the folder's matching files, and queue its subfolders."""
        if self._enter_literal_folder(folder):
            return
        entries = self._file_system.entries(os.path.join(self._root, folder.path))
        if entries is None:
            return
        is_root = not folder.path
        if not (is_root or self._enter_runs) and _is_run_folder(entries):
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
        """If the glob's next part names a subfolder without a wildcard, queue that subfolder and return True.

        This saves listing `folder`, as for `src` in `src/*.py`.
        """
        if len(folder.remainders) > 1:
            return False
        [parts] = folder.remainders
        name = parts[0]
        path = folder.real + name
        if len(parts) == 1 or not is_literal(name) or not self._file_system.isdir(path):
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
        child = _Folder(f"{path}/", self._real_folder(parent.real + name), below, parent, behind_link=True)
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
        """Return whether a wildcard must not follow a link to `target`.

        That is so if the target is outside `within`, is in `.git` or `.lanes`, or is above the root while a `**` is
        being matched.
        """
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
        return _remainders_below(remainders, name, self._skip is not None and self._skip(name))

    def _real_folder(self, path: Path | str) -> str:
        """Return the path with its links resolved, and with a "/" at the end."""
        return os.path.join(self._file_system.realpath(str(path)), "")


class SharedWalk(Walk):
    """One search for several globs that start with `**`, each of which would otherwise list the whole tree again.

    It follows no link to a folder, and only records those in `links`.
    """

    def __init__(self, root: Path, globs: Sequence[str], file_system: FileSystem) -> None:
        self._globs = globs
        super().__init__(root, "**", file_system=file_system)

    @staticmethod
    def accepts(glob: str) -> bool:
        """Return whether a glob can share a walk. Inside a private folder, a glob's own walk may skip listings."""
        return glob.startswith("**/") and _PRIVATE_FOLDERS.isdisjoint(glob.split("/"))

    def folders_without_links(self) -> set[str]:
        """Return the paths, joined to the root, of the searched folders with none of `links` anywhere below them."""
        folders = set(self.folders)
        for link in self.links:
            while link := link.rpartition("/")[0]:
                folders.discard(f"{link}/")
        return {os.path.join(self._root, folder.removesuffix("/")) for folder in folders}

    def _first_remainders(self, parts: tuple[str, ...]) -> _Remainders:
        return frozenset().union(*(_expand_globstar(_parts(glob)) for glob in self._globs))

    def _follow(self, parent: _Folder, name: str) -> bool:
        self.links.append(parent.path + name)
        return True


def matches_any(glob: str, names_by_folder: Mapping[str, Sequence[str]]) -> bool:
    """Return whether the glob matches one of these files, judging by their paths alone."""
    start = _expand_globstar(_parts(glob))
    for folder, names in names_by_folder.items():
        remainders = start
        for step in filter(None, folder.split("/")):
            remainders = _remainders_below(remainders, step, False)
        if any(map(_file_test(remainders), names)):
            return True
    return False


def _remainders_below(remainders: _Remainders, name: str, is_skipped: bool) -> _Remainders:
    """Return what is left of a glob inside the folder `name`. No wildcard enters a skipped or a private folder."""
    only_by_name = is_skipped or name in _PRIVATE_FOLDERS
    below: _Remainders = frozenset()
    for parts in remainders:
        if parts[0] == "**":
            if not only_by_name:
                below |= _expand_globstar(parts)
        elif parts[0] == name or (not only_by_name and fnmatchcase(name, parts[0])):
            below |= _expand_globstar(parts[1:] or ("**",))
    return below


def _parts(glob: str) -> tuple[str, ...]:
    """Split a glob into names. One that names only a folder, such as ".", stands for all of that folder's files."""
    return tuple(part for part in glob.split("/") if part not in ("", ".")) or ("**",)


def is_literal(name: str) -> bool:
    """Return whether a part of a glob has no wildcard."""
    return WILDCARDS.isdisjoint(name)


def _is_run_folder(entries: Entries) -> bool:
    """Return whether a folder with these entries holds the results of a run of Lanes."""
    if "jobs" not in entries:
        return False
    return "journal.ndjson" in entries or ("result.json" in entries and "junit.xml" in entries)


@cache
def _expand_globstar(parts: tuple[str, ...]) -> _Remainders:
    """Return the patterns to match in a folder. A leading `**` may match no folder, so `**/*.py` also gives `*.py`."""
    if parts[0] == "**" and len(parts) > 1:
        return _expand_globstar(parts[1:]) | {parts}
    return frozenset([parts])


@cache
def _file_test(remainders: _Remainders) -> Callable[[str], object]:
    """Return a function that tells whether a file's name matches one of the patterns that have no folder part left.

    A pattern such as `x[1].xml` also matches the file with exactly that name.
    """
    names = [parts[0] for parts in remainders if len(parts) == 1]
    if not names:
        return lambda name: False
    return re.compile("|".join(rf"{translate(name)}|{re.escape(name)}\Z" for name in names)).match
