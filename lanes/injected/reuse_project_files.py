"""Tells the project's own Python files from those of Python and of other packages."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .python_calls import PACKAGE_FOLDERS, is_in_standard_library
from .reuse_places import Places
from .unpatched_os import os


def distributions() -> Iterator[Path]:
    """Yield the metadata folder of each distribution on the import path."""
    for entry in sys.path:
        with suppress(OSError):
            for name in sorted(os.listdir(entry or ".")):
                if name.endswith((".dist-info", ".egg-info")):
                    yield Path(entry, name)


def is_local(distribution: Path) -> bool:
    """Return whether a distribution was installed from a folder or a file, as Nox, tox and uv install the project.

    https://packaging.python.org/en/latest/specifications/direct-url/ defines the file that says so. conda's packages
    have that file too, from the machine that built them.
    """
    try:
        url = json.loads((distribution / "direct_url.json").read_bytes())["url"]
        return bool(url.startswith("file:")) and b"conda" not in (distribution / "INSTALLER").read_bytes()
    except (OSError, ValueError, KeyError):
        return False


class ProjectFiles:
    """Knows which files are the project's. A test depends on the functions that it runs in those, and on all of others.

    So a wrong answer only changes how many tests run again.
    """

    def __init__(self, places: Places) -> None:
        self._places = places
        self._installed: set[str] = set()
        found = list(distributions())
        # Packages may be installed in a folder with any name, as with `pip install --target`.
        with_pytest = [f"{path.parent}{os.sep}" for path in found if path.match("pytest-*.dist-info")]
        self._package_folders = (*PACKAGE_FOLDERS, *with_pytest)
        for distribution in filter(is_local, found):
            with suppress(OSError), open(distribution / "RECORD", encoding="utf-8", newline="") as record:
                self._installed.update(str(distribution.parent / row[0]) for row in csv.reader(record) if row)

    def includes(self, path: str) -> bool:
        if not path.endswith(".py") or not os.path.isabs(path) or is_in_standard_library(path):
            return False
        if any(folder in path for folder in self._package_folders):
            return path in self._installed
        return self._places.is_input(path)

    def defines(self, function: object) -> bool:
        code = getattr(function, "__code__", None)
        return code is not None and self.includes(code.co_filename)
