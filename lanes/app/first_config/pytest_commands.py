"""Tells whether a command runs tests with pytest in such a way that its job can have `suite: pytest`."""

import os
import re
from collections.abc import Sequence

from lanes.injected.pytest_options import LISTING_FLAGS
from lanes.plan.sharing.shell_words import split_commands

_PYTEST = ("pytest", "py.test")
_WRAPPERS = ("env", "time", "exec", "xvfb-run", "timeout", "dbus-run-session")
# After one of these options of `uv run`, the word pytest names a package or a group and not the program.
_OPTIONS_WITH_A_NAME = ("--with", "-w", "--group", "--only-group", "--extra", "--package")


def script_runs_pytest(script: str) -> bool:
    """Return whether one of the commands in the shell text runs pytest."""
    return any(map(runs_pytest, split_commands(script)))


def runs_pytest(words: Sequence[str]) -> bool:
    """Return whether the command runs tests, as `pytest`, `coverage run -m pytest` and `uv run pytest` do."""
    for index, word in enumerate(words):
        before = [earlier for earlier in words[:index] if not re.match(r"\w+=", earlier)]
        if word == "-mpytest":
            before.append("-m")
        elif os.path.basename(word) not in _PYTEST:
            continue
        if _starts_next_word(before):
            return LISTING_FLAGS.isdisjoint(words[index:])
    return False


def _starts_next_word(words: list[str]) -> bool:
    """Return whether the word after these is run as a program or a module, with Lanes' plugin able to load."""
    if not words:
        return True
    if words[0] in ("-", "!", "echo"):  # In tox, the first two mean that the command may fail.
        return False
    if words[-1] in ("-m", "--module"):
        return not any(re.fullmatch(r"-[a-zA-Z]*[IE][a-zA-Z]*", word) for word in words)
    if words[-1] in _OPTIONS_WITH_A_NAME or "install" in words:
        return False
    return "run" in words or os.path.basename(words[0]) in _WRAPPERS
