"""Stores what observation has shown about each job: the files that it makes, and whether it must run unobserved.

A lost or damaged record only costs time. Without it, a job's old outputs count as its inputs.
"""

import os
import stat
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from lanes.cache.record_json import decode_record, encode_record
from lanes.injected.file_accesses import Stamp
from lanes.system.filesystem import atomic_write

_FOLDER = "observed-2"  # The number is the version of the format.


class Remembered(msgspec.Struct):
    """The record of one job."""

    # The `version_of` each file and folder that the job has made, as it last left it. The names are as in `UsedFiles`.
    outputs: dict[str, str] = {}
    # The paths in the repository that the runs which made those have used, each with whether it was listed.
    sources: dict[str, bool] = {}
    rewritten: list[str] = []  # The files that it has found and read, and whose content changed, in its last run.
    interference: str = ""  # This clause says how being observed has disturbed the job.
    definition: str = ""  # The digest of the job's definition at that time.


def version_of(state: Stamp) -> str:
    """Return a text that differs after any write to a file. All folders have the same."""
    return "" if is_folder(state) else change_mark(state)


def change_mark(state: Stamp | None) -> str:
    """Return a text that differs after any change to a file, or to the entries of a folder. An absent one has none."""
    return f"{state.inode} {state.ctime_ns}" if state else ""


def is_folder(state: Stamp | None) -> bool:
    """Return whether a stamp is that of a folder."""
    return state is not None and stat.S_ISDIR(state.mode)


class JobMemory:
    """Reads and writes the record of the job whose folder name is `job`, and reads those of the other jobs."""

    def __init__(self, state_folder: Path, job: str) -> None:
        self._file = state_folder / _FOLDER / job

    @cached_property
    def own(self) -> Remembered:
        """The job's own record. Change it, and then call `save`."""
        return _load(self._file)

    def save(self) -> None:
        """Write the job's record. A failure is ignored."""
        with suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._file) as file:
                file.write(encode_record(self.own))

    def versions_left(self, name: str) -> list[str]:
        """Return the version in which each job that makes this file has last left it."""
        return [record.outputs[name] for record in (self.own, *self._others) if name in record.outputs]

    @cached_property
    def _others(self) -> list[Remembered]:
        try:
            names = os.listdir(self._file.parent)
        except OSError:
            return []
        records = [_load(self._file.with_name(name)) for name in names if name != self._file.name]
        return [record for record in records if record.outputs]


def _load(path: Path) -> Remembered:
    try:
        return decode_record(path.read_bytes(), Remembered)
    except (OSError, ValueError):
        return Remembered()
