"""Tells the project's own source files from those of Python and of installed packages.

Lanes itself uses this module too, so it must not import pytest.
"""

from __future__ import annotations

import re
from os.path import join, normpath  # These are bound now, because a test may replace them.

# An environment, or a whole Python, may lie inside the project's folder.
_INSTALLED = re.compile(r"(?:^|/)(?:site-packages|dist-packages|lib(?:64)?/(?:python|pypy)3[.\d]*t?)/")


def project_path(filename: str, root: str) -> str:
    """Return a frame's file relative to pytest's rootdir `root`, or "" if it is not one of the project's files."""
    inside = join(root, "")
    path = normpath(filename)
    if not path.startswith(inside) or _INSTALLED.search(path[len(inside) :]):
        return ""
    return path[len(inside) :]
