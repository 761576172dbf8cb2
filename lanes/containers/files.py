"""A job's files in its container, as the host gets to see them."""

import os
import posixpath
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lanes.containers import archives
from lanes.containers.job_container import JobContainer
from lanes.containers.resources import Resources

_ONE_BY_ONE = 6  # files; more come in one archive of the folder that holds them all
_FOLDER = 1 << 31  # in the modes that Docker reports


class Files:
    def __init__(self, resources: Resources, container: JobContainer, top: str, root: str) -> None:
        self._ctx = resources.ctx
        self._daemon = resources.daemon
        self._container = container
        self._top = top
        self._root = root

    @contextmanager
    def sending(self) -> Iterator[archives.Parcel]:
        owner = self._container.identity
        with (
            self._daemon.trying("copy files into the container") as api,
            archives.upload(api, self._container.name, owner.uid, owner.gid) as parcel,
        ):
            yield parcel

    def fetch(self, inside: str, target: Path, wanted: archives.Wanted = lambda _: True) -> None:
        with self._daemon.trying(f"copy {inside} out of the container") as api:
            archives.download(api, self._container.name, inside, target, wanted)

    def follow(self, inside: str) -> Callable[[], bytes]:
        offset = 0

        def added() -> bytes:
            nonlocal offset
            data = self._container.control.tail(inside, offset)
            if data is None:
                data = self._read(inside)[offset:]
            offset += len(data)
            return data

        return added

    def _read(self, inside: str) -> bytes:
        with tempfile.TemporaryDirectory(dir=self._ctx.scratch) as folder:
            self.fetch(inside, copy := Path(folder, "copy"))
            return copy.read_bytes() if copy.is_file() else b""

    def watch(self, globs: Sequence[str]) -> Callable[[], dict[str, Path]]:
        before = {name: self._describe(name) for name in self._list(globs)}

        def written() -> dict[str, Path]:
            names = [name for name in self._list(globs) if name not in before or before[name] != self._describe(name)]
            return self._bring(names) if names else {}

        return written

    def _list(self, globs: Sequence[str]) -> list[str]:
        return self._container.control.files(self._root, globs) if globs else []

    def _describe(self, name: str) -> dict[str, Any] | None:
        with self._daemon.trying(f"look at {name} in the container") as api:
            return archives.describe(api, self._container.name, posixpath.join(self._root, name))

    def _bring(self, names: Sequence[str]) -> dict[str, Path]:
        folder = Path(tempfile.mkdtemp(dir=self._ctx.scratch, prefix="fetched-"))
        copies = {name: folder / name for name in names}
        if len(names) > _ONE_BY_ONE:
            common = os.path.commonpath(names)
            inside = posixpath.join(self._root, common).rstrip("/")
            self.fetch(inside, folder / common, lambda below: posixpath.join(common, below) in copies)
        for name, copy in copies.items():
            if not copy.exists() and (source := self._source(name)):
                self.fetch(source, copy)
        return {name: copy for name, copy in copies.items() if copy.exists()}

    def _source(self, name: str) -> str | None:
        """A link stands for its target, if that is a file in the workspace."""
        source = posixpath.join(self._root, name)
        found = self._describe(name)
        if found and (target := found["linkTarget"]):
            source, found = target, self._describe(target)
            inside = target.startswith(f"{self._top}/") and "/.git/" not in target
            if not inside or not found or found["mode"] & _FOLDER:
                self._ctx.note(f"{name} was not kept: it is no plain file, nor a link to one inside the workspace")
                return None
        return source
