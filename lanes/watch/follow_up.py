"""Decides whether the files that changed during a run start another one.

The system does not say who wrote a file. So a change counts as a save, until the file has changed in so many runs in a
row that a job must be writing it.
"""

import os
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from lanes.system.file_status import hash_file
from lanes.watch.watched_files import WatchSnapshot

# A file starts another run after this many runs in a row, and no more.
MAX_REPEATS = 2
MAX_REPEATS_IF_EDITED = 10  # This is for tracked files and source code, and for files that were saved between runs.
# This ends a loop in which no file repeats, and also no folder.
MAX_FOLLOW_UPS = 25

_MAX_HASHED_BYTES = 8_000_000


class Verdict(NamedTuple):
    """The files that changed during a run, divided by who has probably changed them."""

    saved: set[str]
    written_by_jobs: set[str]


class FollowUps:
    """Remembers which files have changed in consecutive runs. The files' paths are from `top`."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._repeats: Counter[str] = Counter()  # The keys are those of `_repeat_keys`.
        self._contents: dict[str, str | None] = {}  # Each file that changed during the last run has its digest here.
        self._saved_between_runs: set[str] = set()
        self._ever_written_by_jobs: set[str] = set()
        self._follow_ups = 0

    def note_saves(self, names: Collection[str]) -> None:
        """Learn that these files changed while no job ran, so that it was the user who changed them."""
        self._saved_between_runs.update(names)
        for name in names:
            self._repeats.pop(name, None)
            if name in self._contents:
                self._contents[name] = self._digest(name)

    def judge(self, changed: Collection[str], before: WatchSnapshot, after: WatchSnapshot) -> Verdict:
        """Return which of the files that changed during a run must start another. Call this after every run."""
        contents = {name: self._digest(name) for name in changed}
        # A file that is written with the same content in run after run is generated, and needs no limit.
        rewritten = {name for name, digest in contents.items() if digest and digest == self._contents.get(name)}
        self._contents = contents
        keys = {name: _repeat_keys(name, before, after) for name in changed if name not in rewritten}
        all_keys = set().union(*keys.values())
        self._repeats.update(all_keys)

        saved = set()
        if self._follow_ups < MAX_FOLLOW_UPS:
            for name, own_keys in keys.items():
                if max(self._repeats[key] for key in own_keys) <= self._max_repeats(name, after):
                    saved.add(name)
        if saved:
            self._follow_ups += 1
        else:
            # The counts are dropped only now, or jobs that write two files in turn would loop.
            self._follow_ups = 0
            self._repeats = Counter({key: self._repeats[key] for key in all_keys})
        written_by_jobs = set(changed) - saved
        self._ever_written_by_jobs |= written_by_jobs
        return Verdict(saved, written_by_jobs)

    def _max_repeats(self, name: str, snapshot: WatchSnapshot) -> int:
        is_edited = name in self._saved_between_runs and name not in self._ever_written_by_jobs
        return MAX_REPEATS_IF_EDITED if snapshot.listing.is_written_by_hand(name) or is_edited else MAX_REPEATS

    def _digest(self, name: str) -> str | None:
        """Return the digest of a file's content, or None if the file is absent, unreadable or large."""
        path = f"{self._top}/{name}"
        try:
            return hash_file(path) if os.path.getsize(path) <= _MAX_HASHED_BYTES else None
        except OSError:
            return None


def _repeat_keys(name: str, before: WatchSnapshot, after: WatchSnapshot) -> list[str]:
    """Return the keys under which a file's changes are counted.

    A job may give its file, or that file's folder, a new name in each run. So a created or deleted file is also counted
    under the nearest lasting folder together with its extension, as in `reports/**.xml`.
    """
    if name in before.signatures and name in after.signatures:
        return [name]
    folder = name[: name.rfind("/") + 1]
    while folder and not (folder in before.listing.folders and folder in after.listing.folders):
        folder = folder[: folder.rfind("/", 0, -1) + 1]
    extension = re.search(r"\.[a-z]{1,5}\Z", name)
    return [name, f"{folder}**{extension[0] if extension else ''}"]
