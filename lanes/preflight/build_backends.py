"""Predicts whether a project's build backend would pack a folder of Lanes into an sdist, and which rule prevents that.

| Backend | Packs `.lanes/` | Packs an `--out` folder | Reads |
|---|---|---|---|
| hatchling | yes | yes | only the nearest `.gitignore` at or above the project, so not the one in `.lanes/` |
| setuptools | if `MANIFEST.in` has a wide pattern | the same | `MANIFEST.in` |
| scikit-build-core, maturin | no | yes | the project's `.gitignore`, and those below it |

flit, pdm-backend, poetry-core and uv_build pack only what the project names, and setuptools-scm only tracked files.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from lanes.preflight.ignore_patterns import (
    STATE_FOLDER,
    gitignore_line,
    is_ignored,
    literal_pattern,
    may_reach,
    read_or_empty,
)
from lanes.preflight.missing_rule import MissingRule
from lanes.system.working_tree import find_git_top


def missing_rules(root: Path, folder: Path) -> Iterator[MissingRule]:
    """Yield each line that `.gitignore`, `MANIFEST.in` or a build setting lacks to keep `folder` out of an sdist.

    This looks at each Python project above `folder`, up to the top of the git repository that holds the Lanes project
    `root`. Without a repository, it stops at `root`.
    """
    git_top = find_git_top(root)
    repository = git_top or root
    for project in folder.parents:
        if not project.is_relative_to(repository):
            return
        pyproject = read_or_empty(project / "pyproject.toml")
        rule = None
        if _builds_with(pyproject, "hatchling"):
            from lanes.preflight.hatchling_sdist import missing_hatchling_rules

            yield from missing_hatchling_rules(project, repository, folder, pyproject)
        elif _builds_with(pyproject, "scikit_build_core"):
            rule = _missing_gitignore_rule("scikit-build-core", project, folder)
        elif _builds_with(pyproject, "maturin"):
            if git_top:
                rule = _missing_gitignore_rule("maturin", project, folder)
            else:
                rule = _missing_cargo_rule(project, folder)
        elif "build-backend" not in pyproject or _builds_with(pyproject, "setuptools"):
            rule = _missing_manifest_rule(project, folder)
        if rule:
            yield rule


def _builds_with(pyproject: str, backend: str) -> bool:
    """Return whether the text of a pyproject.toml names this build backend.

    This searches the text, because importing a TOML parser would slow the start of every run.
    """
    if "backend-path" in pyproject:
        # The backend is in the project's own tree. Such a backend wraps one that the project lists in `requires`.
        name_pattern = backend.replace("_", "[-_]")
        return bool(re.search(f"[\"']{name_pattern}", pyproject))
    for line in pyproject.splitlines():
        without_comment = line.partition("#")[0]
        value = without_comment.partition("build-backend")[2].lstrip("\"' \t=")
        if value.startswith(backend):
            return True
    return False


def _missing_gitignore_rule(backend: str, project: Path, folder: Path) -> MissingRule | None:
    """Return the line that the project's `.gitignore` needs to keep `folder` out of the sdist, or None if none.

    This is for a backend that also reads the `.gitignore` files in subfolders.
    """
    if folder.name == STATE_FOLDER:  # This folder has a .gitignore of its own.
        return None
    parts = folder.relative_to(project).parts
    if is_ignored(parts, read_or_empty(project / ".gitignore").splitlines()):
        return None
    return MissingRule(backend, folder, project / ".gitignore", gitignore_line(parts))


def _missing_cargo_rule(project: Path, folder: Path) -> MissingRule | None:
    """Return the missing `exclude` for a maturin project that is not in a git repository.

    There, Cargo reads no `.gitignore` and leaves out only hidden folders.
    """
    parts = folder.relative_to(project).parts
    line = gitignore_line(parts)
    if any(part.startswith(".") for part in parts) or line in read_or_empty(project / "Cargo.toml"):
        return None
    setting = f'exclude = ["{line}"]'
    return MissingRule("maturin", folder, project / "Cargo.toml", setting, can_append=False, place="[package]")


def _missing_manifest_rule(project: Path, folder: Path) -> MissingRule | None:
    """Return the missing `prune` line, if the project's `MANIFEST.in` makes setuptools pack the folder.

    See https://setuptools.pypa.io/en/latest/userguide/miscellaneous.html#using-manifest-in.
    """
    parts = folder.relative_to(project).parts
    is_packed = False
    for line in read_or_empty(project / "MANIFEST.in").splitlines():
        match line.partition("#")[0].split():
            case ["global-include", _, *_]:
                is_packed = True
            case ["graft" | "recursive-include", pattern, *_] if may_reach(pattern, parts):
                is_packed = True
            case ["prune", pattern] | ["recursive-exclude", pattern, "*"] if is_ignored(parts, [f"/{pattern}"]):
                is_packed = False
    if not is_packed:
        return None
    # MANIFEST.in has no quoting, so a wildcard stands in for a space or a comment sign.
    pattern = re.sub(r"[\s#]", "?", literal_pattern(parts))
    return MissingRule("setuptools", folder, project / "MANIFEST.in", f"prune {pattern}")
