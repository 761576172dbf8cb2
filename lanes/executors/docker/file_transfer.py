"""Finds a job's files in its container, reads their modification times and digests, and copies them to the host."""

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
from lanes.executors.docker.container_paths import ContainerWorkspace
from lanes.executors.docker.control_shell import ControlShell
from lanes.system.filesystem import remove_tree

_MAX_SINGLE_DOWNLOADS = 6  # More files than this are downloaded as one archive of their common folder.
_MAX_READ_SECONDS = 300  # The limit for one answer about the files, such as the digest of a large one.


class FileTransfer:
    """Gives the host access to the files in a job's container."""

    def __init__(self, control: ControlShell, workspace: ContainerWorkspace) -> None:
        self.workspace = workspace
        self._control = control
        self._daemon = control.daemon

    def fetch(self, inside: str, target: Path, wanted: tar_archives.PathFilter = lambda _: True) -> None:
        """Copy the regular files at or below `inside` out of the container, if that path exists.

        `wanted` chooses among them by their paths relative to `inside`.
        """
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
        """Return a `Stamp`, made of modification time and digest, for each matching file, by its relative path.

        A link to a file has the stamp of that file. With `confined`, no wildcard follows a link out of the workspace.
        """
        file_system = self._file_system()
        names = self._matches(file_system, patterns, confined)
        regular_files = [path for path in map(self._path, names) if _is_file(file_system, path)]
        # Only the globs of artifacts are confined. Their times are not pinned, because that costs a process for each
        # file, and an old artifact that looks new cannot make a job pass, as an old report could.
        if not confined:
            file_stamps.pin_modification_times(self._ask, regular_files)
        times = self._modification_times(file_system, regular_files)
        digests = self._digests(file_system, regular_files)
        stamp_by_name = {}
        for name in names:
            path = self._path(name)
            if path in times:
                digest = digests.get(path, "")
                stamp_by_name[name] = Stamp(f"{times[path]} {digest}", digest=digest)
            else:
                stamp_by_name[name] = Stamp("no plain file")
        return stamp_by_name

    def _modification_times(self, file_system: ContainerFileSystem, paths: Sequence[str]) -> dict[str, str]:
        """Return the files' modification times, from the image's `stat` or else from the daemon."""
        if not paths:
            return {}
        times = file_stamps.modification_times(self._ask, paths)
        for path in paths:
            if path not in times:
                status = self._describe(self._resolve_links(file_system, path))
                times[path] = file_stamps.time_from_daemon(status["mtime"]) if status else ""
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
        """Return the matching files that were modified at or after `moment`.

        Crash recovery uses this if the journal has no snapshot from before the job.
        """
        written = []
        for name in self._matches(self._file_system(), patterns, confined):
            status = self._describe(self._path(name))
            if status and datetime.fromisoformat(status["mtime"]) >= moment:
                written.append(name)
        return written

    def copy_to_host(self, names: Sequence[str], folder: Path) -> dict[str, Path]:
        """Copy files of the workspace to somewhere below `folder`, and return where each one is.

        The result is laid out so that callers can apply the same checks as to a host job's files:

        - Two names that are symbolic links to the same file share one copy.
        - A name that links out of the workspace, or into `.git`, becomes a link to its copy.
        - A name that is not a regular file becomes a dangling link.
        """
        paths = [self._path(name) for name in names]
        file_system = self._file_system()
        file_system.prefetch(paths)
        copies = self._copy_to_host(file_system, paths, folder)
        return {name: copies[path] for name, path in zip(names, paths, strict=True) if path in copies}

    def fetch_scratch(self, patterns: Sequence[str], host_scratch: Path) -> None:
        """Copy the matching files of the container's scratch folder into the host's."""
        scratch = Path(self.workspace.scratch)
        for name in globs.matches(scratch, patterns, scratch, self._file_system()):
            self.fetch(f"{scratch}/{name}", host_scratch / name)

    def _copy_to_host(self, file_system: ContainerFileSystem, paths: Sequence[str], folder: Path) -> dict[str, Path]:
        """Do the work of `copy_to_host` for absolute paths in the container, and return the copies by those paths."""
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
            group = posixpath.dirname(source)
            if source.startswith(f"{self.workspace.top}/"):
                group = self.workspace.top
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
        """Download the files' common folder as one archive, and unpack only these files from it."""
        common = _common_folder(sources)
        self.fetch(common, folder / common.lstrip("/"), lambda below: posixpath.join(common, below) in sources)

    def _matches(self, file_system: ContainerFileSystem, patterns: Sequence[str], confined: bool) -> list[str]:
        """Return the names, relative to the project's root, of the files in the container that match the globs."""
        within = Path(self.workspace.top) if confined else None
        return list(globs.matches(Path(self.workspace.root), patterns, within, file_system))

    def _file_system(self) -> ContainerFileSystem:
        return ContainerFileSystem(self._ask)

    def _ask(self, script: str) -> bytes:
        return self._control.ask("look at the job's files", script, _MAX_READ_SECONDS)

    def _path(self, name: str) -> str:
        """Return the absolute path in the container for a name that is relative to the project's root."""
        return posixpath.join(self.workspace.root, name)

    def _is_in_workspace(self, source: str) -> bool:
        """Return whether a path in the container is in the workspace, and not in a `.git` folder."""
        return source.startswith(f"{self.workspace.top}/") and "/.git/" not in source

    def _describe(self, path: str) -> dict[str, Any] | None:
        """Ask the daemon for a file's size, mode, time and link target. Return None if there is no such file."""
        with self._daemon.trying(f"look at {path} in the container") as api:
            return tar_archives.describe(api, self._control.container, path)

    def _resolve_links(self, file_system: ContainerFileSystem, path: str) -> str:
        """Return the path of a file with every link resolved."""
        real = file_system.realpath(path)
        entry = file_system.entry(real)
        if entry and entry.is_link and (status := self._describe(real)):
            return str(status["linkTarget"])
        return real


def _is_file(file_system: ContainerFileSystem, path: str) -> bool:
    entry = file_system.entry(path)
    return entry is not None and entry.kind == "f"


def _common_folder(paths: Iterable[str]) -> str:
    """Return the deepest folder that holds all the files and has a printable path, which Docker can be asked for."""
    folder = PurePosixPath(os.path.commonpath([posixpath.dirname(path) for path in paths]))
    while not str(folder).isprintable():
        folder = folder.parent
    return str(folder)


def _clear_path(path: Path) -> None:
    """Remove what an earlier copy has left at `path`, and any file or link where `path` needs a folder."""
    for parent in path.parents:
        if parent.is_symlink() or parent.is_file():
            parent.unlink()
        if parent.exists():
            break
    remove_tree(path)


def _link(path: Path, target: Path) -> Path:
    """Make `path` a symbolic link to `target`, in place of whatever is there, and return `path`."""
    _clear_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path
