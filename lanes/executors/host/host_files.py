"""Reads the metadata that shows whether a job has written a file on the host, and follows a file as it grows."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from lanes import globs
from lanes.engine.snapshots import Stamp


def stamps(root: Path, patterns: Sequence[str], within: Path | None = None) -> dict[str, Stamp]:
    """Return a `Stamp`, made of the times, size and inode, for each matching file, by its path from `root`.

    A link to a file has the stamp of that file. If `within` is given, no wildcard follows a link out of that folder.
    """
    stamp_by_name = {}
    for name, entry in globs.matches(root, patterns, within).items():
        with suppress(FileNotFoundError):
            status = entry.stat(follow_symlinks=entry.is_file())
            version = f"{status.st_mtime_ns} {status.st_size} {status.st_ino}"
            stamp_by_name[name] = Stamp(version, status.st_ctime_ns)
    return stamp_by_name


def follow(path: Path) -> Callable[[], bytes]:
    """Return a function that returns the bytes appended to `path` since its last call. The file may not exist yet."""
    position = 0

    def read_appended() -> bytes:
        nonlocal position
        try:
            with path.open("rb") as file:
                file.seek(position, os.SEEK_SET)
                data = file.read()
        except FileNotFoundError:
            return b""
        position += len(data)
        return data

    return read_appended
