"""The file walker behind every path glob.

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

# These hold other runs' results, and git's credentials.
_PRIVATE = frozenset({".lanes", ".git"})
_WILD = frozenset("*?[]")
_EDITOR_LOCK = ".#"  # Emacs marks an open file with a dangling link of such a name

Entries = dict[str, os.DirEntry[str]]

# What is left of a glob in one folder, split at "/". After `**` there are several ways to go on.
_Remainders = frozenset[tuple[str, ...]]


class FileSystem(Protocol):
    """All that a walk asks of the disk, so that a container's files can be matched by the same rules."""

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
    """Return what `matches` does, but raise `JobError` where files may be missing.

    That is so if one pattern matches nothing, meets a dangling link, or meets one that leaves `within`. `key` names
    the setting, as in "'files'".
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
        if not _is_fixed(part):
            break
        if not os.path.lexists(root / folder / part):
            try:
                similar = get_close_matches(part, os.listdir(root / folder), n=1)
            except OSError:
                similar = []
            hint = f", but there is {folder}{similar[0]}" if similar else ""
            return f"{sentence}: there is no {folder}{part}{hint}."
        folder += f"{part}/"
    return f"{sentence}."


def files_below(folder: Path) -> Entries:
    """Return everything below a folder that is no folder itself, sorted by its path from there.

    This lists what is stored in the folder, so it follows no link and leaves nothing out.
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
    path: str  # as the glob reaches it from the root; empty, or ends in "/"
    real: str  # without links; ends in "/"
    remainders: _Remainders
    parent: _Folder | None
    behind_link: bool

    def is_cycle(self) -> bool:
        """Return whether the way here has passed through this very folder, in search of the same files."""
        ancestor = self.parent if self.behind_link else None
        while ancestor:
            if (ancestor.real, ancestor.remainders) == (self.real, self.remainders):
                return True
            ancestor = ancestor.parent
        return False


class Walk:
    """Everything that one glob reaches from `root`. Paths are as the glob spells them.

    `within` is as for `matches`. Wildcards do not enter a folder for whose name `skip` is true, and nothing enters one
    whose absolute path is in `without`. With `enter_runs`, run folders are folders like any other.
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
        self.files: Entries = {}  # the matches, in no order
        self.folders: dict[str, _Remainders] = {}  # those that were searched; each is empty or ends in "/"
        self.links: list[str] = []  # the links to folders that it met
        self.refused: list[str] = []  # those of `links` whose files it has not seen under any name
        self.dangling: list[str] = []  # links that lead nowhere, and that match or might have led to a match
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
        self._spelled = f"{start}{'/'.join(parts)}/"
        real_start = self._real_folder(root / start) if start else self._real_root
        self._pending = deque([_Folder(start, real_start, _expand(parts), None, False)])
        while self._pending:
            self._search(self._pending.popleft())

    def covers(self, folder: str, name: str, is_folder: bool) -> bool:
        """Return whether a file of that name would match, or a folder of that name could hold one that does."""
        remainders = self.folders.get(folder, frozenset())
        if is_folder:
            return bool(self._descend(remainders, name))
        return bool(_file_test(remainders)(name))

    def _search(self, folder: _Folder) -> None:
        if self._pass_through(folder):
            return
        entries = self._file_system.entries(os.path.join(self._root, folder.path))
        if entries is None or (folder.path and not self._enter_runs and _is_run_folder(entries)):
            return
        self.folders[folder.path] = folder.remainders
        is_wanted = _file_test(folder.remainders)
        for name, entry in sorted(entries.items()):
            if entry.is_dir(follow_symlinks=False):
                self._enter(folder, name)
            elif entry.is_symlink():
                self._meet_link(folder, entry)
            elif is_wanted(name):
                self.files[folder.path + name] = entry

    def _pass_through(self, folder: _Folder) -> bool:
        """Step into the next folder without listing this one, if the glob spells that folder out."""
        if len(folder.remainders) > 1:
            return False
        [(name, *rest)] = folder.remainders
        path = folder.real + name
        if not rest or not _is_fixed(name) or not self._file_system.isdir(path):
            return False
        self.folders[folder.path] = folder.remainders
        if self._file_system.realpath(path) != path:
            self._follow(folder, name)
        else:
            self._enter(folder, name)
        return True

    def _enter(self, parent: _Folder, name: str) -> None:
        if below := self._remainders_in(parent, name):
            child = _Folder(f"{parent.path}{name}/", f"{parent.real}{name}/", below, parent, parent.behind_link)
            if not child.is_cycle():
                self._pending.appendleft(child)

    def _meet_link(self, parent: _Folder, link: os.DirEntry[str]) -> None:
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
        if not self._spelled.startswith(child.path) and self._is_out_of_bounds(child):
            self.refused.append(path)
            return False
        visit = (parent.real + name, below)
        if visit not in self._followed and not child.is_cycle():
            self._followed.add(visit)
            self._pending.append(child)  # last, so that a link is followed under its most direct name
        return True

    def _is_out_of_bounds(self, target: _Folder) -> bool:
        if not target.real.startswith(self._real_within):
            return True
        root = self._real_root
        if not _PRIVATE.isdisjoint(os.path.relpath(target.real, root).split("/")):
            return True
        is_above_root = root != target.real and root.startswith(target.real)
        return is_above_root and any(parts[0] == "**" for parts in target.remainders)

    def _remainders_in(self, parent: _Folder, name: str) -> _Remainders:
        if self._without and os.path.join(self._root, parent.path, name) in self._without:
            return frozenset()
        return self._descend(parent.remainders, name)

    def _descend(self, remainders: _Remainders, name: str) -> _Remainders:
        """Return what is left of the glob inside the folder `name`, which is nothing if the glob does not enter it."""
        only_by_name = name in _PRIVATE or (self._skip is not None and self._skip(name))
        below: _Remainders = frozenset()
        for parts in remainders:
            if parts[0] == "**":
                if not only_by_name:
                    below |= _expand(parts)
            elif parts[0] == name or (not only_by_name and fnmatchcase(name, parts[0])):
                below |= _expand(parts[1:] or ("**",))
        return below

    def _real_folder(self, path: Path | str) -> str:
        return os.path.join(self._file_system.realpath(str(path)), "")


def _is_fixed(name: str) -> bool:
    return _WILD.isdisjoint(name)


def _is_run_folder(entries: Entries) -> bool:
    return "jobs" in entries and ("journal.ndjson" in entries or {"result.json", "junit.xml"} <= entries.keys())


@cache
def _expand(parts: tuple[str, ...]) -> _Remainders:
    """Return the ways to read a glob from here, given that a leading `**` may stand for no folder at all."""
    if parts[0] == "**" and len(parts) > 1:
        return _expand(parts[1:]) | {parts}
    return frozenset([parts])


@cache
def _file_test(remainders: _Remainders) -> Callable[[str], object]:
    """Return a test for file names. A name such as `x[1].xml` also matches itself."""
    names = [parts[0] for parts in remainders if len(parts) == 1]
    if not names:
        return lambda name: False
    return re.compile("|".join(rf"{translate(name)}|{re.escape(name)}\Z" for name in names)).match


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
