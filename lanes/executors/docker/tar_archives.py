"""Files on their way into and out of a container. Each belongs to the user on the side where it arrives."""

import base64
import io
import json
import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any

from docker import APIClient

from lanes.errors import JobError
from lanes.executors.docker.client.api_errors import NotFound

Wanted = Callable[[PurePosixPath], bool]

_IN_MEMORY = 16 << 20
_UNPACKING = 600  # seconds; the daemon answers only when it has unpacked everything


class TarUpload:
    """What one upload puts into the container."""

    def __init__(self, archive: tarfile.TarFile, uid: int, gid: int) -> None:
        self._archive = archive
        self._owner = uid, gid

    def add(self, host: Path, inside: str) -> None:
        self._archive.add(host, inside.lstrip("/"), filter=self._own)

    def add_folder(self, inside: str) -> None:
        self._archive.addfile(self._entry(inside, tarfile.DIRTYPE, 0o755))

    def add_bytes(self, inside: str, data: bytes) -> None:
        entry = self._entry(inside, tarfile.REGTYPE, 0o644)
        entry.size = len(data)
        self._archive.addfile(entry, io.BytesIO(data))

    def _entry(self, inside: str, kind: bytes, mode: int) -> tarfile.TarInfo:
        entry = tarfile.TarInfo(inside.lstrip("/"))
        entry.type, entry.mode, entry.mtime = kind, mode, int(time.time())
        return self._own(entry)

    def _own(self, entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid = self._owner
        entry.uname = entry.gname = ""
        return entry


@contextmanager
def upload(api: APIClient, container: str, uid: int, gid: int) -> Iterator[TarUpload]:
    with tempfile.SpooledTemporaryFile(_IN_MEMORY) as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            yield TarUpload(archive, uid, gid)
        file.seek(0)
        blocks = iter(lambda: file.read(1 << 20), b"")
        reply = api.put(_url(api, container), params={"path": "/"}, data=blocks, timeout=_UNPACKING)
        api._raise_for_status(reply)  # type: ignore[attr-defined]


def describe(api: APIClient, container: str, inside: str) -> dict[str, Any] | None:
    """A file's size, mode, time and link target, without the cost of an archive. The SDK has no call for it."""
    reply = api.head(_url(api, container), params={"path": os.fsencode(inside)}, timeout=api.timeout)
    description = reply.headers.get("X-Docker-Container-Path-Stat")
    return json.loads(base64.b64decode(description)) if description else None


def _url(api: APIClient, container: str) -> str:
    return f"{api.base_url}/v{api.api_version}/containers/{container}/archive"


def download(api: APIClient, container: str, inside: str, target: Path, wanted: Wanted = lambda _: True) -> None:
    """Copies a file or folder, if there is one, to `target`. `wanted` is asked about each path below it."""
    with suppress(NotFound), tempfile.SpooledTemporaryFile(_IN_MEMORY) as file:
        for block in api.get_archive(container, os.fsencode(inside))[0]:
            file.write(block)
        file.seek(0)
        try:
            unpack(file, target, wanted)
        except tarfile.TarError as error:
            raise JobError(f"Docker sent a broken copy of {inside}: {error}. Check its log and its disk.") from error


def unpack(file: IO[bytes], target: Path, wanted: Wanted) -> None:
    """Regular files only, and never through a link: the job chooses what is in the archive."""
    with tarfile.open(fileobj=file, mode="r:") as archive:
        regular = {entry.name for entry in archive if entry.isreg()}
        for entry in archive:
            whole = PurePosixPath(entry.name)
            below = PurePosixPath(*whole.parts[1:])
            if whole.is_absolute() or ".." in whole.parts or not wanted(below):
                continue
            if entry.isreg() or (entry.islnk() and entry.linkname in regular):
                _write(archive, entry, target, below)


def _write(archive: tarfile.TarFile, entry: tarfile.TarInfo, target: Path, below: PurePosixPath) -> None:
    if any((target / folder).is_symlink() for folder in below.parents):
        return
    path = target / below
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    content = archive.extractfile(entry)
    assert content
    mode = 0o755 if entry.mode & 0o100 else 0o644
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as copy:
        shutil.copyfileobj(content, copy)
