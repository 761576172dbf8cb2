"""Copies the files in a job's `files` into its sandbox. No link or `.git` file in it reveals the checkout's path."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from lanes.config.locate import yaml_file
from lanes.errors import JobError
from lanes.globs import files_below, require
from lanes.system.filesystem import make_folders
from lanes.system.working_tree import find_git_top


def temp_folder_outside_project(root: Path, avoid_home: bool = False) -> Path:
    """Return a system temporary folder that is neither in the project nor in a git repository.

    Tools search parent folders for their config and for `.git`, and must not find the real ones. A coding agent would
    find the user's instructions and skills in that way. With `avoid_home`, a folder outside the home comes first.
    """
    candidates = [Path(candidate).resolve() for candidate in (tempfile.gettempdir(), "/tmp", "/var/tmp")]
    if avoid_home:
        candidates.sort(key=lambda folder: folder.is_relative_to(os.path.realpath(os.path.expanduser("~"))))
    for folder in candidates:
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


def remove_rules(root: Path, copied: Iterable[str], assertion_paths: Iterable[str], target: Path) -> list[str]:
    """Remove the copies of the config and of the job's assertion files from the sandbox `target`. Return their names.

    `copied` is the result of `fill_sandbox`. A broad glob in `files` must not show an agent how it will be graded.
    """
    rule_paths = [path.resolve() for path in (yaml_file(root), *map(root.joinpath, assertion_paths)) if path]
    originals = set()
    for original in map(Path, copied):
        is_yaml = original.suffix.lower() in (".yaml", ".yml")
        if original in rule_paths or (is_yaml and any(map(original.is_relative_to, rule_paths))):
            originals.add(original)
    removed = [name for name in files_below(target) if (root / name).resolve() in originals] if originals else []
    for name in removed:
        (target / name).unlink()
    return removed
