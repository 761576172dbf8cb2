"""Detects a job that imports the project from the checkout instead of from its copy.

The detection runs in the job's own Python processes, in `injected/import_guard.py`.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from lanes.errors import JobError
from lanes.injected.install_sitecustomize import install_as_sitecustomize


def install_guard(folder: Path, checkout: Path, copied: Iterable[str], env: dict[str, str]) -> dict[str, str]:
    """Write the import guard into the new `folder`, and return the variables that make Python load it.

    `copied` are the paths in the checkout of the files that the job has a copy of.
    """
    folder.mkdir()
    install_as_sitecustomize("import_guard", folder)
    (folder / "checkout").write_bytes(os.fsencode(f"{checkout}/"))
    (folder / "copied").write_bytes(os.fsencode("\0".join(path for path in copied if path.endswith(".py"))))
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), env.get("PYTHONPATH")]))}


def check_imports(folder: Path) -> None:
    """Raise `JobError` if the guard in `folder` has recorded an import from the checkout."""
    if (folder / "imported").exists():
        first = os.fsdecode((folder / "imported").read_bytes()).partition("\0")[0]
        raise JobError(
            f"it imported {first} from the checkout instead of its copy, as an editable install does. "
            "Install the project inside the job, or put the copy first with 'env: {PYTHONPATH: src}'."
        )
