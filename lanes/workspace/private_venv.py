"""Reserves the private environment that uv keeps for a job, and removes it when it must be built again."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lanes.config.python_version import parse_python
from lanes.environments.store import job_folder, lock_entry
from lanes.plan.request import PlannedJob
from lanes.system.filesystem import remove_tree


@contextmanager
def reserve_venv(
    project: Path, path: str, owner: PlannedJob, *, is_owner: bool, fresh: bool, on_wait: Callable[[], None]
) -> Iterator[None]:
    """Keep the environment at `path` from being pruned or cleared during the block.

    `owner` is the job that sets the environment up. Only that job removes it, because the jobs that wait for it rely
    on what it has installed. `on_wait` is called if another process has to finish with the environment first.
    """
    folder = job_folder(project, owner.folder, owner.id) / Path(path).name
    rebuilds = is_owner and folder.exists() and (fresh or _is_for_other_python(folder, owner))
    lock = lock_entry(folder, shared=not rebuilds)
    if lock is None:
        on_wait()
        lock = lock_entry(folder, shared=not rebuilds, wait=True)
    assert lock is not None
    try:
        if rebuilds:
            remove_tree(folder)
            fcntl.flock(lock, fcntl.LOCK_SH)
        yield
    finally:
        os.close(lock)


def _is_for_other_python(folder: Path, job: PlannedJob) -> bool:
    """Return whether the environment was made before the job's `python` key was changed.

    uv would replace it too, but the job might run a program from it before its first call of uv.
    """
    wanted = job.python.version if job.python and job.python.source == "key" else None
    settings = folder / "pyvenv.cfg"
    if wanted is None or not settings.is_file():
        return False
    for line in settings.read_text(errors="replace").splitlines():
        name, _, value = line.partition("=")
        if name.strip() == "version_info" and (present := parse_python(value)):
            return not wanted.has_numbers_of(present)
    return False
