"""Keeps one job's test records from run to run."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from lanes.injected.reuse_record import FAILED, Record
from lanes.system.filesystem import atomic_write, remove_drafts
from lanes.text import checksum

_MAX_RECORDS = 32
_UNOBSERVED = "unobserved.txt"


class RecordStore:
    """The folder with one job's records.

    There is one record for each call of pytest, for each set of `-- ARGS`, and for each shard and worker that has run.
    """

    def __init__(self, folder: Path, arguments: str, shard: tuple[int, int] | None) -> None:
        self._folder = folder
        self._arguments = checksum(ascii(arguments))
        self._shard = "{}of{}".format(*shard or (1, 1))

    def _path(self, worker: int, call: int) -> Path:
        return self._folder / f"{self._arguments}-shard{self._shard}-worker{worker}-call{call}.record"

    def _paths(self, prefix: str = "") -> list[Path]:
        """Return the records whose names start with `prefix`, from the oldest to the newest."""
        times = {}
        for path in self._folder.glob(f"{prefix}*.record"):
            with suppress(OSError):  # Another run may have removed it.
                times[path] = path.stat().st_mtime_ns
        return sorted(times, key=times.__getitem__)

    def load(self, worker: int) -> dict[int, bytes]:
        """Return the record for each call of pytest. A shard or worker that has none of its own gets the newest."""
        chosen = {}
        for path in self._paths(self._arguments):
            if (number := path.stem.rpartition("-call")[2]).isdecimal():
                own = self._path(worker, int(number))
                chosen[int(number)] = own if own.exists() else path
        records = {}
        for call, path in chosen.items():
            with suppress(OSError):
                records[call] = path.read_bytes()
                os.utime(path)  # The records that were used last are kept longest.
        return records

    def save(self, worker: int, call: int, data: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        _replace(self._path(worker, call), data)
        for path in self._paths()[:-_MAX_RECORDS]:
            path.unlink(missing_ok=True)
            path.with_suffix(".idle").unlink(missing_ok=True)
        remove_drafts(self._folder)

    def load_idle_session(self) -> bytes:
        try:
            return self._path(1, 1).with_suffix(".idle").read_bytes()
        except OSError:
            return b""

    def save_idle_session(self, data: bytes) -> None:
        _replace(self._path(1, 1).with_suffix(".idle"), data)

    def checksum_of_record(self) -> bytes:
        """Return the first line of the record that an idle session belongs to, or nothing if there is no record."""
        with suppress(OSError), self._path(1, 1).open("rb") as file:
            return file.readline(200)
        return b""

    def clear(self) -> None:
        """Remove all of the job's records, and forget that it could not be observed."""
        for path in (*self._paths(), *self._folder.glob("*.idle"), self._folder / _UNOBSERVED):
            path.unlink(missing_ok=True)

    def forget_failed(self, files: Collection[str]) -> None:
        """Remove the passes of these test files from all of the job's records."""
        for path in self._paths():
            with suppress(FileNotFoundError):
                data = path.read_bytes()
                remaining = without_files(data, FAILED, lambda _, file: file in files)
                if remaining is not data:
                    path.unlink()  # If the disk is full, the old passes must not stay.
                    _replace(path, remaining)

    @property
    def unobserved_because(self) -> str:
        """The clause that says why the job's system calls must not be observed, or an empty text."""
        try:
            return (self._folder / _UNOBSERVED).read_text("utf-8", "replace")
        except OSError:
            return ""

    def remember_unobserved(self, clause: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        _replace(self._folder / _UNOBSERVED, clause.encode(errors="replace"))


def without_files(data: bytes, reason: str, must_go: Callable[[Record, str], bool]) -> bytes:
    """Return an encoded record in which each test file that `must_go` has to run again, or `data` if there is none."""
    record = Record.decode(data)
    files = [file for file in record.files if must_go(record, file)] if record else []
    if record is None or not files:
        return data
    for file in files:
        record.forget(file, reason)
    return record.encode()


def _replace(path: Path, data: bytes) -> None:
    with atomic_write(path) as file:
        file.write(data)
