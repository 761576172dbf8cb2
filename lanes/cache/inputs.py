"""The content of the files that a job depends on. Every file is read every time: sizes and times prove nothing."""

import os
import stat
from collections.abc import Container, Iterable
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
        entries: dict[str, os.DirEntry[str]] = {}
        for glob, walk in walks.items():
            if not walk.files and glob in required:
                raise JobError(
                    f"the glob {glob!r} in 'inputs' matches no file.\n"
                    "Correct or remove it: the cache would miss changes to what it was meant to match."
                )
            entries |= walk.files
            entries |= walk.links
        states = map_on_cores(_entry_state, list(entries.values()))
    except OSError as error:
        raise JobError(f"an input cannot be read: {error}") from error
    return Snapshot(dict(zip(entries, states, strict=True)), list(walks.values()))


def file_state(path: str) -> State:
    """The digest covers the content, and whether the file may be run."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        status = os.fstat(descriptor)
        left = status.st_size
        content = sha256(block := os.read(descriptor, left if left < _BLOCK else _BLOCK))
        while block and (left := left - len(block)) > 0:
            content.update(block := os.read(descriptor, _BLOCK))
    finally:
        os.close(descriptor)
    return content.hexdigest() + ("x" if status.st_mode & stat.S_IXUSR else ""), status.st_ctime_ns


def _entry_state(entry: os.DirEntry[str]) -> State:
    if entry.is_file(follow_symlinks=False):
        return file_state(entry.path)
    digest, stamp = file_state(entry.path) if os.path.isfile(entry) else ("", 0)
    target = os.readlink(entry) if entry.is_symlink() else ""
    if os.path.isdir(entry):  # its files may be listed under another link, and the way there may hold more links
        digest = os.path.relpath(os.path.realpath(entry), os.path.dirname(entry))
    changed = max(stamp, entry.stat(follow_symlinks=False).st_ctime_ns)
    return sha256(os.fsencode(f"{target}\0{digest}")).hexdigest() + "@", changed
