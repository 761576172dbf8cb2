"""Copies files into and out of a container as tar archives.

Each copy belongs to the user on the side where it arrives.
"""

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
def upload(api: APIClient, container: str, uid: int, gid: int, for_image_user: bool = False) -> Iterator[TarUpload]:
    """Yield an archive to fill, and unpack it at the root of the container when the block ends.

    The files belong to `uid` and `gid`. With `for_image_user`, the daemon gives them to the user that the container is
    configured with instead, if it has one, as `docker cp --archive` does.
    """
    with tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY) as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            yield TarUpload(archive, uid, gid)
        file.seek(0)
        blocks = iter(lambda: file.read(1 << 20), b"")
        params = {"path": "/"}
        if for_image_user:
            params["copyUIDGID"] = "true"
        reply = api.put(_url(api, container), params=params, data=blocks, timeout=_UPLOAD_SECONDS)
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


def download_tree(api: APIClient, container: str, inside: str, target: Path) -> None:
    """Copy the folder `inside` to the new folder `target`. Unlike `download`, keep links and empty folders too."""

    def as_callers_file(entry: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
        if entry.ischr() or entry.isblk():
            return None
        entry = tarfile.tar_filter(entry, folder)  # This refuses to write outside the folder.
        mode = entry.mode | 0o700 if entry.isdir() else entry.mode
        return entry.replace(mode=mode, uid=os.getuid(), gid=os.getgid(), uname="", gname="")

    with _downloading(api, container, inside) as file, tempfile.TemporaryDirectory(dir=target.parent) as folder:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            archive.extractall(folder, filter=as_callers_file)
        Path(folder, PurePosixPath(inside).name).rename(target)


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


def unpack(file: IO[bytes], target: Path, wanted: PathFilter) -> None:
    """Unpack an archive from Docker, so that its top entry becomes `target`.

    The job controls what is in the archive. So only regular files are written, and never through a link or outside
    `target`.
    """
    with tarfile.open(fileobj=file, mode="r:") as archive:
        regular = {entry.name for entry in archive if entry.isreg()}
        for entry in archive:
            name = PurePosixPath(entry.name)
            relative = PurePosixPath(*name.parts[1:])
            if name.is_absolute() or ".." in name.parts or not wanted(relative):
                continue
            if entry.isreg() or (entry.islnk() and entry.linkname in regular):
                _write(archive, entry, target, relative)


def _write(archive: tarfile.TarFile, entry: tarfile.TarInfo, target: Path, relative: PurePosixPath) -> None:
    if any((target / folder).is_symlink() for folder in relative.parents):
        return
    path = target / relative
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    content = archive.extractfile(entry)
    assert content
    mode = 0o755 if entry.mode & 0o100 else 0o644
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as copy:
        shutil.copyfileobj(content, copy)
