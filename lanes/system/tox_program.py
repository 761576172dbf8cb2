"""Finds the tox that a job with the `tox` key runs. Lanes does not depend on tox, so it is the project's own."""

import sysconfig
from collections.abc import Mapping
from pathlib import Path

from lanes.system.subprocesses import which

TOX_NOT_FOUND = "it is not in .venv, on the PATH or beside Lanes. Install it, as with: uv tool install tox"


def find_tox(root: Path, env: Mapping[str, str]) -> str | None:
    """Return the path of the first tox in the project's `.venv`, on the PATH in `env`, or in Lanes' environment.

    The project's own comes first, because it has the plugins that the project lists, such as tox-uv.
    """
    for name in (".venv/bin/tox", "tox", f"{sysconfig.get_path('scripts')}/tox"):
        if path := which(name, env, root):
            return path
    return None
