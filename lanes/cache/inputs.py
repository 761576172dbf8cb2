"""The content of the files that a job depends on. Every file is read every time: sizes and times prove nothing."""

import os
import stat
from collections.abc import Collection, Container, Iterable
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from lanes.cache.walk import Walk
from lanes.errors import JobError
from lanes.system.cores import map_on_cores

_BLOCK = 1 << 20

# A digest, and the time of the last change by the kernel's own account, which unlike the modification time
# cannot be put back.
State = tuple[str, int]


class Snapshot(Struct):
    files: dict[str, State]  # by path from the root
    walks: list[Walk]


def snapshot(root: Path, globs: Iterable[str], required: Container[str] = (), without: Container[str] = ()) -> Snapshot:
    """Of the files that match, outside the folders `without`. Each of the `required` globs must match one."""
    try:
        walks = {glob: Walk(root, glob, without) for glob in globs}
        for glob, walk in walks.items():
            if not walk.files and glob in required:
                raise JobError(
                    f"the glob {glob!r} in 'inputs' matches no file.\n"
                    "Correct or remove it: the cache would miss changes to what it was meant to match."
                )
        return Snapshot(_states(root, walks.values()), list(walks.values()))
    except OSError as error:
        raise JobError(f"an input cannot be read: {error}") from error


def _states(root: Path, walks: Collection[Walk]) -> dict[str, State]:
    names = list({name: None for walk in walks for name in (*walk.files, *walk.irregular)})
    irregular = {name for walk in walks for name in walk.irregular}
    folder = os.open(root, os.O_RDONLY)  # spares the kernel the way there for each file

    def state(name: str) -> State:
        return _irregular_state(os.path.join(root, name)) if name in irregular else file_state(name, folder)

    try:
        return dict(zip(names, map_on_cores(state, names), strict=True))
    finally:
        os.close(folder)


def file_state(path: str, folder: int | None = None) -> State:
    """The digest covers the content, and whether the file may be run."""
    descriptor = os.open(path, os.O_RDONLY, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        left = status.st_size
        content = sha256(block := os.read(descriptor, left if left < _BLOCK else _BLOCK))
        while block and (left := left - len(block)) > 0:
            content.update(block := os.read(descriptor, _BLOCK))
    finally:
        os.close(descriptor)
    return content.hexdigest() + ("x" if status.st_mode & stat.S_IXUSR else ""), status.st_ctime_ns


def _irregular_state(path: str) -> State:
    digest, stamp = file_state(path) if os.path.isfile(path) else ("", 0)
    target = os.readlink(path) if os.path.islink(path) else ""
    if os.path.isdir(path):  # its files may be listed under another link, and the way there may hold more links
        digest = os.path.relpath(os.path.realpath(path), os.path.dirname(path))
    changed = max(stamp, os.lstat(path).st_ctime_ns)
    return sha256(os.fsencode(f"{target}\0{digest}")).hexdigest() + "@", changed
