"""Whether the inputs stayed as they were for as long as the job ran."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from lanes.cache.inputs import Snapshot, is_derived
from lanes.system.departures import departures

_NO_INPUTS_INSIDE = (".git", ".lanes")


@contextmanager
def watching(
    root: Path, patterns: Sequence[str], before: Snapshot, run_folder: Path
) -> Iterator[Callable[[Snapshot], list[str]]]:
    """Gives a function that takes a later snapshot and names the inputs that were touched, even if that was undone.

    It raises `OSError` if it cannot be sure.
    """
    globs = [pattern.split("/") for pattern in patterns]

    def is_input(path: Path, is_folder: bool) -> bool:
        parts = path.relative_to(root).parts
        if is_folder and (path == run_folder or path.name in _NO_INPUTS_INSIDE or is_derived(path.name)):
            return False
        return any(_covers(glob, parts, is_folder) for glob in globs)

    def folders() -> Iterator[Path]:
        for parent, names, _ in os.walk(root):
            names[:] = [name for name in names if is_input(Path(parent, name), is_folder=True)]
            yield Path(parent)

    def touched(after: Snapshot) -> list[str]:
        gone = {str(path.relative_to(root)) for path, is_folder in departed() if is_input(path, is_folder)}
        return sorted(gone | {name for name, _ in before.items() ^ after.items()})

    with departures(folders()) as departed:
        _outwait(max(stamp for _, stamp in before.values()))
        yield touched


def _covers(glob: Sequence[str], path: Sequence[str], is_folder: bool) -> bool:
    """Whether the glob matches this file, or could match one in this folder."""
    if not glob or not path:
        return not glob or is_folder
    if glob[0] == "**":
        return _covers(glob[1:], path, is_folder) or _covers(glob, path[1:], is_folder)
    return (glob[0] == path[0] or fnmatchcase(path[0], glob[0])) and _covers(glob[1:], path[1:], is_folder)


def _outwait(stamp: int) -> None:
    """File times tick coarsely, on some file systems in whole seconds. An edit in the same tick would not show."""
    tick = 2.0 if stamp % 10**9 == 0 else 0.02
    time.sleep(min(tick, max(0.0, stamp / 1e9 + tick - time.time())))
