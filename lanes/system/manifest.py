"""Reads and writes a manifest, a file that lists a folder's paths so that files added later can be recognised."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lanes.system.filesystem import atomic_write

# The paths follow this header, each after a NUL byte, because a file name can hold any other byte.
_HEADER = b"lanes manifest, format 1"


def list_tree(folder: Path) -> list[str]:
    """Return the sorted paths of everything below `folder`, without following links. Folders end in "/"."""
    paths = []
    pending = [""]
    while pending:
        prefix = pending.pop()
        with suppress(FileNotFoundError, PermissionError), os.scandir(os.path.join(folder, prefix)) as entries:
            for entry in entries:
                path = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    path += "/"
                    pending.append(path)
                paths.append(path)
    return sorted(paths)


def write_manifest(file: Path, paths: Iterable[str]) -> None:
    """Write the paths to `file` atomically. Only one process may write a given manifest."""
    with atomic_write(file, sole_writer=True) as output:
        output.write(b"\0".join([_HEADER, *map(os.fsencode, paths)]))


def read_manifest(file: Path) -> set[str] | None:
    """Return the listed paths, or None if the file is missing or is not a manifest of a known format."""
    try:
        header, *paths = file.read_bytes().split(b"\0")
    except OSError:
        return None
    if header != _HEADER:
        return None
    return set(map(os.fsdecode, paths))
