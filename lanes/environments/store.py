"""Creates the folders of the store in which environments and wheels are kept, and locks its entries.

An entry is a folder `NAME/` with a file `NAME.lock` beside it. The file is locked while the entry is in use, and its
modification time is that of the last use.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from lanes.environment_folders import ENVIRONMENTS, STORE, WHEELS
from lanes.system.filesystem import atomic_write, remove_tree

JOB_FILE = "job"
SOURCE_FILE = "source"
LOCK_SUFFIX = ".lock"
BUILD_ENVIRONMENTS = f"{STORE}/build-envs"

_Record = TypeVar("_Record")

# Backup programs and some build backends skip a folder that has this file: https://bford.info/cachedir/
_CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


def store_folder(project: Path, folder: str) -> Path:
    """Return a folder of the store, given as a path from the project, and create it if needed.

    Git ignores the store. It also ignores the rest of `.nox` if Lanes had to create that.
    """
    store = project / STORE
    with suppress(FileExistsError):
        store.parent.mkdir()
        _mark_as_cache(store.parent)
    (project / folder).mkdir(parents=True, exist_ok=True)
    if not (store / ".gitignore").exists():
        _mark_as_cache(store)
    return project / folder


def ignore_in_git(project: Path) -> None:
    """Make git ignore a `.nox` that was restored from an archive, if there is one."""
    store = project / STORE
    if store.is_dir():
        _mark_as_cache(store.parent)
        _mark_as_cache(store)


def _mark_as_cache(folder: Path) -> None:
    (folder / "CACHEDIR.TAG").write_text(_CACHE_TAG)
    (folder / ".gitignore").write_text("*\n")


def job_folder(project: Path, folder: str, job_id: str) -> Path:
    """Return the folder that holds a job's environments, and create it if needed.

    `folder` is the name of the job's folder in a run.
    """
    return _owned_folder(project, f"{ENVIRONMENTS}/{folder}", JOB_FILE, job_id)


def wheel_folder(project: Path, folder: str, source: Path) -> Path:
    """Return the folder that holds the wheels of a source folder, and create it if needed."""
    return _owned_folder(project, f"{WHEELS}/{folder}", SOURCE_FILE, str(source))


def _owned_folder(project: Path, folder: str, owner_file: str, owner: str) -> Path:
    path = store_folder(project, folder)
    if owner_of(path, owner_file) != owner:
        with atomic_write(path / owner_file) as file:
            file.write(os.fsencode(owner))
    return path


def owner_of(folder: Path, owner_file: str) -> str:
    """Return the job or the source folder that a folder of the store belongs to, or an empty text if it is unknown."""
    try:
        return os.fsdecode((folder / owner_file).read_bytes())
    except OSError:
        return ""


def lock_file(entry: Path) -> Path:
    """Return the path of the file that locks an entry."""
    return entry.with_name(entry.name + LOCK_SUFFIX)


def lock_entry(entry: Path, *, shared: bool = False, wait: bool = False, touch: bool = True) -> int | None:
    """Lock an entry and return the descriptor that holds the lock. With `touch`, record that the entry was used now.

    Without `wait`, return None if another process holds a lock that conflicts. The entry need not exist.
    """
    path = lock_file(entry)
    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, operation)
        except BlockingIOError:
            os.close(descriptor)
            return None
        # Removing an entry deletes its lock file too, and a lock on a deleted file keeps nobody out.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                if touch:
                    os.utime(descriptor)
                return descriptor
        os.close(descriptor)


def remove_entry(entry: Path) -> bool:
    """Remove an entry and its lock file, unless it is in use. Return whether it was removed."""
    lock = lock_entry(entry, touch=False)
    if lock is None:
        return False
    try:
        discard(entry)
        lock_file(entry).unlink()
    finally:
        os.close(lock)
    return True


def discard(entry: Path) -> None:
    """Remove the folder of a locked entry. It is renamed first, so an interruption leaves no half of it to be used."""
    leaving = entry.with_name(f"{entry.name}.removed")
    remove_tree(leaving)
    with suppress(FileNotFoundError):
        entry.rename(leaving)
    remove_tree(leaving)


def read_record(path: Path, kind: type[_Record]) -> _Record | None:
    """Return what `write_record` has stored, or None if that is missing or damaged."""
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError):
        return None


def write_record(path: Path, record: msgspec.Struct) -> None:
    """Store the record of a locked entry."""
    with atomic_write(path, sole_writer=True) as file:
        file.write(msgspec.msgpack.encode(record))
