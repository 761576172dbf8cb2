"""Gives crash recovery the files of a job whose slot process was killed, on the host or in its container."""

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
    """The `JobFiles` of a killed job that ran on the host."""

    def __init__(self, working: Working) -> None:
        self._root = Path(working.workspace)
        self._top = self._root
        for _ in Path(working.project).parts:
            self._top = self._top.parent
        self._since = working.since

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        return host_files.stamps(self._root, globs, self._top if confined else None)

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        return {name: self._root / name for name in names}

    def written_by_the_clock(self, globs: Sequence[str]) -> set[str]:
        """Return the matching files that changed after the job began.

        This is for a journal written by Lanes 0.1, which has no snapshot to compare with.
        """
        found = set()
        for name in self.stamps(globs):
            path = self._root / name
            status = path.stat() if path.is_file() else path.lstat()
            # File times are coarse. Within the last tick before the job, a file that was only copied into the
            # workspace can be told apart by the older modification time that the copy preserved.
            if status.st_ctime > self._since or min(status.st_ctime, status.st_mtime) >= self._since - CLOCK_TICK:
                found.add(name)
        return found


class ContainerFiles:
    """The `JobFiles` of a killed job that ran in a container."""

    def __init__(self, container: RecoveredFiles, copies: Path) -> None:
        self.container = container
        self._copies = copies  # A folder on the host for the files that are fetched.

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        return self.container.stamps(globs, confined)

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        return self.container.copy_to_host(names, self._copies)

    def written_by_the_clock(self, globs: Sequence[str]) -> set[str]:
        """Return the matching files that were modified after the container was created.

        This is for a journal written by Lanes 0.1, which has no snapshot to compare with.
        """
        return set(self.container.written_since(globs, self.container.created))
