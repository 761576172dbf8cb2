"""Decides which of the caller's environment variables a job must not inherit, and reads on/off variables."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

# Nox reads these variables as if they were flags, and would silently run fewer or other variants.
NOX_SELECTORS = frozenset({"NOXSESSION", "NOXPYTHON", "NOXEXTRAPYTHON", "NOXFORCEPYTHON", "NOX_PARALLEL"})

# Git sets these variables for its hooks. They would point every call of git at the hook's repository.
GIT_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")

# The GIT_CONFIG_ variables are withheld too, because CI servers pass a token to git in them.
_WITHHELD_NAMES = frozenset({*NOX_SELECTORS, *GIT_REDIRECTS, "GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT"})
_WITHHELD_PREFIXES = ("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_", "LANES_")


def is_inherited(name: str) -> bool:
    """Return whether a job may inherit this variable from the process that started Lanes."""
    return not (name in _WITHHELD_NAMES or name.startswith(_WITHHELD_PREFIXES))


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Return whether a variable's name matches one of the names or globs in `patterns`, such as a job's `pass_env`."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def is_on(value: str | None) -> bool:
    """Return whether a variable's value turns something on. Unset, empty, "0", "false", "no" and "off" do not."""
    return (value or "").strip().lower() not in ("", "0", "false", "no", "off")
