"""Puts the artifacts of a stored pass back into a checkout that lacks them, as every new CI machine's does."""

import os
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path

from lanes.cache.pass_store import Pass
from lanes.system.file_status import EXECUTABLE_SUFFIX

_ARTIFACTS = "artifacts"  # This folder, in a job's folder, holds the copies.


def missing_artifacts(stored: Pass, root: Path) -> dict[str, str]:
    """Return the path and digest of each artifact that the job has written, and that the checkout lacks and can take.

    `root` is the real path of the project's folder.
    """
    missing = {}
    for artifact in stored.result.artifacts:
        target = f"{root}/{artifact.path}"
        mode = stored.modes.get(f"{_ARTIFACTS}/{artifact.path}")
        digest = artifact.sha256 + (EXECUTABLE_SUFFIX if (mode or 0) & stat.S_IXUSR else "")
        # A new run would not make a file that the job has only found, or has written outside the checkout.
        is_own_output = stored.outputs["outputs"].get(f"its output {artifact.path}") == digest
        if mode is not None and is_own_output and not os.path.lexists(target) and os.path.realpath(target) == target:
            missing[artifact.path] = digest
    return missing


def put_back(paths: Iterable[str], job_folder: Path, root: Path) -> None:
    """Copy these artifacts from the job's folder into the checkout."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(job_folder / _ARTIFACTS / path, root / path)
