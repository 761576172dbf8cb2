"""Files that other processes read, lock or leave behind."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

CLOCK_TICK = 0.02  # file times come from a coarse clock
_LONGEST_TEMP = 40  # a socket's path, as multiprocessing makes them under TMPDIR, must fit in about 100 bytes


def short_temp_folder() -> Path:
    wanted = os.environ.get("TMPDIR", "")
    usable = wanted.startswith("/") and len(wanted) <= _LONGEST_TEMP and os.access(wanted, os.W_OK)
    return Path(os.path.realpath(wanted if usable else "/tmp"))


def outwait(stamp: int) -> None:
    """Until a change would get a later file time than this one. On some file systems they tick in whole seconds."""
    tick = CLOCK_TICK if stamp % 10**9 else 2.0
    if (left := stamp / 1e9 + tick - time.time()) > 0:
        time.sleep(min(tick, left))


@contextmanager
def atomic_write(path: Path, sole_writer: bool = False) -> Iterator[BinaryIO]:
    """A reader sees the old file or the whole new one. A `sole_writer` takes over the draft of one that was killed."""
    draft = path.with_name(f".{path.name}.{0 if sole_writer else os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def remove_drafts(folder: Path) -> None:
    """What `atomic_write` left in a folder whose writers were killed."""
    for draft in folder.glob(".*.[0-9]*.part"):
        draft.unlink()


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock until every copy of it is closed, or None while another process holds it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def wait_for_lock(path: Path, on_wait: Callable[[], None]) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    if (lock := try_lock(path)) is None:
        on_wait()
    while lock is None:
        time.sleep(0.05)
        lock = try_lock(path)
    return lock


def remove_tree(path: Path) -> None:
    """Also where a job has left read-only folders, as Go's module cache does. Follows no link."""
    with suppress(OSError):
        return path.rmdir()
    if not os.path.lexists(path):
        return None
    if path.is_symlink() or not path.is_dir():
        return path.unlink()
    import shutil

    try:
        return shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(0o700)
        return shutil.rmtree(path)
