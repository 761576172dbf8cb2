"""Lets one job create the project's virtual environment, while the jobs that share it wait.

Two `uv run` that both find no `.venv` would create it at once, and one would fail on the half-made folder. uv prevents
that with a lock file in `$TMPDIR`, which does not help here because each job has a `$TMPDIR` of its own.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lanes.system.filesystem import try_lock
from lanes.text import checksum

_POLL_SECONDS = 0.05


@contextmanager
def creating_venv_alone(project: Path, cwd: str, venv: str, locks: Path) -> Iterator[None]:
    """Wait until the environment exists, or else until this job is the only one that may create it during the block.

    `venv` is the environment's path from the root of the uv project that the job's `cwd` is in.
    """
    lock = None
    while lock is None and not ((folder := _uv_root(project, cwd) / venv) / "pyvenv.cfg").exists():
        locks.mkdir(parents=True, exist_ok=True)
        lock = try_lock(locks / f"venv-{checksum(str(folder))}")
        if lock is None:
            time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        if lock is not None:
            os.close(lock)


def _uv_root(project: Path, cwd: str) -> Path:
    """Return the nearest folder from `cwd` upwards that has a uv.lock, or else the project's own."""
    for relative in (Path(cwd), *Path(cwd).parents):
        if (project / relative / "uv.lock").exists():
            return project / relative
    return project
