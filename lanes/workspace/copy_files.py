"""Copies many files quickly, with their modes and modification times."""

import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lanes.system.parallel import map_on_cores

_MAX_SMALL_FILE_BYTES = 1 << 20


class Copied(NamedTuple):
    """The links and folders that `copy_names` came across. All paths are relative to the source folder."""

    links: list[str]  # The symbolic links. Their targets were copied unchanged.
    left_empty: list[str]  # The names that are folders, whose content was not copied.
    folders: list[str]  # Every folder that was created for a name.


def copy_names(source: Path, target: Path, names: Iterable[str]) -> Copied:
    """Copy the named files and links from `source` to `target`.

    A name that does not exist is skipped, and a name that is a folder becomes an empty folder.
    """
    entered = {"": True}  # For each folder seen so far, whether it is a real folder and not behind a link.

    def enter(folder: str) -> bool:
        """Create a folder in the copy, and return whether the original is a real folder.

        Git still lists the files of a tracked folder after a link has taken its place.
        """
        new_folders = []
        while folder not in entered:
            new_folders.append(folder)
            folder = folder.rpartition("/")[0]
        is_real = entered[folder]
        for step in reversed(new_folders):
            path = f"{source}/{step}"
            is_real = is_real and os.path.isdir(path) and not os.path.islink(path)
            entered[step] = is_real
            if is_real:
                with suppress(FileExistsError):
                    os.mkdir(f"{target}/{step}")
        return is_real

    links = []
    left_empty = []
    in_real_folders = [name for name in names if enter(name.rpartition("/")[0])]
    for name in copy_small_files(source, target, in_real_folders):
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
    """Copy the small plain files among `names` in parallel, and return the names that were not copied.

    Those are the large files, the links, the folders, and the files whose copy failed.
    """
    umask = os.umask(0)  # Each file is then created with its final mode, and needs no `chmod`.
    try:
        copied = map_on_cores(partial(_copy_small, f"{source}/", f"{target}/"), names)
    finally:
        os.umask(umask)
    return [name for name, done in zip(names, copied, strict=True) if not done]


def _copy_small(source: str, target: str, name: str) -> bool:
    """Copy one small plain file, and return whether that worked.

    This takes half the system calls of `shutil.copy2`.
    """
    try:
        reader = os.open(source + name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            status = os.fstat(reader)
            if status.st_size > _MAX_SMALL_FILE_BYTES or not stat.S_ISREG(status.st_mode):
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
