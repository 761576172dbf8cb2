"""Copying many files, with their modes and times."""

import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lanes.system.parallel import map_on_cores

_SMALL = 1 << 20


class Copied(NamedTuple):
    links: list[str]  # copied with their text as it is
    left_empty: list[str]  # the names that are folders
    folders: list[str]  # every folder that a name passes through


def copy_names(source: Path, target: Path, names: Iterable[str]) -> Copied:
    """Copy those of the files and links that exist. A name that is a folder gets an empty folder."""
    entered = {"": True}

    def enter(folder: str) -> bool:
        """Create a folder in the copy, and return whether the original is a real folder.

        Git still lists the files of a tracked folder after a link has taken its place.
        """
        way = []
        while folder not in entered:
            way.append(folder)
            folder = folder.rpartition("/")[0]
        is_real = entered[folder]
        for step in reversed(way):
            path = f"{source}/{step}"
            is_real = entered[step] = is_real and os.path.isdir(path) and not os.path.islink(path)
            if is_real:
                with suppress(FileExistsError):
                    os.mkdir(f"{target}/{step}")
        return is_real

    links, left_empty = [], []
    for name in copy_small_files(source, target, [name for name in names if enter(name.rpartition("/")[0])]):
        path = f"{source}/{name}"
        try:
            mode = os.lstat(path).st_mode
        except FileNotFoundError:
            continue
        if stat.S_ISREG(mode):
            shutil.copy2(path, f"{target}/{name}")
        elif stat.S_ISLNK(mode):
            os.symlink(os.readlink(path), f"{target}/{name}")
            links.append(name)
        elif enter(name):
            left_empty.append(name)
    return Copied(links, left_empty, [folder for folder, is_real in entered.items() if is_real])


def copy_small_files(source: Path, target: Path, names: Sequence[str]) -> list[str]:
    """Returns the names that it left: large files, links, folders, and whatever met an error."""
    umask = os.umask(0)  # so that each file is created with its final mode
    try:
        copied = map_on_cores(partial(_copy_small, f"{source}/", f"{target}/"), names)
    finally:
        os.umask(umask)
    return [name for name, done in zip(names, copied, strict=True) if not done]


def _copy_small(source: str, target: str, name: str) -> bool:
    """`shutil.copy2` in half of its system calls."""
    try:
        reader = os.open(source + name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            status = os.fstat(reader)
            if status.st_size > _SMALL or not stat.S_ISREG(status.st_mode):
                return False
            data = os.read(reader, status.st_size + 1)
        finally:
            os.close(reader)
        writer = os.open(target + name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(status.st_mode))
        try:
            if os.write(writer, data) != status.st_size:
                os.unlink(target + name)
                return False
            os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
        finally:
            os.close(writer)
    except OSError:
        return False
    return True
