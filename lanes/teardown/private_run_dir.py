"""The folders of runs that Lanes makes for its own use. Each goes as soon as its teardown is finished."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lanes.run_dir import JOURNAL, state_folder
from lanes.system.filesystem import remove_tree


def private_runs(root: Path) -> Path:
    """In the project, where a sweep finds one whose processes were all killed."""
    return root / ".lanes" / "private-runs"


@contextmanager
def private_folder(root: Path, purpose: str) -> Iterator[Path]:
    state_folder(root)
    private_runs(root).mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=private_runs(root)))
    try:
        yield folder
    finally:
        discard_if_private(folder, root)


def discard_if_private(folder: Path, root: Path) -> None:
    """One that still has its journal stays, because that says what is left to remove."""
    if folder.parent.resolve() == private_runs(root).resolve() and not (folder / JOURNAL).exists():
        remove_tree(folder)
