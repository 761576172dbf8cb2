"""Finds a job's files in its container, reads their versions, and copies them to the host."""

import os
import posixpath
import tempfile
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any

from lanes import globs
from lanes.engine.snapshots import Stamp
from lanes.executors.docker import file_stamps, tar_archives
from lanes.executors.docker.container_filesystem import ContainerFileSystem
from lanes.executors.docker.container_paths import SCRATCH, ContainerWorkspace
from lanes.executors.docker.control_shell import ControlShell
from lanes.system.filesystem import remove_tree

_MAX_SINGLE_DOWNLOADS = 6  # More files than this are downloaded as one archive of their common folder.
_READING_SECONDS = 300  # The limit for one answer about the files, such as the digest of a large one.


class FileTransfer:
    """Gives the host access to the files in a job's container."""

    def __init__(self, control: ControlShell, work: ContainerWorkspace) -> None:
        self.work = work
        self._control = control
        self._daemon = control.daemon

    def fetch(self, inside: str, target: Path, wanted: tar_archives.PathFilter = lambda _: True) -> None:
        """Copy a file or folder out of the container, if it exists. `wanted` chooses among the files of a folder."""
        with self._daemon.trying(f"copy {inside} out of the container") as api:
            tar_archives.download(api, self._control.container, inside, target, wanted)

    def follow(self, inside: str) -> Callable[[], bytes]:
        """Return a function that returns the bytes appended to a file in the container since its last call."""
        offset = 0

        def read_appended() -> bytes:
            nonlocal offset
            data = self._control.tail(inside, offset)
            if data is None:
                data = self._read(inside)[offset:]
            offset += len(data)
            return data

        return read_appended

    def _read(self, inside: str) -> bytes:
        with self._daemon.trying(f"copy {inside} out of the container") as api:
            return tar_archives.read_file(api, self._control.container, inside)

    def is_empty(self, folder: str) -> bool:
        """Return whether a folder is known to be empty or missing."""
        try:
            return not self._file_system().entries(folder)
        except PermissionError:  # The job's user cannot read the folder, but the daemon can.
            return False

    def stamps(self, patterns: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        """Return the present version of each matching file. A link to a file has the version of that file.

        With `confined`, no wildcard follows a link out of the workspace.
        """
        file_system = self._file_system()
        names = self._matches(file_system, patterns, confined)
        plain = [self._path(name) for name in names if _is_file(file_system, self._path(name))]
        # Artifacts, which are confined, are not pinned. That would cost a process for each file, and an old artifact
        # that looks new cannot make a job pass, as an old report could.
        if not confined:
            file_stamps.pin_modification_times(self._ask, plain)
        times = self._modification_times(file_system, plain)
        digests = self._digests(file_system, plain)
        versions = {path: f"{times[path]} {digests.get(path, '')}" for path in plain}
        return {name: Stamp(versions.get(self._path(name), "no plain file")) for name in names}

    def _modification_times(self, file_system: ContainerFileSystem, paths: Sequence[str]) -> dict[str, str]:
        """Return the files' modification times, from the image's `stat` or else from the daemon."""
        if not paths:
            return {}
        times = file_stamps.modification_times(self._ask, paths)
        for path in paths:
            if path not in times:
                found = self._describe(self._resolve_links(file_system, path))
                times[path] = file_stamps.time_from_daemon(found["mtime"]) if found else ""
        return times

    def _digests(self, file_system: ContainerFileSystem, paths: Sequence[str]) -> dict[str, str]:
        """Return the files' digests, from the image's `md5sum` or else from copies on the host."""
        digests = file_stamps.digests(self._ask, paths)
        unread = [path for path in paths if path not in digests]
        if unread:
            with tempfile.TemporaryDirectory() as folder:
                for path, copy in self._copy_to_host(file_system, unread, Path(folder)).items():
                    if copy.is_file():
                        digests[path] = file_stamps.digest_of_copy(copy)
        return digests

    def written_since(self, patterns: Sequence[str], moment: datetime, confined: bool = False) -> list[str]:
        """Return the matching files modified at or after `moment`. This is for a journal that has no snapshot."""
        written = []
        for name in self._matches(self._file_system(), patterns, confined):
            found = self._describe(self._path(name))
            if found and datetime.fromisoformat(found["mtime"]) >= moment:
                written.append(name)
        return written

    def copy_to_host(self, names: Sequence[str], folder: Path) -> dict[str, Path]:
        """Copy files of the workspace to somewhere below `folder`, and return where each one is.

        Callers can treat the result as they treat a host job's files. Two names of one file get one copy. A name
        that leads out of the workspace or into `.git` gets a link to its copy, and one that leads to no plain file
        gets a link that leads nowhere.
        """
        paths = [self._path(name) for name in names]
        file_system = self._file_system()
        file_system.prefetch(paths)
        copies = self._copy_to_host(file_system, paths, folder)
        return {name: copies[self._path(name)] for name in names if self._path(name) in copies}

    def fetch_scratch(self, patterns: Sequence[str], host_scratch: Path) -> None:
        """Copy the matching files of the container's scratch folder into the host's."""
        for name in globs.matches(Path(SCRATCH), patterns, Path(SCRATCH), self._file_system()):
            self.fetch(f"{SCRATCH}/{name}", host_scratch / name)

    def _copy_to_host(self, file_system: ContainerFileSystem, paths: Sequence[str], folder: Path) -> dict[str, Path]:
        sources = {path: self._resolve_links(file_system, path) for path in paths if _is_file(file_system, path)}
        self._download(set(sources.values()), folder / "files")
        copies = {}
        for path in paths:
            source = sources.get(path)
            if source is None:
                copies[path] = _link(folder / "links" / path.lstrip("/"), folder / "nothing")
                continue
            copy = folder / "files" / source.lstrip("/")
            if source != path and not self._is_in_workspace(source):
                copies[path] = _link(folder / "links" / path.lstrip("/"), copy)
            elif copy.exists():
                copies[path] = copy
        return copies

    def _download(self, sources: set[str], folder: Path) -> None:
        """Copy each file to the same path below `folder`, in place of any earlier copy."""
        groups: dict[str, set[str]] = {}
        has_earlier_copies = folder.exists()
        for source in sources:
            if has_earlier_copies:
                _clear_path(folder / source.lstrip("/"))
            group = self.work.top if source.startswith(f"{self.work.top}/") else posixpath.dirname(source)
            groups.setdefault(group, set()).add(source)
        for group_sources in groups.values():
            # Docker sends an empty archive for a name that is not UTF-8, so such a file has to come with its folder.
            if len(group_sources) > _MAX_SINGLE_DOWNLOADS or not all(map(str.isprintable, group_sources)):
                self._download_together(group_sources, folder)
        for source in sorted(sources):
            copy = folder / source.lstrip("/")
            if not copy.exists():
                self.fetch(source, copy)

    def _download_together(self, sources: set[str], folder: Path) -> None:
        common = _common_folder(sources)
        self.fetch(common, folder / common.lstrip("/"), lambda below: posixpath.join(common, below) in sources)

    def _matches(self, file_system: ContainerFileSystem, patterns: Sequence[str], confined: bool) -> list[str]:
        within = Path(self.work.top) if confined else None
        return list(globs.matches(Path(self.work.root), patterns, within, file_system))

    def _file_system(self) -> ContainerFileSystem:
        return ContainerFileSystem(self._ask)

    def _ask(self, script: str) -> bytes:
        return self._control.ask("look at the job's files", script, _READING_SECONDS)

    def _path(self, name: str) -> str:
        return posixpath.join(self.work.root, name)

    def _is_in_workspace(self, source: str) -> bool:
        return source.startswith(f"{self.work.top}/") and "/.git/" not in source

    def _describe(self, path: str) -> dict[str, Any] | None:
        with self._daemon.trying(f"look at {path} in the container") as api:
            return tar_archives.describe(api, self._control.container, path)

    def _resolve_links(self, file_system: ContainerFileSystem, path: str) -> str:
        """Return the path of a file with every link resolved."""
        real = file_system.realpath(path)
        entry = file_system.entry(real)
        if entry and entry.is_link and (found := self._describe(real)):
            return str(found["linkTarget"])
        return real


def _is_file(file_system: ContainerFileSystem, path: str) -> bool:
    entry = file_system.entry(path)
    return entry is not None and entry.kind == "f"


def _common_folder(paths: Iterable[str]) -> str:
    """Return the deepest folder that holds all the files, and that Docker can be asked for."""
    folder = PurePosixPath(os.path.commonpath([posixpath.dirname(path) for path in paths]))
    return next(str(each) for each in (folder, *folder.parents) if str(each).isprintable())


def _clear_path(path: Path) -> None:
    """Remove what an earlier copy has left at `path`, and any file or link where `path` needs a folder."""
    for parent in path.parents:
        if parent.is_symlink() or parent.is_file():
            parent.unlink()
        if parent.exists():
            break
    remove_tree(path)


def _link(path: Path, target: Path) -> Path:
    _clear_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path
