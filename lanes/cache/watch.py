"""Whether the inputs stayed as they were for as long as the job ran."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lanes.cache.inputs import Snapshot
from lanes.system.departures import departures


@contextmanager
def watching(root: Path, before: Snapshot) -> Iterator[Callable[[Snapshot], list[str]]]:
    """Gives a function that takes a later snapshot and names the inputs that were touched, even if that was undone.

    It raises `OSError` if it cannot be sure.
    """

    def touched(after: Snapshot) -> list[str]:
        gone = {
            folder + name
            for folder, name, is_folder in departed()
            if any(walk.covers(folder, name, is_folder) for walk in before.walks)
        }
        return sorted(gone | {name for name, _ in before.files.items() ^ after.files.items()})

    with departures(root, {folder for walk in before.walks for folder in walk.folders}) as departed:
        _outwait(max(stamp for _, stamp in before.files.values()))
        yield touched


def _outwait(stamp: int) -> None:
    """File times tick coarsely, on some file systems in whole seconds. An edit in the same tick would not show."""
    tick = 2.0 if stamp % 10**9 == 0 else 0.02
    time.sleep(min(tick, max(0.0, stamp / 1e9 + tick - time.time())))
