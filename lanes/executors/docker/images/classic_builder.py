"""Builds an image with the daemon's classic builder, which is used only where BuildKit is not available."""

import io
import tarfile
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from lanes.executors.docker import labels
from lanes.executors.docker.client.sdk import Client
from lanes.executors.docker.images.build_context import BuildContext


def build(api: Client, recipe: BuildContext, tag: str) -> Iterator[dict[str, Any]]:
    """Build `recipe` as `tag`, and yield the daemon's messages."""
    with tempfile.TemporaryFile() as context:
        _write_context(recipe, context)
        context.seek(0)
        yield from api.build(
            fileobj=context,
            custom_context=True,
            tag=tag,
            buildargs=dict(recipe.args),
            labels={labels.IMAGE: recipe.name},
            rm=True,
            forcerm=True,
            decode=True,
        )


def _write_context(recipe: BuildContext, file: IO[bytes]) -> None:
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name in recipe.files:
            archive.add(recipe.path(name), name, recursive=False, filter=_owned_by_root)
        if "Dockerfile" not in recipe.files:
            # The daemon needs it all the same. It then drops both files, because the ignore file names them.
            _add_bytes(archive, "Dockerfile", recipe.dockerfile_bytes)
        if "Dockerfile" not in recipe.files and ".dockerignore" not in recipe.files:
            _add_bytes(archive, ".dockerignore", b"Dockerfile\n.dockerignore\n")


def _add_bytes(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    archive.addfile(entry, io.BytesIO(data))


def _owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry
