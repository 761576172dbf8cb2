"""Files that other processes read, lock or leave behind."""

import fcntl
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

CLOCK_TICK = 0.02  # file times come from a coarse clock
_FOLDER_ONLY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_TEMP_LENGTH = 40  # a socket's path, as multiprocessing makes them under TMPDIR, must fit in about 100 bytes


def short_temp_folder() -> Path:
    wanted = os.environ.get("TMPDIR", "")
    usable = wanted.startswith("/") and len(wanted) <= _MAX_TEMP_LENGTH and os.access(wanted, os.W_OK)
    return Path(os.path.realpath(wanted if usable else "/tmp"))


def is_readable(path: str | Path) -> bool:
    """Return whether this process's effective user may read the file or list the folder."""
    return os.access(path, os.R_OK, effective_ids=True)


def wait_out_timestamp(stamp: int) -> None:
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
    """
    with suppress(OSError):
        return path.rmdir()
    if not os.path.lexists(path):
        return None
    if path.is_symlink() or not path.is_dir():
        return path.unlink()
    try:
        _empty_folder(path)
    except OSError as error:
        if error.filename is not None and error.filename != str(path):
            error.filename = f"{path}/**/{error.filename}"  # the system was given only the last name
        raise
    return path.rmdir()


def _empty_folder(path: Path) -> None:
    """Remove all that a folder holds, with one folder open at a time, so that no limit on paths or files applies."""
    current = _open_for_removal(str(path), None)
    way_back: list[tuple[os.stat_result, list[str]]] = []  # each folder above `current`, and its remaining subfolders
    try:
        subfolders = _remove_files(current)
        while subfolders or way_back:
            if subfolders:
                way_back.append((os.fstat(current), subfolders))
                previous, current = current, _open_for_removal(subfolders[-1], current)
                os.close(previous)
                subfolders = _remove_files(current)
            else:
                parent, subfolders = way_back.pop()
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
        with suppress(PermissionError):  # another user's folder, which its other permission bits may still open to us
            os.fchmod(folder, stat.S_IRWXU)
    return folder


def _remove_files(folder: int) -> list[str]:
    """Remove all that is directly in a folder but its subfolders, and return their names."""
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
