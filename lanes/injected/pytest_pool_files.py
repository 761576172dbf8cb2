"""Writes out what open files have buffered. A fork would repeat that data, and `os._exit` would lose it."""

from __future__ import annotations

import weakref
from contextlib import suppress
from gc import get_objects  # It is bound now, because its replacement ends the freeze of the heap.
from io import BufferedRandom, BufferedWriter, TextIOWrapper
from itertools import compress, repeat
from typing import Any

_BUFFERED = (TextIOWrapper, BufferedWriter, BufferedRandom)
_known_files: weakref.WeakSet[Any] = weakref.WeakSet()  # A later search does not find these, once they are frozen.


def flush_files() -> None:
    """Flush all open files, except pipes and sockets, whose reader might never take the data."""
    objects = get_objects()
    _known_files.update(compress(objects, map(issubclass, map(type, objects), repeat(_BUFFERED))))
    for file in list(_known_files):
        with suppress(Exception):  # It is closed, or the disk is full. Python ignores that at its exit too.
            if file.writable() and file.seekable():
                file.flush()
