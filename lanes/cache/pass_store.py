"""Stores the results and files of jobs that passed, each as `<job>/<name of the entry>.zip`.

The zip file's checksums reveal any damage. An entry is written atomically, so no reader sees half of one.
"""

import os
import re
import shutil
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import msgspec

from lanes.cache.cache_key import Key, Parts, Uncacheable
from lanes.globs import files_below
from lanes.results import LOG, JobResult
from lanes.system.filesystem import atomic_write, remove_tree

FORMAT = 4  # The version of an entry's format. It is part of every key, so an entry in another format is never read.
EXTRAS = "extras"  # The folder of an entry for files from outside the job's folder, such as coverage data.
KEY_FILE = "cache-key.txt"  # This file in a job's folder gives its key to the jobs that wait for it.

MAX_BYTES = 2_000_000_000
MAX_PASSES_PER_JOB = 16

_ENTRY_FILE = re.compile(r"(\w+)(?:-(narrow|whole)-(\w+))?\.zip")


class EntryName(NamedTuple):
    """Identifies one of a job's passes. An observed job can have several with one key, which used different files."""

    key: str  # The digest of the pass's key.
    fingerprint: str = ""  # That of its `UsedFiles`. This is empty if the job was not observed.
    is_narrow: bool = False  # The key leaves out the repository's files, because the `UsedFiles` are complete.

    def __str__(self) -> str:
        if not self.fingerprint:
            return self.key
        return f"{self.key}-{'narrow' if self.is_narrow else 'whole'}-{self.fingerprint}"


class Pass(msgspec.Struct):
    """The stored record of one passing run of a job."""

    entry: EntryName
    run: str
    result: JobResult
    checkout: Parts = {}  # The files that the job both depends on and may write, as it left them.
    outputs: Parts = {}  # All that the job has written in the checkout. Only the jobs that wait for it need this.
    expires: float | None = None  # The Unix time after which the pass no longer counts.
    modes: dict[str, int] = {}  # The permissions of each file in the job's folder.
    extras: list[str] = []  # The names of the files in `EXTRAS`.


class PassStore:
    """The stored passes of one project, with a bound on their total size. `job` is always a job's folder name."""

    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self._folder = folder
        self.state_folder = folder / ".state"  # The cache keeps its digest indexes and other records here.
        self._max_bytes = max_bytes
        self._headroom = 0  # The bytes that may be added before the whole cache is measured again.

    def entries(self, job: str) -> list[EntryName]:
        """Return the names of the job's passes, the most recently used first."""
        names = []
        with suppress(OSError):
            for path, _ in _newest_first(self._folder / job):
                if match := _ENTRY_FILE.fullmatch(path.name):
                    names.append(EntryName(match[1], match[3] or "", match[2] == "narrow"))
        return names

    def restore(
        self, job: str, entry_name: EntryName, folder: Path, staging: Path, check: Callable[[Pass], None]
    ) -> Pass | None:
        """Return the pass with this name, or None if there is none, and extract its files into `folder`.

        The log and the extra files go into `staging` instead. `check` sees the pass first, and rejects it by raising
        `Uncacheable`. A damaged entry also raises `Uncacheable`, and leaves `folder` as it was.
        """
        entry = self._entry(job, entry_name)
        if not entry.exists():
            return None
        present = set(folder.iterdir())
        try:
            with ZipFile(entry) as archive:
                stored = msgspec.json.decode(archive.read("pass.json"), type=Pass)
                if stored.entry != entry_name or stored.result.outcome != "passed":
                    raise ValueError("it is not this pass")
                check(stored)
                for name, mode in stored.modes.items():
                    destination = staging if name == LOG else folder
                    _extract(archive, f"files/{name}", mode, _path_below(destination, name))
                for name in stored.extras:
                    _extract(archive, f"extras/{name}", 0o644, _path_below(staging / EXTRAS, name))
            os.utime(entry)
        except Uncacheable:
            raise
        except Exception as error:  # For a damaged file, zipfile raises many unrelated kinds of exception.
            for path in set(folder.iterdir()) - present:
                remove_tree(path)
            raise Uncacheable(f"the stored pass is damaged ({error})") from error
        return stored

    def read_key(self, job: str, name: EntryName) -> Key | None:
        """Return the key of a pass, or None if it is damaged."""
        with suppress(Exception), ZipFile(self._entry(job, name)) as archive:
            return msgspec.json.decode(archive.read("key.json"), type=Key)
        return None

    def read_used_files(self, job: str, name: EntryName) -> bytes:
        """Return the encoded `UsedFiles` of an observed pass. Raise `ValueError` if the entry is damaged or gone."""
        try:
            with ZipFile(self._entry(job, name)) as archive:
                return archive.read("used.json")
        except Exception as error:
            raise ValueError(error) from error

    def remove(self, job: str, name: EntryName) -> None:
        """Remove the pass with this name, if there is one."""
        with suppress(FileNotFoundError, NotADirectoryError):
            self._entry(job, name).unlink()

    def save(
        self, job: str, key: Key, new_pass: Pass, folder: Path, extras: Sequence[Path] = (), used_files: bytes = b""
    ) -> None:
        """Store a pass with the files in `folder` and the `extras`. Raise `Uncacheable` if it is too large."""
        files = _files_to_store(folder)
        max_bytes = self._max_bytes // 2
        if sum(status.st_size for status in files.values()) > max_bytes:
            raise Uncacheable(f"its files take more than {max_bytes:,} bytes")
        modes = {name: status.st_mode & 0o777 for name, status in files.items()}
        new_pass = msgspec.structs.replace(new_pass, modes=modes, extras=[path.name for path in extras])
        entry = self._entry(job, new_pass.entry)
        entry.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(entry) as file, ZipFile(file, "w", strict_timestamps=False) as archive:
            archive.writestr("pass.json", msgspec.json.encode(new_pass))
            archive.writestr("key.json", msgspec.json.encode(key))
            if used_files:
                archive.writestr("used.json", used_files)
            for name in files:
                archive.write(folder / name, f"files/{name}")
            for path in extras:
                archive.write(path, f"extras/{path.name}")
        self._prune(entry)

    def _entry(self, job: str, name: EntryName) -> Path:
        return self._folder / job / f"{name}.zip"

    def _prune(self, added: Path) -> None:
        """Remove the least recently used entries, until the job's count and the cache's size are within the limits."""
        for entry, _ in _newest_first(added.parent)[MAX_PASSES_PER_JOB:]:
            entry.unlink(missing_ok=True)
        self._headroom -= added.stat().st_size
        if self._headroom >= 0:
            return
        # With some headroom, a run of many small jobs need not measure the whole cache after each of them.
        self._headroom = self._max_bytes // 1000
        total = self._headroom
        for entry, size in _newest_first(self._folder):
            total += size
            if total > self._max_bytes:
                entry.unlink(missing_ok=True)


@cache
def store_in(state: Path) -> PassStore:
    """Return the store in a project's `.lanes` folder. All the jobs of one process share the object."""
    return PassStore(state / "verdicts")


def _files_to_store(job_folder: Path) -> dict[str, os.stat_result]:
    """Return the status of each regular file below a job's folder, except the key file.

    Links are left out, because their targets have not been checked for secrets.
    """
    files = {}
    for name in files_below(job_folder):
        status = (job_folder / name).lstat()
        if name != KEY_FILE and stat.S_ISREG(status.st_mode):
            files[name] = status
    return files


def _newest_first(folder: Path) -> list[tuple[Path, int]]:
    """Return the path and size of each entry and unfinished entry below `folder`, most recently used first."""
    entries = []
    for name in files_below(folder):
        if not name.endswith((".zip", ".part")):
            continue
        with suppress(FileNotFoundError):  # Another run may be pruning too.
            status = (folder / name).stat()
            entries.append((status.st_mtime_ns, folder / name, status.st_size))
    return [(path, size) for _, path, size in sorted(entries, reverse=True)]


def _path_below(folder: Path, name: str) -> Path:
    """Return `folder / name`. Raise `ValueError` if the name would lead out of the folder."""
    if {"", ".."} & set(name.split("/")):
        raise ValueError(f"{name} is outside the job's folder")
    return folder / name


def _extract(archive: ZipFile, name: str, mode: int, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(name) as source, target.open("wb") as file:
        shutil.copyfileobj(source, file)
    target.chmod(mode & 0o777)
