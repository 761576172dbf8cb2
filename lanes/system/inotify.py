"""Files that are deleted or moved away. One that came and went leaves no other trace."""

import ctypes
import os
import struct
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# From <sys/inotify.h>.
_MOVED_FROM, _DELETE, _OVERFLOW, _IS_FOLDER = 0x40, 0x200, 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")

Departure = tuple[str, str, bool]  # the folder, the name in it, and whether that was a folder too


@contextmanager
def watch_removals(root: Path, folders: Iterable[str]) -> Iterator[Callable[[], list[Departure]]]:
    """Gives a function that lists what has left these folders so far, or raises `OSError` if it cannot be sure.

    Only Linux tells. Elsewhere the list is empty.
    """
    if sys.platform != "linux":
        yield list
        return
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    watched = defaultdict(list)  # through links, one folder has several names
    for folder in folders:
        watched[libc.inotify_add_watch(descriptor, bytes(root / folder), _MOVED_FROM | _DELETE)].append(folder)

    def listed() -> list[Departure]:
        if -1 in watched:
            raise OSError(f"{root / watched[-1][0]} could not be watched; see the limits in /proc/sys/fs/inotify")
        events = (event for event in _events(descriptor) if event[2])
        return [(folder, name, bool(kind & _IS_FOLDER)) for watch, kind, name in events for folder in watched[watch]]

    try:
        yield listed
    finally:
        if descriptor >= 0:
            os.close(descriptor)


def _events(descriptor: int) -> Iterator[tuple[int, int, str]]:
    with suppress(BlockingIOError):
        while data := os.read(descriptor, 1 << 16):
            position = 0
            while position < len(data):
                watch, kind, _, length = _EVENT.unpack_from(data, position)
                if kind & _OVERFLOW:
                    raise OSError("too many files were deleted beside them")
                position += _EVENT.size + length
                yield watch, kind, os.fsdecode(data[position - length : position].rstrip(b"\0"))
