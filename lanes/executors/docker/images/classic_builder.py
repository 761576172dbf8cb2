"""Builds an image with the daemon's classic builder, which is used only where BuildKit is not available."""

from __future__ import annotations

import io
import tarfile
import tempfile
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

from lanes.executors.docker import labels
from lanes.executors.docker.images.build_context import BuildContext

if TYPE_CHECKING:
    from lanes.executors.docker.client.sdk import Client


def build(api: Client, context: BuildContext, tag: str) -> Iterator[dict[str, Any]]:
    """Build `context` as `tag`, and yield the daemon's messages."""
    with tempfile.TemporaryFile() as archive:
        _write_context(context, archive)
        archive.seek(0)
        yield from api.build(
            fileobj=archive,
            custom_context=True,
            tag=tag,
            buildargs=dict(context.args),
            labels={labels.IMAGE: context.name},
            rm=True,
            forcerm=True,
            decode=True,
        )


def _write_context(context: BuildContext, file: IO[bytes]) -> None:
    """Write the build context to `file` as the tar archive that the daemon expects."""
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name in context.files:
            archive.add(context.path(name), name, recursive=False, filter=_owned_by_root)
        if "Dockerfile" not in context.files:
            # The daemon needs the Dockerfile even if it is ignored. It keeps the Dockerfile and .dockerignore out of
            # the image if .dockerignore lists them. See `removeDockerfile` in
            # https://github.com/moby/moby/blob/04472304f61784403033f6241a520bd41e5d723b/builder/remotecontext/detect.go
            _add_bytes(archive, "Dockerfile", context.dockerfile_bytes)
        if "Dockerfile" not in context.files and ".dockerignore" not in context.files:
            _add_bytes(archive, ".dockerignore", b"Dockerfile\n.dockerignore\n")


def _add_bytes(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    archive.addfile(entry, io.BytesIO(data))


def _owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry
