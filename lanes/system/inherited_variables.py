"""Inherited variables that would change what a job runs, or where."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

# Nox reads these as if they were flags, and would silently run fewer or other variants.
NOX_SELECTORS = frozenset({"NOXSESSION", "NOXPYTHON", "NOXEXTRAPYTHON", "NOXFORCEPYTHON", "NOX_PARALLEL"})

# Git sets these for its hooks. They would point every call of git at the hook's repository.
GIT_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")

# CI servers carry a token in git's GIT_CONFIG_ variables.
_NAMES = frozenset({*NOX_SELECTORS, *GIT_REDIRECTS, "GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT"})
_PREFIXES = ("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_", "LANES_")


def is_inherited(name: str) -> bool:
    return not (name in _NAMES or name.startswith(_PREFIXES))


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Return whether a variable is among the names and globs of a key such as `pass_env`."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def is_on(value: str | None) -> bool:
    return (value or "").strip().lower() not in ("", "0", "false", "no", "off")
