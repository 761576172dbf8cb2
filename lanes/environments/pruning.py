"""Lists the environments and wheels that a project's store holds, and removes those that are no longer needed."""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lanes.environment_folders import ENVIRONMENTS, WHEELS
from lanes.environments import store

MAX_UNUSED_DAYS = 14

_EARLIER_ENVIRONMENTS = ".lanes/envs"  # Earlier releases kept Nox's environments here.


class Entry(NamedTuple):
    """One entry of the store. Its folder may be missing, and then only its lock file is left."""

    path: Path
    kind: str  # This is "environment", "build environment" or "wheel".
    owner: str  # The id of an environment's job, or the source folder of a wheel. This is empty if there is none.


def entries(project: Path) -> Iterator[Entry]:
    """Yield all entries of the project's store."""
    for folder in _subfolders(project / ENVIRONMENTS) + _subfolders(project / _EARLIER_ENVIRONMENTS):
        yield from _entries_in(folder, "environment", store.owner_of(folder, store.JOB_FILE))
    yield from _entries_in(project / store.BUILD_ENVIRONMENTS, "build environment", "")
    for folder in _subfolders(project / WHEELS):
        yield from _entries_in(folder, "wheel", store.owner_of(folder, store.SOURCE_FILE))


def entries_to_prune(project: Path, defined_jobs: Collection[str]) -> list[Entry]:
    """Return the entries that have been unused for too long, or whose job or source folder no longer exists."""
    cutoff = time.time() - MAX_UNUSED_DAYS * 24 * 3600
    return [
        entry for entry in entries(project) if _is_orphan(entry, project, defined_jobs) or _last_use(entry) < cutoff
    ]


def prune(outdated: Iterable[Entry]) -> None:
    """Remove those of the entries that are not in use. One that cannot be removed only costs space."""
    for entry in outdated:
        with suppress(OSError):
            remove(entry)


def remove(entry: Entry) -> bool:
    """Remove an entry, and the folder that holds it if it was the last. Return False if the entry is in use."""
    if not store.remove_entry(entry.path):
        return False
    folder = entry.path.parent
    with suppress(OSError):  # Another run may be adding an entry.
        if set(os.listdir(folder)) <= {store.JOB_FILE, store.SOURCE_FILE}:
            for marker in folder.iterdir():
                if marker.name in (store.JOB_FILE, store.SOURCE_FILE):
                    marker.unlink()
            folder.rmdir()
            if folder.parent.match(_EARLIER_ENVIRONMENTS):
                folder.parent.rmdir()
    return True


def _is_orphan(entry: Entry, project: Path, defined_jobs: Collection[str]) -> bool:
    if entry.path.parent.parent == project / _EARLIER_ENVIRONMENTS:
        return True
    if not entry.owner:
        return False
    if entry.kind == "wheel":
        return not os.path.isdir(entry.owner)
    # A matrix cell's id is its job's id followed by `[...]`, and the id of a Nox variant may hold brackets too.
    job = entry.owner
    while job and job not in defined_jobs:
        job = job.rpartition("[")[0]
    return not job


def _last_use(entry: Entry) -> float:
    for path in (store.lock_file(entry.path), entry.path):
        with suppress(OSError):
            return path.stat().st_mtime
    return time.time()


def _entries_in(folder: Path, kind: str, owner: str) -> list[Entry]:
    names = set()
    for item in _scan(folder):
        if item.is_dir(follow_symlinks=False):
            names.add(item.name)
        elif item.name.endswith(store.LOCK_SUFFIX) and item.name != store.LOCK_SUFFIX:
            names.add(item.name.removesuffix(store.LOCK_SUFFIX))
    return [Entry(folder / name, kind, owner) for name in sorted(names - {".", ".."})]


def _subfolders(folder: Path) -> list[Path]:
    return sorted(Path(item.path) for item in _scan(folder) if item.is_dir(follow_symlinks=False))


def _scan(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
