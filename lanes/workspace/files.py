"""Copying many files, with their modes and times."""

import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FileCopy = tuple[str, str, os.stat_result]  # source, target, and the source's status

_SMALL = 1 << 20
_BATCH = 200


def copy_files(files: Sequence[FileCopy]) -> None:
    """The time goes to the kernel, so threads help. Large files are left to this one, where a stop interrupts them."""
    batches = (files[start : start + _BATCH] for start in range(0, len(files), _BATCH))
    pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
    try:
        for left in pool.map(lambda batch: [file for file in batch if not _copy_small(*file)], batches):
            for source, target, _ in left:
                shutil.copy2(source, target)
    finally:
        pool.shutdown(cancel_futures=True)


def _copy_small(source: str, target: str, status: os.stat_result) -> bool:
    """`shutil.copy2` in half of its system calls. False for a file that one read and one write do not copy whole."""
    if status.st_size > _SMALL:
        return False
    reader = os.open(source, os.O_RDONLY)
    try:
        data = os.read(reader, status.st_size + 1)
    finally:
        os.close(reader)
    writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        if os.write(writer, data) != status.st_size:
            return False
        os.chmod(writer, stat.S_IMODE(status.st_mode))
        os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
    finally:
        os.close(writer)
    return True


def copy_names(source: Path, target: Path, names: Iterable[str], checkout: Path) -> list[str]:
    """Copies those of the files and links that exist. Returns the names that are folders, which it leaves empty."""
    files, folders = [], []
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
            files.append((path, f"{target}/{name}", status))
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(_link_text(path, checkout), f"{target}/{name}")
        elif enter(name):
            folders.append(name)
    copy_files(files)
    return folders


def _link_text(link: str, checkout: Path) -> str:
    """A link that names the checkout is made relative. Otherwise the job would write through it to the original."""
    text = os.readlink(link)
    if os.path.isabs(text) and (destination := Path(os.path.realpath(text))).is_relative_to(checkout):
        return os.path.relpath(destination, os.path.dirname(link))
    return text
