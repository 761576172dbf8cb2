"""The content of the files that a job depends on. Every file is read every time: sizes and times prove nothing."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from hashlib import sha256
from pathlib import Path

from lanes.errors import JobError
from lanes.globs import matches
from lanes.system.cores import map_on_cores

# Tools derive these from the other files while a job runs. As inputs, they would keep it from ever being cached.
_DERIVED = ("__pycache__", ".pytest_cache", "pytest-cache-files-*", ".mypy_cache", ".ruff_cache", ".nox")
_BLOCK = 1 << 20

# A digest, and the time of the last change by the kernel's own account, which unlike the modification time
# cannot be put back.
State = tuple[str, int]
Snapshot = dict[str, State]  # by path below the root


def snapshot(root: Path, patterns: Iterable[str], required: Sequence[str] = ()) -> Snapshot:
    """Of the files that match. Each of the `required` patterns must match one."""
    try:
        entries: dict[str, os.DirEntry[str]] = {}
        for pattern in patterns:
            found = dict(_entries(root, pattern))
            if not found and pattern in required:
                raise JobError(
                    f"the glob {pattern!r} in 'inputs' matches no file.\n"
                    "Correct or remove it: the cache would miss changes to what it was meant to match."
                )
            entries |= found
        return dict(zip(entries, map_on_cores(_entry_state, list(entries.values())), strict=True))
    except OSError as error:
        raise JobError(f"an input cannot be read: {error}") from error


def file_state(path: str) -> State:
    """The digest covers the content, and whether the file may be run."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        status = os.fstat(descriptor)
        content = sha256(b"x" if status.st_mode & stat.S_IXUSR else b"-")
        left = status.st_size
        while left > 0 and (block := os.read(descriptor, min(left, _BLOCK))):
            content.update(block)
            left -= len(block)
        return content.hexdigest(), status.st_ctime_ns
    finally:
        os.close(descriptor)


@cache
def is_derived(folder: str) -> bool:
    return any(fnmatchcase(name, pattern) for name in folder.split("/") for pattern in _DERIVED)


def _entries(root: Path, pattern: str, entered: tuple[Path, ...] = ()) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """A link to a folder brings that folder's files along."""
    # Globs only go down, but a patch or a fixture may lie outside the project.
    inside = re.sub(r"^(/|(\.\./)+)", "", pattern)
    outside = pattern.removesuffix(inside)
    wants_derived = is_derived(pattern)
    for name, entry in matches(root / outside, ["**" if inside == "." else inside]).items():
        if wants_derived or not is_derived(name.rpartition("/")[0]):
            yield outside + name, entry
            if entry.is_symlink() and os.path.isdir(entry) and (target := Path(entry).resolve()) not in entered:
                for below, file in _entries(target, "**", (*entered, target)):
                    yield f"{outside}{name}/{below}", file


def _entry_state(entry: os.DirEntry[str]) -> State:
    if entry.is_file(follow_symlinks=False):
        return file_state(entry.path)
    digest, stamp = file_state(entry.path) if os.path.isfile(entry) else ("", 0)
    target = os.readlink(entry) if entry.is_symlink() else ""
    changed = max(stamp, entry.stat(follow_symlinks=False).st_ctime_ns)
    return sha256(os.fsencode(f"{target}\0{digest}")).hexdigest(), changed
