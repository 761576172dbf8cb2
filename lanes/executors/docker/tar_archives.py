"""Copies files into and out of a container as tar archives.

Ownership is not preserved. An uploaded file belongs to the given container user, and a downloaded one to the user who
runs Lanes.
"""

from __future__ import annotations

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
from typing import IO, TYPE_CHECKING, Any

from lanes.errors import JobError
from lanes.executors.docker.client.api_errors import NotFound

if TYPE_CHECKING:
    from docker import APIClient

PathFilter = Callable[[PurePosixPath], bool]

_MAX_BYTES_IN_MEMORY = 16 << 20
_UPLOAD_SECONDS = 600  # The daemon answers only when it has unpacked everything.


class TarUpload:
    """The archive of one upload. All its entries belong to one user."""

    def __init__(self, archive: tarfile.TarFile, uid: int, gid: int) -> None:
        self._archive = archive
        self._owner = uid, gid

    def add(self, host: Path, inside: str) -> None:
        """Add a file or a whole folder from the host."""
        self._archive.add(host, inside.lstrip("/"), filter=self._set_owner)

    def add_folder(self, inside: str) -> None:
        """Add an empty folder. If the folder exists in the container, its files stay."""
        self._archive.addfile(self._entry(inside, tarfile.DIRTYPE, 0o755))

    def add_bytes(self, inside: str, data: bytes) -> None:
        """Add a regular file with this content."""
        entry = self._entry(inside, tarfile.REGTYPE, 0o644)
        entry.size = len(data)
        self._archive.addfile(entry, io.BytesIO(data))

    def _entry(self, inside: str, kind: bytes, mode: int) -> tarfile.TarInfo:
        entry = tarfile.TarInfo(inside.lstrip("/"))
        entry.type = kind
        entry.mode = mode
        entry.mtime = int(time.time())
        return self._set_owner(entry)

    def _set_owner(self, entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid = self._owner
        entry.uname = ""
        entry.gname = ""
        return entry


@contextmanager
def upload(api: APIClient, container: str, uid: int, gid: int) -> Iterator[TarUpload]:
    """Yield an archive to fill, and unpack it at the root of the container when the block ends.

    The files belong to `uid` and `gid`.
    """
    with tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY) as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            yield TarUpload(archive, uid, gid)
        file.seek(0)
        blocks = iter(lambda: file.read(1 << 20), b"")
        reply = api.put(_url(api, container), params={"path": "/"}, data=blocks, timeout=_UPLOAD_SECONDS)
        api._raise_for_status(reply)  # type: ignore[attr-defined]


def describe(api: APIClient, container: str, inside: str) -> dict[str, Any] | None:
    """Return a file's size, mode, time and link target, or None if there is no such file.

    This is a HEAD request, which spares the cost of an archive. The SDK has no method for it.
    """
    reply = api.head(_url(api, container), params={"path": os.fsencode(inside)}, timeout=api.timeout)
    description = reply.headers.get("X-Docker-Container-Path-Stat")
    return json.loads(base64.b64decode(description)) if description else None


def _url(api: APIClient, container: str) -> str:
    return f"{api.base_url}/v{api.api_version}/containers/{container}/archive"


def download(api: APIClient, container: str, inside: str, target: Path, wanted: PathFilter = lambda _: True) -> None:
    """Copy the regular files at or below `inside`, if that exists, to `target`. `wanted` gets their relative paths."""
    with suppress(NotFound), _downloading(api, container, inside) as file:
        unpack(file, target, wanted)


def read_file(api: APIClient, container: str, inside: str) -> bytes:
    """Return the content of a regular file in the container, or nothing if there is no such file."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        download(api, container, inside, copy)
        return copy.read_bytes() if copy.is_file() else b""


def download_tree(api: APIClient, container: str, inside: str, target: Path) -> None:
    """Copy the folder `inside` to `target`, which must not exist yet.

    Unlike `download`, this also copies links, named pipes and empty folders, and fails if `inside` does not exist.
    """
    with _downloading(api, container, inside) as file:
        unpack(file, target, lambda _: True, only_regular_files=False)


@contextmanager
def _downloading(api: APIClient, container: str, inside: str) -> Iterator[IO[bytes]]:
    """Yield a temporary file with the archive of `inside`, and turn an error in unpacking it into a `JobError`."""
    with tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY) as file:
        blocks, _ = api.get_archive(container, os.fsencode(inside))
        for block in blocks:
            file.write(block)
        file.seek(0)
        try:
            yield file
        except tarfile.TarError as error:
            raise JobError(f"Docker sent a broken copy of {inside}: {error}. Check its log and its disk.") from error


def unpack(file: IO[bytes], target: Path, wanted: PathFilter, only_regular_files: bool = True) -> None:
    """Unpack an archive from Docker, so that its top entry becomes `target`.

    The container controls what is in the archive. So nothing is written through a link or outside `target`, and no
    device is created.
    """
    with tarfile.open(fileobj=file, mode="r:") as archive:
        regular_files = {entry.name for entry in archive if entry.isreg()}
        for entry in archive:
            name = PurePosixPath(entry.name)
            relative = PurePosixPath(*name.parts[1:])
            if name.is_absolute() or ".." in name.parts or not wanted(relative):
                continue
            if any((target / folder).is_symlink() for folder in relative.parents):
                continue
            if entry.isreg() or (entry.islnk() and entry.linkname in regular_files):
                _write_file(archive, entry, target / relative)
            elif not only_regular_files:
                _create_other_entry(entry, target / relative)


def _write_file(archive: tarfile.TarFile, entry: tarfile.TarInfo, path: Path) -> None:
    """Write a regular file, in place of any file or link at `path`. Of its mode, only the executable bit is kept."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    content = archive.extractfile(entry)
    assert content
    mode = 0o755 if entry.mode & 0o100 else 0o644
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as copy:
        shutil.copyfileobj(content, copy)


def _create_other_entry(entry: tarfile.TarInfo, path: Path) -> None:
    """Create a folder, a symbolic link or a named pipe. Skip any other kind of entry."""
    if entry.isdir():
        path.mkdir(exist_ok=True)
    elif entry.issym():
        path.symlink_to(entry.linkname)
    elif entry.isfifo():
        os.mkfifo(path)
