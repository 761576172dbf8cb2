"""Reads those of pytest's options that matter for the reuse of results."""

from __future__ import annotations

import os

import pytest

# With one of these options, whether a test is selected depends on the tests of other files or on earlier runs.
_OPTIONS_THAT_SEE_ALL_FILES = {
    "lf": "--lf",
    "stepwise": "--sw",
    "testmon": "--testmon",
    "splits": "--splits",
    "test-group": "--test-group",
}


def option_that_needs_all_tests(config: pytest.Config) -> str | None:
    """Return the flag of an option that would give another result if some test files did not run."""
    for name, flag in _OPTIONS_THAT_SEE_ALL_FILES.items():
        if config.getoption(name, None):
            return flag
    return "--max-warnings" if _limits_warnings(config) else None


def _limits_warnings(config: pytest.Config) -> bool:
    try:
        return config.getoption("max_warnings") is not None or config.getini("max_warnings") not in ("", None)
    except ValueError:  # Older releases of pytest have no such setting.
        return False


def option_paths(config: pytest.Config) -> set[str]:
    """Return the path that the value of each option would stand for."""
    values = vars(config.option).values()
    paths = {os.path.join(config.invocation_params.dir, value) for value in values if isinstance(value, str)}
    return paths.union(map(os.path.normpath, paths))
