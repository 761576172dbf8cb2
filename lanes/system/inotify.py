"""Watches folders for files that are deleted or moved away.

A file that was created and then deleted cannot be detected by comparing the folder before and after.
"""

import ctypes
import os
import struct
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

# These constants and the layout of an event are those of <sys/inotify.h>.
_IN_MOVED_FROM = 0x40
_IN_DELETE = 0x200
_IN_Q_OVERFLOW = 0x4000
_IN_ISDIR = 0x40000000
_EVENT_HEADER = struct.Struct("iIII")

_FAILED_WATCH = -1


class Removal(NamedTuple):
    """A file or folder called `name` that was deleted from, or moved out of, the watched `folder`."""

    folder: str
    name: str
    is_folder: bool


@contextmanager
def watch_removals(root: Path, folders: Iterable[str]) -> Iterator[Callable[[], list[Removal]]]:
    """Watch these folders below `root`, and yield a function that returns the removals since its last call.

    That function raises `OSError` if it may have missed a removal. Except on Linux, it always returns an empty list.
    """
    if sys.platform != "linux":
        yield list
        return
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    folders_by_watch = defaultdict(list)  # Through links, one watched folder can have several names.
    for folder in folders:
        watch = libc.inotify_add_watch(descriptor, bytes(root / folder), _IN_MOVED_FROM | _IN_DELETE)
        folders_by_watch[watch].append(folder)

    def list_removals() -> list[Removal]:
        if _FAILED_WATCH in folders_by_watch:
            unwatched = root / folders_by_watch[_FAILED_WATCH][0]
            raise OSError(f"{unwatched} could not be watched; see the limits in /proc/sys/fs/inotify")
        removals = []
        for watch, mask, name in _read_events(descriptor):
            if name:  # An event without a name is about the watched folder itself.
                is_folder = bool(mask & _IN_ISDIR)
                removals += [Removal(folder, name, is_folder) for folder in folders_by_watch[watch]]
        return removals

    try:
        yield list_removals
    finally:
        if descriptor >= 0:
            os.close(descriptor)


def _read_events(descriptor: int) -> Iterator[tuple[int, int, str]]:
    """Yield the watch, the mask and the file name of each queued event. Raise `OSError` if the queue overflowed."""
    with suppress(BlockingIOError):
        while data := os.read(descriptor, 1 << 16):
            position = 0
            while position < len(data):
                watch, mask, _, name_length = _EVENT_HEADER.unpack_from(data, position)
                if mask & _IN_Q_OVERFLOW:
                    raise OSError("too many files were deleted beside them")
                name_start = position + _EVENT_HEADER.size
                position = name_start + name_length
                yield watch, mask, os.fsdecode(data[name_start:position].rstrip(b"\0"))
