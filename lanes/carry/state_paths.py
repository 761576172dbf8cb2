"""Names the files and folders in which a project's state is kept, relative to the project folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from lanes.config.locate import NOXFILE
from lanes.config.tox_environments import CONFIG_FILES

PASSES = ".lanes/verdicts"
TEST_RECORDS = ".lanes/test-records"
TEST_TIMES = ".lanes/test-times"
JOB_TIMES = ".lanes/job-times.json"
JOB_CACHES = ".lanes/caches"

# A run trusts what it finds in these. The rest of `.lanes` holds runs, locks and the pipeline's own files.
TRUSTED_STATE = (
    *(PASSES, TEST_RECORDS, TEST_TIMES, JOB_TIMES, JOB_CACHES),
    *(".lanes/outputs", ".lanes/plugin-bytecode", ".lanes/envs", ".nox", ".tox"),
)

_NOT_SEARCHED = frozenset({".git", ".lanes", ".nox", ".tox", "node_modules"})
# Nox and tox keep their environments beside one of these files.
_CONFIG_FILES = {".nox": (NOXFILE,), ".tox": CONFIG_FILES}


def walk_checkout(project: Path) -> Iterator[os.DirEntry[str]]:
    """Yield the entries of the project's folders. The walk follows no link, and stays out of tools' folders."""
    pending = [str(project)]
    while pending:
        try:
            entries = list(os.scandir(pending.pop()))
        except PermissionError:  # No job can read this folder either.
            continue
        yield from entries
        for entry in entries:
            if entry.name not in _NOT_SEARCHED and entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)


def environment_folders(project: Path) -> list[Path]:
    """Return each `.nox` and `.tox` with an environment that a job in any `cwd` may use."""
    folders = []
    for entry in walk_checkout(project):
        if entry.name in _CONFIG_FILES:
            folder = Path(entry.path)
            has_config = any(folder.with_name(name).exists() for name in _CONFIG_FILES[entry.name])
            if has_config and any(folder.glob("*/pyvenv.cfg")):
                folders.append(folder)
    return sorted(folders)


def is_behind_link(base: Path, name: str | Path) -> bool:
    """Return whether the path `name`, from the real folder `base`, is a link or leads through one."""
    return os.path.realpath(base / name) != str(base / name)
