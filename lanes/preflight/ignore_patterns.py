"""Reads, matches and writes the path patterns of `.gitignore` and `MANIFEST.in`.

A folder is always given as `parts`, the components of its path from the project's folder.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

STATE_FOLDER = ".lanes"


def read_or_empty(path: Path) -> str:
    """Return the text of a file, or "" if it cannot be read.

    A byte order mark is kept, because hatchling also takes it for a part of the first rule.
    """
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except OSError:
        return ""


def is_ignored(parts: Sequence[str], lines: Iterable[str]) -> bool:
    """Return whether these lines of a `.gitignore` exclude the folder. The last line that matches decides.

    Only the common forms of https://git-scm.com/docs/gitignore are understood. Any other form matches nothing, so
    Lanes then adds a rule that was not needed.
    """
    ignored = False
    for line in lines:
        pattern = line.rstrip().removeprefix("!")
        if pattern and not line.startswith("#") and _covers(pattern, parts):
            ignored = not line.startswith("!")
    return ignored


def may_reach(pattern: str, parts: Sequence[str]) -> bool:
    """Return whether a pattern that is relative to the project may match the folder, a parent of it or a file in it."""
    names = [name for name in pattern.split("/") if name not in ("", ".")]
    if "**" in names:
        names = names[: names.index("**")]
    return all(map(_name_matches, parts, names))


def gitignore_line(parts: Sequence[str]) -> str:
    """Return the `.gitignore` line that excludes the folder. The line for `.lanes` matches at any depth."""
    if parts[-1] == STATE_FOLDER:
        return f"{STATE_FOLDER}/"
    return f"/{literal_pattern(parts)}/"


def literal_pattern(parts: Sequence[str]) -> str:
    """Return a pattern that matches the folder's path, even if the path contains wildcard characters.

    A backslash or a line break cannot be quoted in the same way for every backend, so `?` stands in for each.
    """
    quoted = re.sub(r"[*?\[]", r"[\g<0>]", "/".join(parts))
    return re.sub(r"[\\\n\r]", "?", quoted)


def _covers(pattern: str, parts: Sequence[str]) -> bool:
    """Return whether one `.gitignore` pattern matches the folder or a folder above it."""
    matches_at_any_depth = pattern.startswith("**/") or "/" not in pattern.rstrip("/")
    pattern = pattern.removeprefix("**/").removesuffix("/**").removesuffix("/*")
    names = pattern.strip("/").split("/")
    for start in range(len(parts) if matches_at_any_depth else 1):
        remaining = parts[start:]
        if len(names) <= len(remaining) and all(map(_name_matches, remaining, names)):
            return True
    return False


def _name_matches(name: str, pattern: str) -> bool:
    """Return whether one path component matches a pattern with wildcards.

    `fnmatchcase` compiles a regular expression, and a usual `.gitignore` has dozens of patterns. To keep start-up
    fast, a plain text comparison rules out most of them first.
    """
    if "[" in pattern:
        literal_prefix = re.split(r"[*?\[]", pattern)[0]
        may_match = name.startswith(literal_prefix)
    else:
        literal_pieces = pattern.replace("?", "*").split("*")
        may_match = all(piece in name for piece in literal_pieces)
    return may_match and fnmatchcase(name, pattern)
