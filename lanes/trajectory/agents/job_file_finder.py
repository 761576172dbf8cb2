"""Finds the files that an agent has left anywhere in its file system, which may be a container's."""

import glob
import posixpath
import time
from collections.abc import Sequence
from pathlib import Path

from lanes.engine.snapshots import Stamp
from lanes.engine.supervisor import Supervisor


class JobFileFinder:
    """Looks up files by absolute globs, which are written as the job sees them."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._executor = supervisor.executor
        self._watched_folders: tuple[str, ...] = ()
        self._watched: dict[str, Stamp] = {}
        self._found: dict[str, Stamp] = {}
        self._start_time = time.time_ns()
        root = self._executor.path(supervisor.workspace.root)
        self.cwd = posixpath.normpath(posixpath.join(root, supervisor.job.definition.cwd))

    def find(self, *globs: str) -> dict[str, Path]:
        """Return a readable file on the host for each match, by the match's own path."""
        stamps = self._executor.stamps(globs)
        self._found |= stamps
        files = self._executor.fetch_files(list(stamps)) if stamps else {}
        return {name: path for name, path in files.items() if path.is_file()}

    def watch(self, folders: Sequence[str], patterns: Sequence[str]) -> None:
        """Note the content of the matching files in each folder, if they are in a container.

        `has_changed` needs this there, because the times at which a container's files changed are not known.
        """
        if self._executor.works_on_copy:
            self._watched_folders = tuple(f"{folder}/" for folder in folders)
            globs = [f"{glob.escape(folder)}/{pattern}" for folder in folders for pattern in patterns]
            self._watched = self._executor.stamps(globs)

    def has_changed(self, name: str) -> bool:
        """Return whether a file that `find` has returned was written after this object was created."""
        stamp = self._found[name]
        if name in self._watched:
            return stamp.digest != self._watched[name].digest
        return name.startswith(self._watched_folders) or stamp.change_time > self._start_time
