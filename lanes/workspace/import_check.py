"""Catches a job in a copy that imports the project from the checkout. See `injected/import_guard.py`."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from lanes.errors import JobError

_SOURCE = Path(__file__).parent.parent / "injected" / "import_guard.py"


def install_guard(folder: Path, checkout: Path, copied: Iterable[str], env: dict[str, str]) -> dict[str, str]:
    """Returns the variables that turn it on."""
    folder.mkdir()
    shutil.copyfile(_SOURCE, folder / "sitecustomize.py")
    (folder / "checkout").write_bytes(os.fsencode(f"{checkout}/"))
    (folder / "copied").write_bytes(os.fsencode("\0".join(path for path in copied if path.endswith(".py"))))
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), env.get("PYTHONPATH")]))}


def check_imports(folder: Path) -> None:
    if (folder / "imported").exists():
        first = os.fsdecode((folder / "imported").read_bytes()).partition("\0")[0]
        raise JobError(
            f"it imported {first} from the checkout instead of its copy, as an editable install does. "
            "Install the project inside the job, or put the copy first with 'env: {PYTHONPATH: src}'."
        )
