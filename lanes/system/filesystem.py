"""Provides file operations that are safe while other processes run: atomic writes, locks and tree removal."""

import fcntl
import os
import stat
import time
from _thread import get_native_id  # Importing `threading` would slow down the start of every command.
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

CLOCK_TICK = 0.02  # File times come from a coarse clock, which advances at least this often, in seconds.
_WHOLE_SECONDS_TICK = 2.0  # A file system that stores only whole seconds may round to two, as FAT does.
_LOCK_POLL_SECONDS = 0.05
_FOLDER_ONLY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Programs such as `multiprocessing` create sockets under TMPDIR, and a socket's path must fit in about 100 bytes.
_MAX_TEMP_LENGTH = 40
_MAX_DRAFT_STEM_BYTES = 230  # With more, a temporary file's name could exceed the usual limit of 255 bytes.


def short_temp_folder() -> Path:
    """Return the real path of $TMPDIR if that is absolute, short and writable, and otherwise that of /tmp."""
    folder = os.environ.get("TMPDIR", "")
    if not (folder.startswith("/") and len(folder) <= _MAX_TEMP_LENGTH and os.access(folder, os.W_OK)):
        folder = "/tmp"
    return Path(os.path.realpath(folder))


def is_readable(path: str | Path) -> bool:
    """Return whether this process's effective user may read the file or list the folder."""
    return os.access(path, os.R_OK, effective_ids=True)


def timestamp_resolution(file_time_ns: int) -> float:
    """Return how many seconds this file time may lag behind the clock."""
    has_fraction = file_time_ns % 10**9 != 0
    return CLOCK_TICK if has_fraction else _WHOLE_SECONDS_TICK


def wait_out_timestamp(file_time_ns: int) -> None:
    """Sleep until any new change to a file would get a later time than `file_time_ns`."""
    tick = timestamp_resolution(file_time_ns)
    remaining = file_time_ns / 1e9 + tick - time.time()
    if remaining > 0:
        time.sleep(min(tick, remaining))


@contextmanager
def atomic_write(path: Path, sole_writer: bool = False) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` when the block ends, so a reader never sees half of the content.

    With `sole_writer`, the temporary file has a fixed name, and so overwrites one that a killed process left behind.
    """
    writer_id = 0 if sole_writer else get_native_id()  # No other thread of any process has this id.
    name = os.fsencode(path.name)
    stem = path.name if len(name) <= _MAX_DRAFT_STEM_BYTES else f"{path.name[:40]}-{crc32(name):08x}"
    draft = path.with_name(f".{stem}.{writer_id}.part")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def remove_drafts(folder: Path) -> None:
    """Remove the temporary files that `atomic_write` left in the folder when its process was killed."""
    for draft in folder.glob(".*.[0-9]*.part"):
        draft.unlink(missing_ok=True)


def try_lock(path: Path) -> int | None:
    """Lock the file and return its descriptor, or return None if another process holds the lock.

    The lock lasts until every copy of the descriptor is closed, including those that forked processes inherit.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def wait_for_lock(path: Path, on_wait: Callable[[], None]) -> int:
    """Lock the file as `try_lock` does, waiting as long as it takes. Call `on_wait` once if there is a wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if (lock := try_lock(path)) is None:
        on_wait()
    while lock is None:
        time.sleep(_LOCK_POLL_SECONDS)
        lock = try_lock(path)
    return lock


def make_folders(path: Path) -> None:
    """Create a folder and the missing ones above it.

    `os.makedirs` and `Path.mkdir` recurse, and so fail on a path that is about 1,000 folders deep.
    """
    missing = []
    while not path.is_dir():
        missing.append(path)
        path = path.parent
    for folder in reversed(missing):
        folder.mkdir(exist_ok=True)


def remove_tree(path: Path) -> None:
    """Remove a file or a folder, if it exists, without following any link.

    Unlike `shutil.rmtree`, it copes with any depth and with read-only folders, such as those of Go's module cache.
    For the depth that older Pythons fail at, see https://github.com/python/cpython/pull/119808.
    """
    with suppress(OSError):
        path.rmdir()
        return
    if not os.path.lexists(path):
        return
    if path.is_symlink() or not path.is_dir():
        path.unlink()
        return
    try:
        _empty_folder(path)
    except OSError as error:
        if error.filename is not None and error.filename != str(path):
            error.filename = f"{path}/**/{error.filename}"  # The error holds only the last name of the path.
        raise
    path.rmdir()


def _empty_folder(path: Path) -> None:
    """Remove everything inside a folder.

    Only one folder is kept open at a time, so no depth can exceed the limits on path length or open files.
    """
    current = _open_for_removal(str(path), None)
    # This stack holds the status of each folder above `current`, and the subfolders that remain in it.
    ancestors: list[tuple[os.stat_result, list[str]]] = []
    try:
        subfolders = _remove_files(current)
        while subfolders or ancestors:
            if subfolders:
                ancestors.append((os.fstat(current), subfolders))
                previous, current = current, _open_for_removal(subfolders[-1], current)
                os.close(previous)
                subfolders = _remove_files(current)
            else:
                parent, subfolders = ancestors.pop()
                previous, current = current, os.open("..", _FOLDER_ONLY, dir_fd=current)
                os.close(previous)
                if not os.path.samestat(parent, os.fstat(current)):
                    raise OSError(f"a folder in {path} was moved while it was being removed")
                os.rmdir(subfolders.pop(), dir_fd=current)
    finally:
        os.close(current)


def _open_for_removal(name: str, parent: int | None) -> int:
    """Open a folder, and give its owner the permissions that emptying it takes."""
    try:
        folder = os.open(name, _FOLDER_ONLY, dir_fd=parent)
    except PermissionError:
        os.chmod(name, stat.S_IRWXU, dir_fd=parent)
        return os.open(name, _FOLDER_ONLY, dir_fd=parent)
    if os.fstat(folder).st_mode & stat.S_IRWXU != stat.S_IRWXU:
        with suppress(PermissionError):  # Another user's folder may still be writable for its group or for all.
            os.fchmod(folder, stat.S_IRWXU)
    return folder


def _remove_files(folder: int) -> list[str]:
    """Remove everything in a folder except its subfolders, and return the names of those."""
    with os.scandir(folder) as listing:
        entries = list(listing)
    subfolders = []
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            subfolders.append(entry.name)
        else:
            with suppress(FileNotFoundError):
                os.unlink(entry.name, dir_fd=folder)
    return subfolders
