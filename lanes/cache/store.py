"""Passes on disk: `<job>/<key>.zip`, whose checksums show any damage, and which appears whole or not at all."""

import os
import shutil
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import msgspec

from lanes.cache.key import Key, Parts
from lanes.cache.source_tree import Uncacheable
from lanes.globs import files_below
from lanes.results import LOG, JobResult
from lanes.system.filesystem import atomic_write, remove_tree

FORMAT = 2  # of an entry; it is part of each key, so an entry in another format is never looked at
EXTRAS = "extras"
KEY_FILE = "cache-key.txt"  # in the job's folder, for the jobs that need it

MAX_BYTES = 2_000_000_000
MAX_FOR_A_JOB = 16


class Pass(msgspec.Struct):
    key: str
    run: str
    result: JobResult
    checkout: Parts = {}  # the files that it may have written, as it left them
    outputs: Parts = {}  # all that it has written in the checkout, which matters only to the jobs that wait for it
    expires: float | None = None  # Unix time
    modes: dict[str, int] = {}  # of each file of the job's folder
    extras: list[str] = []  # the names of the files that it keeps from elsewhere


class Store:
    def __init__(self, folder: Path, most_bytes: int = MAX_BYTES) -> None:
        self._folder = folder
        self.own_folder = folder / ".state"  # for what the cache keeps besides passes
        self._most_bytes = most_bytes
        self._room = 0  # to write before the whole cache is measured again

    def restore(self, job: str, key: Key, folder: Path, aside: Path, check: Callable[[Pass], None]) -> Pass | None:
        """Put a pass's files in `folder`, all or none. Its log and its extra files go in `aside`.

        `check` sees the pass first, and refuses it by raising `Uncacheable`.
        """
        entry = self._entry(job, key)
        if not entry.exists():
            return None
        present = set(folder.iterdir())
        try:
            with ZipFile(entry) as archive:
                found = msgspec.json.decode(archive.read("pass.json"), type=Pass)
                if (found.key, found.result.outcome) != (key.digest, "passed"):
                    raise ValueError("it is not this pass")
                check(found)
                for name, mode in found.modes.items():
                    _extract(archive, f"files/{name}", mode, _below(aside if name == LOG else folder, name))
                for name in found.extras:
                    _extract(archive, f"extras/{name}", 0o644, _below(aside / EXTRAS, name))
            os.utime(entry)
        except Uncacheable:
            raise
        except Exception as error:  # zipfile meets damage with a dozen unrelated kinds
            for path in set(folder.iterdir()) - present:
                remove_tree(path)
            raise Uncacheable(f"the stored pass is damaged ({error})") from error
        return found

    def latest_key(self, job: str) -> Key | None:
        with suppress(Exception), ZipFile(_newest_first(self._folder / job)[0][0]) as archive:
            return msgspec.json.decode(archive.read("key.json"), type=Key)
        return None

    def forget(self, job: str, key: Key) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            self._entry(job, key).unlink()

    def keep(self, job: str, key: Key, found: Pass, folder: Path, extras: Sequence[Path] = ()) -> None:
        files = {name: (folder / name).lstat() for name in files_below(folder) if name != KEY_FILE}
        # What a link leads to has not been checked for secrets.
        files = {name: status for name, status in files.items() if stat.S_ISREG(status.st_mode)}
        if sum(status.st_size for status in files.values()) > self._most_bytes // 2:
            raise Uncacheable(f"its files take more than {self._most_bytes // 2:,} bytes")
        modes = {name: status.st_mode & 0o777 for name, status in files.items()}
        entry = self._entry(job, key)
        entry.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(entry) as file, ZipFile(file, "w", strict_timestamps=False) as archive:
            archive.writestr(
                "pass.json",
                msgspec.json.encode(msgspec.structs.replace(found, modes=modes, extras=[path.name for path in extras])),
            )
            archive.writestr("key.json", msgspec.json.encode(key))
            for name in files:
                archive.write(folder / name, f"files/{name}")
            for path in extras:
                archive.write(path, f"extras/{path.name}")
        self._prune(entry)

    def _entry(self, job: str, key: Key) -> Path:
        return self._folder / job / f"{key.digest}.zip"

    def _prune(self, added: Path) -> None:
        """The least recently used go first."""
        for entry, _ in _newest_first(added.parent)[MAX_FOR_A_JOB:]:
            entry.unlink(missing_ok=True)
        self._room -= added.stat().st_size
        if self._room >= 0:
            return
        # Leaving some room spares a run of many small jobs from measuring the cache after each.
        self._room = self._most_bytes // 1000
        total = self._room
        for entry, size in _newest_first(self._folder):
            total += size
            if total > self._most_bytes:
                entry.unlink(missing_ok=True)


@cache
def store_in(state: Path) -> Store:
    return Store(state / "verdicts")


def _newest_first(folder: Path) -> list[tuple[Path, int]]:
    found = []
    for name in files_below(folder):
        if not name.endswith((".zip", ".part")):
            continue
        with suppress(FileNotFoundError):  # another run prunes too
            status = (folder / name).stat()
            found.append((status.st_mtime_ns, folder / name, status.st_size))
    return [(path, size) for _, path, size in sorted(found, reverse=True)]


def _below(folder: Path, name: str) -> Path:
    if {"", ".."} & set(name.split("/")):
        raise ValueError(f"{name} is outside the job's folder")
    return folder / name


def _extract(archive: ZipFile, name: str, mode: int, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(name) as source, target.open("wb") as file:
        shutil.copyfileobj(source, file)
    target.chmod(mode & 0o777)
