"""Reads one file's status, which shows whether it has changed, and the hash of its content.

A `folder` here is the descriptor of an open folder, and a `name` is a path from that folder.
"""

import os
import stat
import struct
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from lanes.system.value_digest import digest_of

EXECUTABLE_SUFFIX = "x"

_BLOCK_BYTES = 1 << 20
_SIGNATURE = struct.Struct("QQqq")


class FileStatus(NamedTuple):
    """The facts about a path that come from `stat`, without reading the content."""

    signature: bytes  # This is empty unless the path is a regular file, or a link to one.
    change_time: int
    suffix: str  # This is appended to the content's digest: the executable bit, a link's target, or the file's kind.


def file_signature(status: os.stat_result) -> bytes:
    """Return a file's inode, size and times as bytes, which differ after any write to the file."""
    return _SIGNATURE.pack(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def read_status(name: str, folder: int) -> FileStatus | None:
    """Return the status of a file, link or folder, or None if it does not exist."""
    try:
        status = os.lstat(name, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISREG(status.st_mode):
        return FileStatus(file_signature(status), status.st_ctime_ns, _executable_suffix(status))
    if not stat.S_ISLNK(status.st_mode):
        return FileStatus(b"", 0, f"kind {stat.S_IFMT(status.st_mode)}")
    link_suffix = f"@{digest_of(os.readlink(name, dir_fd=folder))}"
    with suppress(OSError):  # The link may be dangling.
        target = os.stat(name, dir_fd=folder)
        if stat.S_ISREG(target.st_mode):
            change_time = max(status.st_ctime_ns, target.st_ctime_ns)
            return FileStatus(file_signature(target), change_time, _executable_suffix(target) + link_suffix)
    return FileStatus(b"", status.st_ctime_ns, link_suffix)


def _executable_suffix(status: os.stat_result) -> str:
    return EXECUTABLE_SUFFIX if status.st_mode & stat.S_IXUSR else ""


def hash_file(name: str | bytes, folder: int | None = None) -> str:
    """Return the SHA-256 of a file. It cannot hang on a file that keeps growing, or that has just become a pipe."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK, dir_fd=folder)
    try:
        content = sha256()
        remaining = os.fstat(descriptor).st_size
        while remaining > 0 and (block := os.read(descriptor, min(remaining, _BLOCK_BYTES))):
            content.update(block)
            remaining -= len(block)
    finally:
        os.close(descriptor)
    return content.hexdigest()
