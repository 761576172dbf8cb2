"""Whether the inputs stayed as they were for as long as the job ran."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lanes.cache.inputs import Snapshot
from lanes.system.departures import departures
from lanes.system.files import outwait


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
        outwait(max(stamp for _, stamp in before.files.values()))
        yield touched
