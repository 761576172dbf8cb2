"""Copies the files in a job's `files` into its sandbox. No link or `.git` file in it reveals the checkout's path."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lanes.errors import JobError
from lanes.globs import require
from lanes.system.filesystem import make_folders
from lanes.system.working_tree import find_git_top


def temp_folder_outside_project(root: Path) -> Path:
    """Return a system temporary folder that is neither in the project nor in a git repository.

    Tools search parent folders for their config and for `.git`, and must not find the real ones.
    """
    for candidate in (tempfile.gettempdir(), "/tmp", "/var/tmp"):
        folder = Path(candidate).resolve()
        if find_git_top(folder) is None and not folder.is_relative_to(root.resolve()):
            return folder
    raise JobError("every temporary folder is inside the project or a git repository. Set TMPDIR to one that is not.")


def fill_sandbox(root: Path, globs: Sequence[str], target: Path) -> list[str]:
    """Copy the project's files that match `globs` into the new folder `target`, and return the originals' paths.

    Each file keeps its path relative to the project. A link is replaced by the file that it leads to.
    """
    target.mkdir()
    project = root.resolve()
    copied = []
    for name in require(root, globs, "'files'", within=project):
        real = Path(os.path.realpath(root / name))
        leads_into_git = ".git" in real.parent.parts and ".git" not in (project / name).parts
        if not real.is_relative_to(project) or real.is_dir() or leads_into_git:
            raise JobError(f"'files' matches {root / name}, a link that leads to no file of the project. Leave it out.")
        if real.is_file() and real.name != ".git":  # A `.git` file would reveal the repository's path.
            make_folders((target / name).parent)
            shutil.copy2(real, target / name)
            copied.append(str(real))
    return copied
