"""Reads a container's folders through its shell, so that `lanes.globs` matches files there as it does on the host."""

import errno
import os
import posixpath
import shlex
from collections.abc import Callable, Iterable
from typing import NamedTuple, cast

from lanes.glob_walk import Entries

# These use only the shell's built-in commands. `describe` prints a path's kind, after an "l" if it is a link, or
# fails if nothing is there. `list` prints whether a folder can be read, then its entries, then an empty field.
_FUNCTIONS = """
describe() {
    if [ -L "$1" ]; then link=l; else link=; fi
    if [ -f "$1" ]; then kind=f; elif [ -d "$1" ]; then kind=d; elif [ -e "$1" ]; then kind=o; else kind=; fi
    [ -n "$link$kind" ] && printf '%s/%s\\0' "$link$kind" "${1##*/}"
}
list() {
    if [ -r "$1/" ] && [ -x "$1/" ]; then printf 'readable\\0'; else printf 'denied\\0'; fi
    for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do describe "$entry"; done
    printf '\\0'
}
"""


class Entry(NamedTuple):
    """One entry of a folder, with the methods of `os.DirEntry` that `lanes.glob_walk` uses."""

    name: str
    kind: str  # "f" for a file, "d" for a folder, "o" for anything else, "" for a link that leads nowhere
    is_link: bool

    @classmethod
    def parse(cls, field: str) -> "Entry":
        """Parse one field that the shell function `describe` has printed."""
        kind, _, name = field.partition("/")
        return cls(name, kind.removeprefix("l"), kind.startswith("l"))

    def is_symlink(self) -> bool:
        return self.is_link

    def is_dir(self, follow_symlinks: bool = True) -> bool:
        return self.kind == "d" and (follow_symlinks or not self.is_link)


class ContainerFileSystem:
    """Answers `lanes.glob_walk`'s questions about a container's files, by running scripts in the container.

    It caches every answer, so make a new one whenever the files may have changed.
    """

    def __init__(self, ask: Callable[[str], bytes]) -> None:
        """Read the files through `ask`, which runs a script in the container's shell and returns its output."""
        self._ask = ask
        self._listings: dict[str, dict[str, Entry] | None] = {}  # By real path. None means that it is unreadable.
        self._described: dict[str, Entry | None] = {}
        self._real_paths = {"/": "/"}
        self._unlisted: dict[str, None] = {}  # Folders that were seen but not yet listed, newest last.
        self._requests = 0

    def entries(self, folder: str) -> Entries | None:
        """Return the entries of a folder, or None if it is no folder. Raise `PermissionError` if it is unreadable."""
        if not self.isdir(folder):
            return None
        real = self.realpath(folder)
        if real not in self._listings:
            self._list(real)
        listing = self._listings[real]
        if listing is None:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), folder)
        return cast(Entries, listing)

    def realpath(self, path: str) -> str:
        """Return the path with every link to a folder resolved.

        A link to a file stays unresolved, because no built-in command of the shell can read it.
        """
        path = posixpath.normpath(path)
        if path not in self._real_paths:
            real = self._in_real_folder(path)
            entry = self.entry(path)
            if entry and entry.is_link and entry.is_dir():
                answer = self._ask(f"(cd -P {shlex.quote(real)} && pwd -P)")
                real = os.fsdecode(answer).removesuffix("\n") or real
            self._real_paths[path] = real
        return self._real_paths[path]

    def isdir(self, path: str) -> bool:
        entry = self.entry(path)
        return entry is not None and entry.is_dir()

    def exists(self, path: str) -> bool:
        entry = self.entry(path)
        return entry is not None and entry.kind != ""

    def entry(self, path: str) -> Entry | None:
        """Return what is at `path`, or None if nothing is."""
        path = posixpath.normpath(path)
        if path == "/":
            return Entry("", "d", is_link=False)
        path = self._in_real_folder(path)
        folder, name = posixpath.split(path)
        listing = self._listings.get(folder)
        if listing is not None:
            return listing.get(name)
        if path not in self._described:
            self._describe([path])
        return self._described[path]

    def prefetch(self, paths: Iterable[str]) -> None:
        """Look up many paths at once, so that `entry` and `realpath` need no request for each of them."""
        wanted = {path for path in map(posixpath.normpath, paths) if posixpath.basename(path)}
        if not wanted:
            return
        self.prefetch(map(posixpath.dirname, wanted))
        if unknown := set(map(self._in_real_folder, wanted)) - self._described.keys():
            self._describe(sorted(unknown))

    def _describe(self, paths: list[str]) -> None:
        """Ask the shell what is at each path, in one request, and remember the answers."""
        script = _FUNCTIONS + "\n".join(f"describe {shlex.quote(path)} || printf '\\0'" for path in paths)
        fields = os.fsdecode(self._ask(script)).removesuffix("\0").split("\0")
        for path, field in zip(paths, fields, strict=True):
            self._described[path] = Entry.parse(field) if field else None

    def _in_real_folder(self, path: str) -> str:
        """Return the path with the links among its folders resolved, but not its last component."""
        folder, name = posixpath.split(path)
        return posixpath.join(self.realpath(folder), name)

    def _list(self, folder: str) -> None:
        """List `folder`, and in the same request some other folders that a directory walk may need next.

        Each request takes one folder more than the last. A short walk then lists little that it does not need, and a
        long one does not wait for a remote daemon once for every folder.
        """
        self._unlisted.pop(folder, None)
        folders = [folder]
        while self._unlisted and len(folders) <= self._requests:
            folders.append(self._unlisted.popitem()[0])
        self._requests += 1
        script = _FUNCTIONS + "\n".join(f"list {shlex.quote(each.rstrip('/'))}" for each in folders)
        answers = os.fsdecode(self._ask(script)).removesuffix("\0\0").split("\0\0")
        for each, answer in zip(folders, answers, strict=True):
            self._store_listing(each, answer)

    def _store_listing(self, folder: str, answer: str) -> None:
        """Remember the output of the shell function `list` for one folder, and queue its subfolders for listing."""
        access, *fields = answer.split("\0")
        listing = {entry.name: entry for entry in map(Entry.parse, fields)}
        self._listings[folder] = listing if access == "readable" else None
        for name in sorted(listing):
            below = posixpath.join(folder, name)
            if listing[name].is_dir(follow_symlinks=False) and below not in self._listings:
                self._unlisted[below] = None
