"""A job's files in its container, as the host gets to see them."""

import os
import posixpath
import tempfile
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from lanes.containers import archives
from lanes.containers.control import Control
from lanes.containers.layout import Work

_ONE_BY_ONE = 6  # files; more come in one archive of the folder that holds them all
_FOLDER = 1 << 31  # in the modes that Docker reports


class Files:
    def __init__(self, control: Control, work: Work, note: Callable[[str], None]) -> None:
        self._control = control
        self._daemon = control.daemon
        self._work = work
        self._note = note

    def fetch(self, inside: str, target: Path, wanted: archives.Wanted = lambda _: True) -> None:
        with self._daemon.trying(f"copy {inside} out of the container") as api:
            archives.download(api, self._control.container, inside, target, wanted)

    def follow(self, inside: str) -> Callable[[], bytes]:
        offset = 0

        def added() -> bytes:
            nonlocal offset
            data = self._control.tail(inside, offset)
            if data is None:
                data = self._read(inside)[offset:]
            offset += len(data)
            return data

        return added

    def _read(self, inside: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self.fetch(inside, copy := Path(folder, "copy"))
            return copy.read_bytes() if copy.is_file() else b""

    def watch(self, globs: Sequence[str]) -> Callable[[], list[str]]:
        """A function that names the matching files written since now. It trusts no clock to say what is new."""
        present = self._list(globs)
        stamped = self._control.stamps(self._work.root, present)
        described = {name: self._describe(name) for name in present if name not in stamped}  # a request for each

        def written() -> list[str]:
            names, now = self._list(globs), self._control.stamps(self._work.root, [*stamped])
            same = {name for name, stamp in stamped.items() if now.get(name, stamp) == stamp}
            same |= {name for name in names if name in described and described[name] == self._describe(name)}
            return [name for name in names if name not in same]

        return written

    def written_since(self, globs: Sequence[str], moment: datetime) -> list[str]:
        """For a job that nobody has watched."""
        described = {name: self._describe(name) for name in self._list(globs)}
        return [name for name, found in described.items() if found and datetime.fromisoformat(found["mtime"]) >= moment]

    def bring(self, names: Sequence[str], folder: Path) -> dict[str, Path]:
        copies = {name: folder / name for name in names}
        plain = all(map(str.isprintable, names))  # asked for a name that is not UTF-8, Docker sends an empty archive
        if len(names) > _ONE_BY_ONE or not plain:
            common = os.path.commonpath(names) if plain else ""
            inside = posixpath.join(self._work.root, common).rstrip("/")
            self.fetch(inside, folder / common, lambda below: posixpath.join(common, below) in copies)
        for name, copy in copies.items():
            if not copy.exists() and (source := self._source(name)):
                self.fetch(source, copy)
        return {name: copy for name, copy in copies.items() if copy.exists()}

    def _list(self, globs: Sequence[str]) -> list[str]:
        """JUnit may lie behind a link out of the workspace, as Bazel's does. An artifact may not."""
        top = self._work.top if tuple(globs) == self._work.artifacts else ""
        return self._control.files(self._work.root, globs, top) if globs else []

    def _describe(self, name: str) -> dict[str, Any] | None:
        with self._daemon.trying(f"look at {name} in the container") as api:
            return archives.describe(api, self._control.container, posixpath.join(self._work.root, name))

    def _source(self, name: str) -> str | None:
        """A link stands for its target, if that is a file in the workspace."""
        source = posixpath.join(self._work.root, name)
        found = self._describe(name)
        if found and (target := found["linkTarget"]):
            source, found = target, self._describe(target)
            inside = target.startswith(f"{self._work.top}/") and "/.git/" not in target
            if not inside or not found or found["mode"] & _FOLDER:
                self._note(f"{name} was not kept: it is no plain file, nor a link to one inside the workspace")
                return None
        return source
