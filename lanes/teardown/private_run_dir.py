"""The temporary run folders of the runs that Lanes starts for its own use, such as listing a suite's tests."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lanes.run_dir import JOURNAL, state_folder
from lanes.system.filesystem import remove_tree


def private_runs(root: Path) -> Path:
    """Return the folder that holds a project's private run folders.

    It is inside the project, so that `lanes sweep` finds a private run whose processes were all killed.
    """
    return root / ".lanes" / "private-runs"


@contextmanager
def private_folder(root: Path, purpose: str) -> Iterator[Path]:
    """Yield a new private run folder, and remove it afterwards unless its teardown is unfinished."""
    state_folder(root)
    private_runs(root).mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=private_runs(root)))
    try:
        yield folder
    finally:
        discard_if_private(folder, root)


def discard_if_private(folder: Path, root: Path) -> None:
    """Remove the folder if it is a private run folder whose teardown is finished.

    A folder that still has its journal stays, because the journal lists what is left to remove.
    """
    if folder.parent.resolve() == private_runs(root).resolve() and not (folder / JOURNAL).exists():
        remove_tree(folder)
