"""Which files a job has written, and what it adds to one."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from lanes import globs
from lanes.system.files import outwait


def watch(root: Path, patterns: Sequence[str]) -> Callable[[], dict[str, Path]]:
    """Compares change times, which no program can set, and never trusts a clock to say what is new."""
    before = _stamps(root, patterns)
    outwait(max((stamp[0] for stamp in before.values()), default=0))
    return lambda: {name: root / name for name, stamp in _stamps(root, patterns).items() if stamp != before.get(name)}


def _stamps(root: Path, patterns: Sequence[str]) -> dict[str, tuple[int, int, int, int]]:
    stamps = {}
    for name, entry in globs.matches(root, patterns).items():
        with suppress(FileNotFoundError):
            status = entry.stat(follow_symlinks=entry.is_file())
            stamps[name] = (status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)
    return stamps


def follow(path: Path) -> Callable[[], bytes]:
    position = 0

    def added() -> bytes:
        nonlocal position
        try:
            with path.open("rb") as file:
                file.seek(position, os.SEEK_SET)
                data = file.read()
        except FileNotFoundError:
            return b""
        position += len(data)
        return data

    return added
