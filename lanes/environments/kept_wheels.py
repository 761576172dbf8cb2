"""Stores built wheels, each with the record of what its build has used.

A source folder has a folder in the store, with an entry for each of its wheels. An entry never changes. A process that
uses a wheel holds a shared lock on its entry until it ends, so that nobody removes the file.
"""

import json
import shutil
import stat
import time
import zipfile
import zlib
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from lanes.environments.build_inputs import Inputs
from lanes.environments.build_requirements import Pins
from lanes.environments.build_system import BuildFailed, BuildSystem
from lanes.environments.store import lock_entry
from lanes.system.filesystem import atomic_write

# The number is the version of the format. Unlike msgspec, `json` can store a file name that is not valid UTF-8.
_RECORD_FILE = "record-1.json"


class Wheel(NamedTuple):
    """A built wheel. The file stays in place until this process ends."""

    path: Path
    digest: str  # This covers the names, contents and executable bits of the files, but not their times.


class WheelRecord(msgspec.Struct):
    """How a kept wheel was built."""

    file_name: str
    digest: str
    editable: bool
    python: str
    python_identity: str
    system: BuildSystem
    requirements: list[str]
    pins: Pins
    inputs: Inputs


def newest_first(folder: Path) -> Iterator[tuple[Path, WheelRecord]]:
    """Yield each entry in a source's folder whose record can be read, with that record."""
    for file in sorted(folder.glob(f"*[0-9a-f]/{_RECORD_FILE}"), reverse=True):
        try:
            record = msgspec.convert(json.loads(file.read_bytes()), WheelRecord)
        except (OSError, ValueError):
            continue
        yield file.parent, record


def keep(folder: Path, built: Path, record: WheelRecord) -> Wheel:
    """Move a wheel into a new entry, and return it."""
    entry = folder / f"{time.time_ns():016x}"
    lock_entry(entry, shared=True, wait=True)
    entry.mkdir()
    shutil.move(built, entry / record.file_name)
    with atomic_write(entry / _RECORD_FILE) as file:
        file.write(json.dumps(msgspec.to_builtins(record)).encode())
    return Wheel(entry / record.file_name, record.digest)


def use(entry: Path, record: WheelRecord) -> Wheel | None:
    """Return an entry's wheel, or None if it has just been removed."""
    lock_entry(entry, shared=True, wait=True)
    path = entry / record.file_name
    return Wheel(path, record.digest) if path.exists() else None


def is_intact(entry: Path, record: WheelRecord) -> bool:
    """Return whether an entry's wheel is as it was built."""
    try:
        return digest_of(entry / record.file_name) == record.digest
    except BuildFailed:
        return False


def digest_of(wheel: Path) -> str:
    """Return the digest of a wheel's files. `RECORD` only repeats them, in an order that may vary."""
    digest = sha256()
    try:
        with zipfile.ZipFile(wheel) as archive:
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                if not member.filename.endswith(".dist-info/RECORD"):
                    is_executable = bool(member.external_attr >> 16 & stat.S_IXUSR)
                    digest.update(f"{member.filename!r} {is_executable} {member.file_size}\n".encode())
                    digest.update(archive.read(member))
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise BuildFailed(f"The build backend has not produced a readable wheel: {error}") from None
    return digest.hexdigest()
