"""The options of pytest and its plugins that decide which tests run. This module does not import pytest."""

from __future__ import annotations

import os
import shlex
from itertools import zip_longest

# Each flag, by its name in pytest's namespace.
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
# With one of these flags, pytest shows the tests or their fixtures, and runs none.
LISTING_FLAGS = frozenset(
    {"--co", "--collect-only", "--collectonly", "--fixtures", "--fixtures-per-test", "--setup-only", "--setup-plan"}
)
_OTHER_SPELLINGS = {"--last-failed", "--stepwise", "--stepwise-skip", "--config-file"}
_TAKE_A_PATH = {"--cov", "--cov-config", "--junitxml", "--junit-xml", "--basetemp", "--log-file", "--html"}


def may_select_tests(addopts: str, folder: str) -> bool:
    """Return whether a value of $PYTEST_ADDOPTS holds such an option, or names tests below `folder`.

    This is for jobs without the plugin, where pytest's own parser cannot be asked.
    """
    try:
        words = shlex.split(addopts)
    except ValueError:
        return True
    flags = {*SELECTING_OPTIONS.values(), *_OTHER_SPELLINGS, *LISTING_FLAGS}
    for previous, word, following in zip_longest(["", *words[:-1]], words, words[1:], fillvalue=""):
        if word.startswith("--"):
            flag, _, value = word.replace("--override-ini", "-o").partition("=")
        elif word.startswith("-"):
            cluster = word[1:].lstrip("qvxsl")  # These flags take no value, so another may follow, as in -xk.
            flag, value = f"-{cluster[:1]}", cluster[1:]
        elif word and previous not in _TAKE_A_PATH and os.path.exists(os.path.join(folder, word.partition("::")[0])):
            return True
        else:
            continue
        if flag in flags and (value or following).startswith(SELECTING_VALUES.get(flag, "")):
            return True
    return False
