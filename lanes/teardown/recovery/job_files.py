"""The files of a job that has lost its slot, on the host or in its container."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.engine.journal import Working
from lanes.engine.snapshots import Stamp
from lanes.executors.host import host_files
from lanes.system.filesystem import CLOCK_TICK

if TYPE_CHECKING:
    from lanes.executors.docker.crash_cleanup import RecoveredFiles


class HostFiles:
    def __init__(self, working: Working) -> None:
        self._root = Path(working.workspace)
        self._top = (self._root, *self._root.parents)[len(Path(working.project).parts)]
        self._since = working.since

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        return host_files.stamps(self._root, globs, self._top if confined else None)

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        return {name: self._root / name for name in names}

    def written_by_the_clock(self, globs: Sequence[str]) -> set[str]:
        """Return the matches that changed after the job began. The journals of Lanes 0.1 say no more than that."""
        found = set()
        for name in self.stamps(globs):
            path = self._root / name
            status = path.stat() if path.is_file() else path.lstat()
            # Within the last tick, a file that was copied into the workspace is told by the older time that it kept.
            if status.st_ctime > self._since or min(status.st_ctime, status.st_mtime) >= self._since - CLOCK_TICK:
                found.add(name)
        return found


class ContainerFiles:
    def __init__(self, container: RecoveredFiles, copies: Path) -> None:
        self.container = container
        self._copies = copies  # a host folder for the files that are fetched

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        return self.container.stamps(globs, confined)

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        return self.container.bring(names, self._copies)

    def written_by_the_clock(self, globs: Sequence[str]) -> set[str]:
        """Return the matches that changed after the container was made, for a journal of Lanes 0.1."""
        return set(self.container.written_since(globs, self.container.created))
