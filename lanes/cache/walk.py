"""Where a glob of `inputs` leads. It reads as in `lanes.globs`, but goes through links, as the job's own tools do."""

import os
import re
from collections.abc import Callable, Container
from fnmatch import fnmatchcase, translate
from functools import cache
from pathlib import Path

# Wildcards do not enter these. Tools write them while a job runs, which would keep it from ever being cached.
_DERIVED = (".git", ".lanes", ".nox", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
_PYTEST_DRAFT = "pytest-cache-files-"

# What is left of a glob in one folder, split at "/". After `**` there are several ways to go on.
Rests = frozenset[tuple[str, ...]]


class Walk:
    """Paths are as the glob spells them, from `root`. Those of folders end in "/". `without` holds absolute ones."""

    def __init__(self, root: Path, glob: str, without: Container[str] = ()) -> None:
        self.files: list[str] = []
        self.irregular: list[str] = []  # the files that are not plain ones, and the links that it went through
        self.folders: dict[str, Rests] = {}
        self._root = root
        self._without = without
        self._followed: set[tuple[str, Rests]] = set()
        # Globs only go down, but a patch or a fixture may lie outside the project.
        inside = re.sub(r"^(/|(\.\./)+)", "", glob)
        self._enter(glob.removesuffix(inside), _ways(("**",) if inside == "." else tuple(inside.split("/"))))

    def covers(self, folder: str, name: str, is_folder: bool) -> bool:
        """Whether a file of that name would match, or a folder could hold one that does."""
        rests = self.folders.get(folder, frozenset())
        return bool(_below(rests, name) if is_folder else _file_test(rests)(name))

    def _enter(self, folder: str, rests: Rests) -> None:
        try:
            with os.scandir(os.path.join(self._root, folder)) as listing:
                entries = {entry.name: entry for entry in listing}
        except (FileNotFoundError, NotADirectoryError):
            return
        self.folders[folder] = rests
        is_wanted = _file_test(rests)
        for name in sorted(entries):
            entry = entries[name]
            if (is_plain := entry.is_file(follow_symlinks=False)) or not os.path.isdir(entry):
                if is_wanted(name):
                    self.files.append(folder + name)
                    if not is_plain:
                        self.irregular.append(folder + name)
            elif entry.path not in self._without and (below := _below(rests, name)):
                if entry.is_symlink():
                    self.irregular.append(folder + name)
                    if (visit := (os.path.realpath(entry), below)) in self._followed:
                        continue
                    self._followed.add(visit)
                self._enter(f"{folder}{name}/", below)


def _ways(parts: tuple[str, ...]) -> Rests:
    """`**` may stand for no folder at all."""
    return frozenset([parts, *(_ways(parts[1:]) if parts[0] == "**" and parts[1:] else ())])


def _below(rests: Rests, folder: str) -> Rests:
    """A folder that the whole glob matches stands for its files."""
    is_derived = folder in _DERIVED or folder.startswith(_PYTEST_DRAFT)
    found: Rests = frozenset()
    for parts in rests:
        if parts[0] == folder or (not is_derived and fnmatchcase(folder, parts[0])):
            found |= _ways(parts if parts[0] == "**" else parts[1:] or ("**",))
    return found


@cache
def _file_test(rests: Rests) -> Callable[[str], object]:
    last = [parts[0] for parts in rests if len(parts) == 1]
    return re.compile("|".join(rf"{translate(part)}|{re.escape(part)}\Z" for part in last) or "(?!)").match
