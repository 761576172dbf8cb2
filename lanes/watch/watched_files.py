"""Takes snapshots of the watched files, and compares them.

Snapshots alone decide what has changed. A notification only says when to take one, so a lost one loses no save.
"""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lanes.cache.output_files import match_outputs
from lanes.system.file_status import file_signature
from lanes.system.filesystem import wait_out_timestamp
from lanes.watch.file_listing import WatchedPaths, list_repository


class WatchSnapshot(NamedTuple):
    """The state of the watched files at one moment."""

    signatures: Mapping[str, bytes]  # Each existing file has one, by its path from the top of the repository.
    listing: WatchedPaths
    taken_ns: int
    seconds: float  # This is how long it took to read the files' status.

    def changed_since(self, earlier: "WatchSnapshot") -> set[str]:
        """Return the files that were created, changed or deleted."""
        if self.signatures == earlier.signatures:
            return set()
        return {name for name, _ in self.signatures.items() ^ earlier.signatures.items()}


class WatchedFiles:
    """The files of the repository at `top`, which holds the project at `root`."""

    def __init__(self, top: Path, root: Path, excluded_folders: Collection[str]) -> None:
        self.top = top
        self._root = root
        self._excluded_folders = excluded_folders
        self._input_globs: Collection[str] = ()
        self._listing = WatchedPaths()
        self._names: set[str] = set()
        self._listed_at: dict[str, bytes] | None = None  # These are the folders' signatures before the last listing.
        self._own_output = _files_of_standard_streams()

    def snapshot(self) -> WatchSnapshot:
        """Return the present state. The files are listed again only if a folder or a `.gitignore` has changed."""
        taken_ns = time.time_ns()
        ignore_files = [name for name in self._names if name.endswith(".gitignore")]
        folder_signatures = self._signatures([*self._listing.folders, *ignore_files])
        if folder_signatures != self._listed_at:
            # A folder that this listing discovers has no signature yet, so the next snapshot lists once more.
            self._listed_at = folder_signatures
            self._list()
        started = time.process_time()
        signatures = self._signatures(self._names)
        return WatchSnapshot(signatures, self._listing, taken_ns, time.process_time() - started)

    def watch_inputs(self, globs: Collection[str], earlier: WatchSnapshot) -> WatchSnapshot:
        """Also watch the files that match the jobs' `inputs`, which git may ignore.

        Return `earlier` with the newly watched files that have not changed since, so that they do not look new.
        """
        if globs == self._input_globs:
            return earlier
        self._input_globs = globs
        self._listed_at = None
        unchanged = {}
        for name in self.matching(globs).difference(earlier.signatures):
            if (status := self._status(name)) and status.st_ctime_ns < earlier.taken_ns:
                unchanged[name] = file_signature(status)
        return earlier._replace(signatures={**earlier.signatures, **unchanged})

    def matching(self, globs: Iterable[str]) -> set[str]:
        """Return the files that match globs of the config, by their paths from the top of the repository."""
        try:
            names = match_outputs(self._root, globs, self._excluded_folders)
        except OSError:  # A job that uses these globs reports the error.
            return set()
        return {os.path.relpath(self._root / name, self.top) for name in names}

    def _list(self) -> None:
        listing = list_repository(self.top, self._excluded_folders)
        self._names = {*listing.tracked, *listing.untracked, *listing.ignored}
        inputs = self.matching(self._input_globs) - self._names
        self._names |= inputs
        self._listing = listing._replace(ignored={*listing.ignored, *inputs})

    def _signatures(self, names: Iterable[str]) -> dict[str, bytes]:
        """Return the signatures of the paths that exist. Any change after this call gives a path another signature."""
        signatures = {}
        latest_change = 1
        for name in names:
            status = self._status(name)
            if status and (status.st_dev, status.st_ino) not in self._own_output:
                signatures[name] = file_signature(status)
                latest_change = max(latest_change, status.st_ctime_ns)
        wait_out_timestamp(latest_change)
        return signatures

    def _status(self, name: str) -> os.stat_result | None:
        """Return the status of a file, or of a link's target. A dangling link counts as absent."""
        try:
            return os.stat(f"{self.top}/{name}")
        except OSError:
            return None


def _files_of_standard_streams() -> set[tuple[int, int]]:
    """Return the device and inode of standard output and standard error, which may be redirected into the project."""
    files = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            status = os.fstat(descriptor)
            files.add((status.st_dev, status.st_ino))
    return files
