"""Detects when `$PYTEST_ADDOPTS` or pytest's cache, and not only the committed files, has chosen which tests run.

A run that such a selection has narrowed does not prove the whole suite, so Lanes names the selection in its result.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from typing import Any

import pytest

from .pytest_options import SELECTING_OPTIONS, SELECTING_VALUES


def narrowed_by(config: pytest.Config, inherited_addopts: str, has_deselected: bool) -> list[str]:
    """Return a phrase, such as "pytest's --lf cache", for each way that $PYTEST_ADDOPTS or the cache selects tests.

    `inherited_addopts` is the $PYTEST_ADDOPTS that the job got from its caller. The job may have replaced it since.
    """
    descriptions = []
    options = []
    if inherited_addopts and inherited_addopts in os.environ.get("PYTEST_ADDOPTS", ""):
        options = list(_selecting_options(config, shlex.split(inherited_addopts), has_deselected))
    if options:
        descriptions.append(f"$PYTEST_ADDOPTS ({' '.join(options)})")
    for flag in _selecting_caches(config):
        if flag not in options:
            descriptions.append(f"pytest's {flag} cache")
    return descriptions


def _selecting_options(config: pytest.Config, arguments: list[str], has_deselected: bool) -> Iterator[str]:
    """Yield each option among `arguments` that selects tests, with its value, such as `-k slow`."""
    # Only pytest's own parser knows which options take a value. It has no public name.
    parser = config._parser
    given = vars(parser.parse_known_args(arguments))
    defaults = vars(parser.parse_known_args([]))
    flags = dict(SELECTING_OPTIONS)
    if has_deselected and not any(config.getoption(name, None) for name in ("keyword", "markexpr", "deselect")):
        # A hook has left tests out, and it may have done so for an option that a conftest.py defines.
        for option in parser._anonymous.options:
            flags[option.dest] = option.names()[0]
    for name, flag in flags.items():
        value = given.get(name)
        if value == defaults.get(name):
            continue
        if isinstance(value, list):
            prefixes = SELECTING_VALUES.get(flag, "")
            for member in value:
                if str(member).startswith(prefixes):
                    yield _format_option(flag, member)
        elif value == config.getoption(name, None):  # Otherwise, the job's own command line overrides it.
            yield _format_option(flag, value)


def _format_option(flag: str, value: object) -> str:
    if isinstance(value, bool):
        return flag
    # The value is not quoted, because an escaped secret would get past the masking.
    return f"{flag} {value}".strip()


def _selecting_caches(config: pytest.Config) -> Iterator[str]:
    """Yield `--lf` and `--sw`, each only if it is on and would leave tests out, given what pytest's cache holds."""
    cache: Any = getattr(config, "cache", None)
    if cache is None:
        return
    if config.getoption("lf", None):
        runs_none_by_default = config.getoption("last_failed_no_failures") == "none"
        if runs_none_by_default or cache.get("cache/lastfailed", None):
            yield "--lf"
    if config.getoption("stepwise", None) and not config.getoption("stepwise_reset", None):
        last_failed = cache.get("cache/stepwise", None)
        if isinstance(last_failed, dict):  # Older releases of pytest store only the id.
            last_failed = last_failed.get("last_failed")
        if last_failed:
            yield "--sw"
