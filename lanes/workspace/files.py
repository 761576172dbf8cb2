"""Copying many files, with their modes and times."""

import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from lanes.system.cores import map_on_cores

_SMALL = 1 << 20


def copy_names(source: Path, target: Path, names: Iterable[str], checkout: Path) -> list[str]:
    """Copies those of the files and links that exist. Returns the names that are folders, which it leaves empty."""
    folders = []
    entered = {"": True}

    def enter(folder: str) -> bool:
        # Git still lists the files of a tracked folder after a link has taken its place.
        if folder not in entered:
            path = f"{source}/{folder}"
            entered[folder] = enter(folder.rpartition("/")[0]) and os.path.isdir(path) and not os.path.islink(path)
            if entered[folder]:
                os.mkdir(f"{target}/{folder}")
        return entered[folder]

    for name in copy_small_files(source, target, [name for name in names if enter(name.rpartition("/")[0])]):
        path = f"{source}/{name}"
        try:
            mode = os.lstat(path).st_mode
        except FileNotFoundError:
            continue
        if stat.S_ISREG(mode):
            shutil.copy2(path, f"{target}/{name}")
        elif stat.S_ISLNK(mode):
            os.symlink(_link_text(path, checkout), f"{target}/{name}")
        elif enter(name):
            folders.append(name)
    return folders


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


def _link_text(link: str, checkout: Path) -> str:
    """A link that names the checkout is made relative. Otherwise the job would write through it to the original."""
    text = os.readlink(link)
    way = os.path.normpath(os.path.join(os.path.relpath(os.path.dirname(link), checkout), text))
    if way.startswith(("/", "../")) and (destination := Path(os.path.realpath(link))).is_relative_to(checkout):
        return os.path.relpath(destination, os.path.dirname(link))
    return text
