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
    """Return the path and digest of each artifact that the checkout at the real path `root` lacks, and can take."""
    missing = {}
    for artifact in stored.result.artifacts:
        target = f"{root}/{artifact.path}"
        mode = stored.modes.get(f"{_ARTIFACTS}/{artifact.path}")
        digest = artifact.sha256 + (EXECUTABLE_SUFFIX if (mode or 0) & stat.S_IXUSR else "")
        # An artifact from elsewhere, such as a container or the job's folder, was never in the checkout.
        was_in_checkout = stored.checkout["artifacts"].get(f"its artifact {artifact.path}") == digest
        if mode is not None and was_in_checkout and not os.path.lexists(target) and os.path.realpath(target) == target:
            missing[artifact.path] = digest
    return missing


def put_back(paths: Iterable[str], job_folder: Path, root: Path) -> None:
    """Copy these artifacts from the job's folder into the checkout."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(job_folder / _ARTIFACTS / path, root / path)
