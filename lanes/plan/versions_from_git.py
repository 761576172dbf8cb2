"""Recognises a Python project whose build takes its version from git's tags."""

import re
from pathlib import Path

from lanes.plan.sharing.script_files import read_script

_BUILD_SETTINGS_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_BUILD_PLUGINS = (
    r"setuptools.scm|use_scm_version|hatch.vcs|versioneer|versioningit|dunamai|(dynamic|git).versioning|flit.scm"
    r"""|\bpbr\b|source\s*=\s*["']scm"""
)


def takes_version_from_git(folder: Path) -> bool:
    """Return whether the build settings in the folder name a plugin such as setuptools-scm."""
    return any(re.search(_BUILD_PLUGINS, read_script(folder / name)) for name in _BUILD_SETTINGS_FILES)
