"""Records what a virtual environment holds, and finds what has been added, removed or changed since.

A file whose status is as recorded is not read again. Any other file is compared by content, so moving a file or
linking to it is no change. The bytecode in `__pycache__` is left out: Python checks that against its source by itself.
"""

import os
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct

from lanes.system.file_status import file_signature, hash_file
from lanes.system.filesystem import timestamp_resolution

# Each path from the environment's folder maps to the signature of its status, and a description of its content.
Snapshot = dict[bytes, tuple[bytes, str]]

FOLDER = "folder"
_BYTECODE_FOLDER = b"__pycache__"
# uv locks an environment with `.lock`, and a Nox session's `create_tmp` makes `tmp`.
_NOT_CONTENTS = (b".lock", b"tmp")


class Differences(Struct, frozen=True):
    """How two snapshots differ. A folder in `added` or `removed` stands for everything in it."""

    added: list[bytes]
    removed: list[bytes]
    changed: list[bytes]

    def describe_damage(self) -> str | None:
        """Return a phrase for the first file that was changed or removed, or None if there are only additions."""
        if self.changed:
            return f"{display_name(self.changed[0])} was changed"
        if self.removed:
            return f"{display_name(self.removed[0])} was removed"
        return None


def snapshot(venv: Path, known: Snapshot | None = None) -> Snapshot:
    """Return what the folder holds. A file that has the signature which `known` gives it is not read."""
    known = known or {}
    contents: Snapshot = {}
    root = os.fsencode(venv) + b"/"
    pending = [b""]
    while pending:
        folder = pending.pop()
        with os.scandir(root + folder) as entries:
            for entry in entries:
                path = folder + entry.name
                if entry.is_file(follow_symlinks=False):
                    if not (path.endswith(b".pyc") and folder.endswith(b"__pycache__/")):
                        contents[path] = describe_file(entry.path, known.get(path))
                elif entry.is_dir(follow_symlinks=False):
                    if entry.name != _BYTECODE_FOLDER:
                        contents[path] = (b"", FOLDER)
                    if path not in _NOT_CONTENTS:
                        pending.append(path + b"/")
                elif entry.is_symlink():
                    contents[path] = (b"", f"link to {os.readlink(entry)!r}")
                else:
                    contents[path] = (b"", "special file")
    for path in _NOT_CONTENTS:
        contents.pop(path, None)
    return contents


def describe_file(path: bytes, known: tuple[bytes, str] | None = None) -> tuple[bytes, str]:
    """Return a regular file's entry in a snapshot. That is `known` if the file still has its signature."""
    status = os.lstat(path)
    signature = file_signature(status)
    if known and known[0] == signature:
        return known
    # A file that was written just now could be written again without getting another signature.
    if time.time_ns() - status.st_ctime_ns < timestamp_resolution(status.st_ctime_ns) * 1e9:
        signature = b""
    try:
        return signature, f"{status.st_mode:o} {hash_file(path)}"
    except PermissionError:
        return b"", "unreadable file"


def differences(before: Snapshot, after: Snapshot) -> Differences:
    """Return what has to be added to, removed from and changed in `before` to get `after`."""
    if before == after:
        return Differences([], [], [])
    changed = [path for path, (_, content) in after.items() if path in before and before[path][1] != content]
    return Differences(_topmost(after.keys() - before.keys()), _topmost(before.keys() - after.keys()), sorted(changed))


def first_difference(venv: Path, recorded: Snapshot) -> str | None:
    """Return a phrase such as "six.py was changed", or None if the folder holds what `recorded` says."""
    try:
        found = differences(recorded, snapshot(venv, recorded))
    except OSError as error:
        return f"it cannot be read ({error.strerror})"
    if damage := found.describe_damage():
        return damage
    return f"{display_name(found.added[0])} was added" if found.added else None


def below(contents: Snapshot, tops: Iterable[bytes]) -> Snapshot:
    """Return the part of a snapshot that consists of these files and folders, and of everything in those folders."""
    names = set(tops)
    prefixes = tuple(name + b"/" for name in names if contents[name][1] == FOLDER)
    return {path: entry for path, entry in contents.items() if path in names or path.startswith(prefixes)}


def display_name(path: bytes) -> str:
    """Return a path in an environment as a message shows it, which is from `site-packages` if it lies in there."""
    return path.rpartition(b"site-packages/")[2].decode(errors="backslashreplace")


def _topmost(paths: Collection[bytes]) -> list[bytes]:
    return sorted(path for path in paths if os.path.dirname(path) not in paths)
