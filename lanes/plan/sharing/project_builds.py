"""Finds the commands of a job that build the project in its source folder, such as `pip install .`.

Two such builds at the same time would overwrite each other's `build/` and `*.egg-info`. Builders that run in Python,
and all commands that a Nox session starts, therefore wait for Lanes' build lock, which is held only during the build.
Outside a Nox session, uv cannot be made to take that lock, so its jobs are kept apart by their claims instead.
"""

import os
import re
from functools import cache
from pathlib import Path

from msgspec import Struct

from lanes.plan.sharing.claim import EXCLUSIVE
from lanes.plan.sharing.job_commands import JobCommands
from lanes.plan.sharing.script_files import read_script
from lanes.plan.sharing.shell_words import Words, has_any
from lanes.system.inherited_variables import is_on

# Every build command contains one of these texts. If a job has none, `build_lock` need not be imported.
_BUILD_HINTS = ("install", "build", "wheel", "setup.py", "sync")


class BuildUse(Struct, frozen=True, kw_only=True):
    """How one job builds the project. The defaults describe a job that builds nothing."""

    # Which lock protects the job's builds, or `EXCLUSIVE` if no single lock does. Jobs that name the same lock here may
    # run at the same time.
    mode: str = ""
    outside_nox: bool = False  # The job runs a builder such as pip, and not directly from a Nox session.
    writes_dist: bool = False  # A build writes its packages to dist/.


def build_use(commands: JobCommands) -> BuildUse:
    """Return how the job's commands build the project."""
    if not any(hint in commands.text for hint in _BUILD_HINTS):
        return BuildUse()
    from lanes.injected.build_lock import builds_in_place

    folder = str(commands.folder)
    session_builds = [words for words in commands.in_session if builds_in_place(words, folder)]
    other_builds = [words for words in commands.outside_session if builds_in_place(words, folder)]
    python_builds = []
    uv_builds = []
    for words in other_builds:
        if not _is_built_by_uv(words):
            python_builds.append(words)
        elif has_any(words, "pip", "build"):
            uv_builds.append(words)

    takes_build_lock = bool(session_builds or python_builds)
    if _may_bypass_build_lock(commands, python_builds):
        mode = EXCLUSIVE
    elif uv_builds:
        mode = EXCLUSIVE if takes_build_lock else _lock_of_uv(commands, uv_builds)
    elif takes_build_lock:
        mode = "under the build lock"
    else:
        mode = ""
    writes_dist = any(_writes_dist(words) for words in session_builds + other_builds)
    return BuildUse(mode=mode, outside_nox=bool(python_builds), writes_dist=writes_dist)


@cache
def is_python_package(folder: Path) -> bool:
    """Return whether the folder holds a Python project that can be built."""
    return (folder / "setup.py").exists() or "[build-system]" in read_script(folder / "pyproject.toml")


def _is_built_by_uv(words: Words) -> bool:
    """Return whether uv itself is the builder. With `uv run`, uv only starts another builder."""
    return "run" not in words and any(os.path.basename(word) == "uv" for word in words)


def _lock_of_uv(commands: JobCommands, builds: list[Words]) -> str:
    """Return which of uv's own locks protects these builds, or `EXCLUSIVE`.

    uv's cache has one lock for a folder's editable installs, and one for its other installs. The lock that uv takes for
    every build with setuptools does not help, because it lies in `$TMPDIR`, and each job has its own.
    """
    settings = " ".join([commands.text, *map(str, commands.job.definition.env)])
    if re.search(r"--no-cache|--cache-dir|UV_NO_CACHE|UV_CACHE_DIR", settings) or is_on(os.environ.get("UV_NO_CACHE")):
        return EXCLUSIVE
    # A requirements file may hold either kind of install.
    if any(word.startswith(("-r", "--req")) or word in ("build", "sync", "-n") for words in builds for word in words):
        return EXCLUSIVE
    editable = {any(word.startswith(("-e", "--editable")) for word in words) for words in builds}
    if len(editable) > 1:
        return EXCLUSIVE
    return "under uv's lock for editable installs" if True in editable else "under uv's lock"


def _may_bypass_build_lock(commands: JobCommands, python_builds: list[Words]) -> bool:
    """Return whether a builder such as pip might start without the `sitecustomize` that takes the build lock.

    Lanes supplies that module through `$PYTHONPATH`. It is lost if the job replaces the variable, or runs `python -I`.
    """
    if not python_builds:
        return False
    return "PYTHONPATH=" in commands.text or any("-I" in words for words in python_builds)


def _writes_dist(words: Words) -> bool:
    has_other_folder = any(word.partition("=")[0] in ("-o", "--outdir", "--out-dir") for word in words)
    return "build" in words and "install" not in words and not has_other_folder
