"""Finds the files of the skills that a job's `agent.skills` names."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lanes.errors import JobError
from lanes.globs import require
from lanes.trajectory.assertion_files import SUFFIXES, find_files

SKILL_FILE = "SKILL.md"

_PRIVATE_NAME = re.compile(r"\.git|\.env(\.(?!(example|sample|template)$).+)?")  # These often hold secrets.
_RULES_KEY = re.compile(rb"""\btrajectory["']?\s*:""")


def find_skills(entries: Sequence[str], base: Path) -> dict[str, Path]:
    """Return the folder of each skill, by the skill's name.

    An entry, which is relative to `base`, is a skill's folder, its SKILL.md, or a folder of skills.
    """
    skills: dict[str, Path] = {}
    for entry in entries:
        path = Path(os.path.normpath(base / entry))
        if path.name == SKILL_FILE:
            path = path.parent
        folders = (
            [path] if (path / SKILL_FILE).is_file() else sorted(file.parent for file in path.glob(f"*/{SKILL_FILE}"))
        )
        if not folders:
            raise JobError(f"'skills' has {entry}, but there is no {SKILL_FILE} in that folder or in its subfolders.")
        for folder in folders:
            if skills.setdefault(folder.name, folder) != folder:
                raise JobError(f"'skills' has two skills named {folder.name}. Rename the folder of one.")
    return skills


def skill_files(folder: Path, withheld: Iterable[Path]) -> dict[str, Path]:
    """Return a skill's files by their paths in its folder, without those in or below the `withheld` paths.

    A skill's folder often holds its own evals, or is the whole project. The agent must not get the rules.
    """
    real_withheld = []
    for path in map(Path.resolve, withheld):
        if folder.resolve().is_relative_to(path):  # The skill is itself in a folder of rules.
            real_withheld += [Path(file).resolve() for file in find_files(str(path), path)]
        else:
            real_withheld.append(path)
    files = {}
    for name in require(folder, ["**"], "'skills'"):
        real = (folder / name).resolve()
        is_withheld = any(real.is_relative_to(path) for path in real_withheld) or _has_rules(real)
        if real.is_file() and not is_withheld and not any(map(_PRIVATE_NAME.fullmatch, Path(name).parts)):
            files[name] = real
    return files


def _has_rules(file: Path) -> bool:
    """Return whether a file holds trajectory rules, such as those of another job."""
    return file.suffix.lower() in SUFFIXES and file.is_file() and bool(_RULES_KEY.search(file.read_bytes()))
