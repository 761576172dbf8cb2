"""Creates and removes a job's scratch folder: a private temporary folder whose `tmp` subfolder is the job's TMPDIR."""

import os
from contextlib import suppress
from pathlib import Path

from lanes.engine.job_paths import JobPaths
from lanes.engine.job_resources import JobResources
from lanes.system.filesystem import remove_tree


def remove_spares(spares: Path) -> None:
    """Remove the run's `spares` folder, in which the slots keep empty scratch folders for reuse.

    Plain `rmdir` is tried first, because `remove_tree` needs a slow import for a folder that is not empty.
    """
    with suppress(OSError):
        for spare in spares.iterdir():
            (spare / "tmp").rmdir()
            spare.rmdir()
    remove_tree(spares)


class ScratchDir:
    """One job's scratch folder.

    A folder that the job has left empty is moved to `spares`, and the slot's next job gets it under a new name.
    Creating and removing the folders would otherwise take a quarter of a quick job's time.
    """

    def __init__(self, paths: JobPaths, resources: JobResources, spares: Path) -> None:
        self._paths = paths
        self._resources = resources
        self._folder = str(paths.scratch)
        self._tmpdir = f"{paths.scratch}/tmp"
        self._spare = f"{spares}/{os.getpid()}"
        self._original_modes: tuple[int, int] | None = None

    def make(self) -> None:
        """Record the folder in the journal, and then create it or reuse this slot's spare one."""
        self._resources.record("folder", self._folder)
        try:
            os.rename(self._spare, self._folder)
        except FileNotFoundError:
            os.mkdir(self._folder, 0o700)
            os.mkdir(self._tmpdir)
        self._original_modes = self._modes()

    def remove(self) -> None:
        """Remove the folder, or set it aside for the slot's next job if it is empty.

        Its `tmp` subfolder stays if the job leaves a process from `keep_processes` running, which may still use it.
        """
        if self._paths.keep_tmpdir:
            for name in set(os.listdir(self._folder)) - {"tmp"}:
                remove_tree(self._paths.scratch / name)
        elif not self._keep_as_spare():
            remove_tree(self._paths.scratch)
        self._resources.release("folder", self._folder)

    def _keep_as_spare(self) -> bool:
        """Move the folder to the spares if it is exactly as it was created, and return whether it was moved."""
        with suppress(OSError):
            if self._modes() == self._original_modes and self._is_empty():
                os.rename(self._folder, self._spare)
                return True
        return False

    def _modes(self) -> tuple[int, int]:
        return os.lstat(self._folder).st_mode, os.lstat(self._tmpdir).st_mode

    def _is_empty(self) -> bool:
        return os.listdir(self._folder) == ["tmp"] and not os.listdir(self._tmpdir)
