"""Copying many small files, with their modes and times."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

_CHUNK = 1 << 20


def copy_file(source: str | Path, target: str | Path, status: os.stat_result | None = None) -> None:
    """`shutil.copy2` in half of its system calls. The target must not exist."""
    status = status or os.stat(source)
    reader = os.open(source, os.O_RDONLY)
    try:
        writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            while chunk := os.read(reader, _CHUNK):
                while chunk:
                    chunk = chunk[os.write(writer, chunk) :]
            os.chmod(writer, stat.S_IMODE(status.st_mode))
            os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
        finally:
            os.close(writer)
    finally:
        os.close(reader)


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

    for name in names:
        if not enter(name.rpartition("/")[0]):
            continue
        path = f"{source}/{name}"
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            continue
        if stat.S_ISREG(status.st_mode):
            copy_file(path, f"{target}/{name}", status)
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(_link_text(path, checkout), f"{target}/{name}")
        elif enter(name):
            folders.append(name)
    return folders


def _link_text(link: str, checkout: Path) -> str:
    """A link that names the checkout is made relative. Otherwise the job would write through it to the original."""
    text = os.readlink(link)
    if os.path.isabs(text) and (destination := Path(os.path.realpath(text))).is_relative_to(checkout):
        return os.path.relpath(destination, os.path.dirname(link))
    return text
