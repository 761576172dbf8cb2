"""Turns the path in a system call into absolute paths that still name the same file after the process has ended."""

from __future__ import annotations

import os
import sys

from .file_accesses import MAX_LINKS, PSEUDO_FOLDERS
from .syscall_processes import PATH_MAX, Thread

AT_FDCWD = -100 & 0xFFFFFFFF

_ENCODING = sys.getfilesystemencoding()
_DELETED = " (deleted)"
_STANDARD_STREAMS = {"stdin": "0", "stdout": "1", "stderr": "2"}


def absolute_path(thread: Thread, folder: int, spelled: bytes) -> str | None:
    """Return the path that `spelled` means relative to the descriptor `folder`, or None if it is in no file system."""
    path = spelled.decode(_ENCODING, "surrogateescape")
    if path[:1] != "/":
        base = descriptor_path(thread, folder)
        if base is None:
            return None
        path = f"{base}/{path}"
        if len(path) > PATH_MAX // 4 and len(os.fsencode(path)) >= PATH_MAX:
            raise OSError("its absolute path is too long to look at")
    if "//" in path or "/./" in path or path[-1] in "/.":
        path = _join(_split(path))
    return _leave_pseudo_folders(thread, path) if path.startswith(PSEUDO_FOLDERS) else path


def descriptor_path(thread: Thread, descriptor: int) -> str | None:
    """Return the path of an open file, or of the working directory for AT_FDCWD."""
    descriptor &= 0xFFFFFFFF
    return _read_magic_link(f"/proc/{thread.tid}/" + ("cwd" if descriptor == AT_FDCWD else f"fd/{descriptor}"))


def _read_magic_link(link: str) -> str | None:
    try:
        target = os.readlink(link)
    except FileNotFoundError:  # The descriptor is not open, so the call will fail.
        return None
    if target.endswith(_DELETED) and not os.path.lexists(target):
        return None if target.startswith("/memfd:") else target[: -len(_DELETED)]
    return target if target.startswith("/") else None


def _split(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _join(names: list[str]) -> str:
    return "/" + "/".join(names)


def _leave_pseudo_folders(thread: Thread, path: str) -> str | None:
    """Follow the ways that lead from /proc, /dev and /sys to ordinary files, such as /proc/self/cwd and /dev/fd/3."""
    for _ in range(MAX_LINKS):
        if not path.startswith(PSEUDO_FOLDERS):
            break
        names = _in_terms_of_thread(thread, _split(path))
        length = _magic_link_length(names)
        if length:
            try:
                target = _read_magic_link(_join(names[:length]))
            except PermissionError:
                if names[1] == str(thread.tid):
                    raise
                return None  # It is another user's process, which is closed to the caller too.
            if target is None:
                return None
            path = _join(_split(target) + names[length:])
        elif ".." in names:
            position = names.index("..")
            path = _join(names[: position - 1] + names[position + 1 :])
        else:
            break
    return path


def _in_terms_of_thread(thread: Thread, names: list[str]) -> list[str]:
    if names[:2] == ["dev", "fd"]:
        return ["proc", str(thread.tid), *names[1:]]
    if names[0] == "dev" and names[1] in _STANDARD_STREAMS:
        return ["proc", str(thread.tid), "fd", _STANDARD_STREAMS[names[1]], *names[2:]]
    if names[0] == "proc" and names[1] in ("self", "thread-self"):
        return ["proc", str(thread.tid), *names[2:]]
    return names


def _magic_link_length(names: list[str]) -> int:
    """Return how many of the names make up a link in /proc to a process's file, or 0."""
    if names[0] != "proc" or not names[1].isdigit():
        return 0
    start = 4 if names[2:3] == ["task"] else 2
    rest = names[start:]
    if rest and rest[0] in ("cwd", "root", "exe"):
        return start + 1
    return start + 2 if len(rest) > 1 and rest[0] in ("fd", "map_files") and rest[1] != ".." else 0


class Detours:
    """Finds where a path leads if it passes through ".." or through a link that an observed process has made.

    Such a link, or the folder before the "..", may be gone in the end. Nobody could then tell which file was used.
    Links are remembered by name alone, which still holds after their folder has been moved.
    """

    def __init__(self) -> None:
        self.names = {".."}

    def add_link(self, path: str) -> None:
        self.names.add(path.rpartition("/")[2])

    def resolve(self, path: str, follows_last: bool) -> tuple[str, list[str]]:
        """Return the path without its detours, and the links and folders on them."""
        done: list[str] = []
        pending = _split(path)[::-1]
        passed: list[str] = []
        links_left = MAX_LINKS
        while pending and links_left:
            name = pending.pop()
            if name != "..":
                done.append(name)
                if name not in self.names or not (pending or follows_last):
                    continue
            target = _link_target(_join(done))
            if target or name == "..":
                passed.append(_join(done))
                del done[-1:]
            if target:
                links_left -= 1
                if name == "..":
                    pending.append(name)  # It applies to the link's target.
                if target.startswith("/"):
                    done.clear()
                pending += _split(target)[::-1]
        return _join(done + pending[::-1]), passed


def _link_target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None
