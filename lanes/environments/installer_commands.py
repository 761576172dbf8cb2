"""Recognises the commands that install packages into the active Python environment."""

import os
from collections.abc import Sequence

_SUBCOMMANDS = {
    "pip": ("install", "uninstall", "sync"),  # This also covers `uv pip`.
    "uv": ("sync",),
    "poetry": ("install", "sync"),
    "pdm": ("install", "sync"),
    "flit": ("install",),
    "maturin": ("develop",),
    "setup.py": ("install", "develop"),
}
_OPTIONS_THAT_INSTALL_NOTHING = {"--dry-run", "--check", "--script"}
_INEXACT_OPTIONS = {"--inexact", "--no-exact", "--no-cache"}  # With the last, uv may keep an outdated editable build.


def is_installer(argv: Sequence[str]) -> bool:
    """Return whether the command is an installer, such as `python -m pip install six`, and does nothing else."""
    words = [word for word in argv if not word.startswith("-")]
    programs = [os.path.basename(word).rstrip("0123456789.") for word in words[:3]]
    if programs[:1] in (["python"], ["pypy"]) or programs[:2] == ["uv", "pip"]:
        words, programs = words[1:], programs[1:]
    if programs[:1] == ["pip-sync"]:
        return True
    return len(words) > 1 and words[1] in _SUBCOMMANDS.get(programs[0], ())


def is_sync(argv: Sequence[str]) -> bool:
    """Return whether the command is a `uv sync` that installs into a project's environment."""
    is_uv = len(argv) > 1 and os.path.basename(argv[0]) == "uv"
    return is_uv and argv[1] == "sync" and _OPTIONS_THAT_INSTALL_NOTHING.isdisjoint(argv)


def is_exact_sync(argv: Sequence[str]) -> bool:
    """Return whether the command is a `uv sync` that leaves exactly the locked packages, whatever was there before."""
    return is_sync(argv) and _INEXACT_OPTIONS.isdisjoint(argv)
