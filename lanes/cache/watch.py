"""Tells whether a job's input files stayed as they were for as long as it ran."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lanes.cache.inputs import Snapshot
from lanes.system.departures import departures
from lanes.system.files import outwait


@contextmanager
def watching(root: Path, before: Snapshot) -> Iterator[Callable[[Snapshot], list[str]]]:
    """Give a function that takes a later snapshot and names the inputs that were touched, even if that was undone.

    The function raises `OSError` if it cannot be sure.
    """

    def touched(after: Snapshot) -> list[str]:
        names = {name for name, _ in before.files.items() ^ after.files.items()}
        for folder, name, is_folder in departed():
            if before.may_have_been_input(folder, name, is_folder):
                names.add(folder + name)
        return sorted(names)

    # Git still lists a tracked folder after it has been deleted.
    with departures(root, [folder for folder in before.folders if (root / folder).is_dir()]) as departed:
        if latest := max((stamp for _, stamp in before.files.values()), default=0):
            outwait(latest)
        yield touched
