"""Tells the project's own source files from those of Python and of installed packages.

Lanes itself uses this module too, so it must not import pytest.
"""

from __future__ import annotations

from os.path import isdir, isfile, join, normpath  # These are bound now, because a test may replace them.

from .python_calls import LIBRARY_FOLDER

_OWN_PACKAGES = (__name__.partition(".")[0], "sitecustomize")  # Lanes' coverage hook runs under the second name.
# These packages belong to the machinery that runs the tests, even in a project that develops one of them.
RUNNER_PACKAGES = frozenset(
    ("pytest", "_pytest", "pluggy", "xdist", "coverage", "pytest_cov", "syrupy", "subprocess", *_OWN_PACKAGES)
)


def project_path(filename: str, root: str) -> str:
    """Return a frame's file relative to pytest's rootdir `root`, or "" if it is not one of the project's files."""
    inside = join(root, "")
    path = normpath(filename)
    # An environment, or a whole Python, may lie inside the project's folder.
    if not path.startswith(inside) or LIBRARY_FOLDER.search(path[len(inside) :]):
        return ""
    return path[len(inside) :]


def is_project_code(file: str, module: str, root: str) -> bool:
    """Return whether a module's file is the project's, which may also be installed in the environment."""
    package = module.partition(".")[0]
    if file.startswith("<") or package in RUNNER_PACKAGES:
        return False
    if not LIBRARY_FOLDER.search(normpath(file)):
        return True
    sources = (join(root, folder, package) for folder in ("", "src"))
    return package != "__main__" and any(isdir(path) or isfile(f"{path}.py") for path in sources)
