"""Lists the options of pytest and its plugins that decide which tests run.

Lanes itself uses this module too, so it must not import pytest.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable

# Each option's name in pytest's parsed arguments maps to its flag.
SELECTING_OPTIONS = {
    "keyword": "-k",
    "markexpr": "-m",
    "deselect": "--deselect",
    "ignore": "--ignore",
    "ignore_glob": "--ignore-glob",
    "file_or_dir": "",
    "lf": "--lf",
    "stepwise": "--sw",
    "stepwise_skip": "--sw-skip",
    "inifilename": "-c",
    "rootdir": "--rootdir",
    "confcutdir": "--confcutdir",
    "noconftest": "--noconftest",
    "override_ini": "-o",
    "plugins": "-p",
    "splits": "--splits",  # pytest-split
    "test-group": "--test-group",  # pytest-test-groups
    "num_shards": "--num-shards",  # pytest-shard
    "picked": "--picked",  # pytest-picked
    "testmon": "--testmon",  # pytest-testmon
}
# `-o` and `-p` select tests only with these values.
SELECTING_VALUES = {
    "-o": ("testpaths=", "python_files=", "python_classes=", "python_functions=", "norecursedirs=", "addopts="),
    "-p": ("no:python", "no:unittest", "no:doctest"),
}
# With one of these options, pytest shows something and runs no test. Each name in its parsed arguments maps to flags.
LISTING_OPTIONS = {
    "collectonly": ("--co", "--collect-only", "--collectonly"),
    "showfixtures": ("--fixtures", "--funcargs"),
    "show_fixtures_per_test": ("--fixtures-per-test",),
    "setuponly": ("--setup-only", "--setuponly"),
    "setupplan": ("--setup-plan", "--setupplan"),
    "cacheshow": ("--cache-show",),
    "markers": ("--markers",),
    "help": ("-h", "--help"),
    "version": ("-V", "--version"),
}
LISTING_FLAGS = frozenset(flag for flags in LISTING_OPTIONS.values() for flag in flags)
_OTHER_SPELLINGS = {"--last-failed", "--stepwise", "--stepwise-skip", "--config-file"}
# The path that follows one of these flags does not name tests.
_FLAGS_WITH_A_PATH = {"--cov", "--cov-config", "--junitxml", "--junit-xml", "--basetemp", "--log-file", "--html"}


def only_lists(arguments: Iterable[str]) -> bool:
    """Return whether the arguments make pytest show something, as `--collect-only` or `-h` does, and run no test."""
    return any(word.startswith("-") and _split_option(word)[0] in LISTING_FLAGS for word in arguments)


def may_select_tests(addopts: str, folder: str) -> bool:
    """Return whether a value of $PYTEST_ADDOPTS may change which tests run.

    It may if it holds an option such as `-k` or `--collect-only`, names a path that exists from `folder`, or cannot be
    parsed.

    This is for jobs without the plugin, where pytest's own parser cannot be asked.
    """
    try:
        words = shlex.split(addopts)
    except ValueError:
        return True
    flags = {*SELECTING_OPTIONS.values(), *_OTHER_SPELLINGS, *LISTING_FLAGS}
    for index, word in enumerate(words):
        if word.startswith("-"):
            flag, value = _split_option(word)
            if not value and index + 1 < len(words):
                value = words[index + 1]
            if flag in flags and value.startswith(SELECTING_VALUES.get(flag, "")):
                return True
        elif index > 0 and words[index - 1] in _FLAGS_WITH_A_PATH:
            continue
        elif word and os.path.exists(os.path.join(folder, word.partition("::")[0])):
            return True
    return False


def _split_option(word: str) -> tuple[str, str]:
    """Return the flag and any attached value of a word such as `--deselect=a`, `-kname` or `-xk`."""
    if word.startswith("--"):
        flag, _, value = word.replace("--override-ini", "-o").partition("=")
        return flag, value
    cluster = word[1:].lstrip("qvxsl")  # These flags take no value, so another flag may follow them.
    return f"-{cluster[:1]}", cluster[1:]
