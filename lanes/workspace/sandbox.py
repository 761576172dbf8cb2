"""`workspace: sandbox`: only the job's `files`, with nothing that leads back to the checkout."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lanes.errors import JobError
from lanes.globs import require
from lanes.system.filesystem import make_folders


def neutral_ground(root: Path) -> Path:
    """A folder for temporary files from which no tool finds the project, or a repository, by looking upward."""
    for candidate in (tempfile.gettempdir(), "/tmp", "/var/tmp"):
        folder = Path(candidate).resolve()
        in_repository = any((parent / ".git").exists() for parent in (folder, *folder.parents))
        if not in_repository and not folder.is_relative_to(root.resolve()):
            return folder
    raise JobError("every temporary folder is inside the project or a git repository. Set TMPDIR to one that is not.")


def fill_sandbox(root: Path, globs: Sequence[str], target: Path) -> list[str]:
    """Copy the files that match, and return the paths of the originals.

    Each keeps its place below the project. A link is replaced by what it leads to.
    """
    target.mkdir()
    project = root.resolve()
    copied = []
    for name in require(root, globs, "'files'", within=project):
        real = Path(os.path.realpath(root / name))
        leads_into_git = ".git" in real.parent.parts and ".git" not in (project / name).parts
        if not real.is_relative_to(project) or real.is_dir() or leads_into_git:
            raise JobError(f"'files' matches {root / name}, a link that leads to no file of the project. Leave it out.")
        if real.is_file() and real.name != ".git":  # a .git file names its repository
            make_folders((target / name).parent)
            shutil.copy2(real, target / name)
            copied.append(str(real))
    return copied
