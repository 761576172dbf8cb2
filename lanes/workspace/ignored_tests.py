"""Finds the tests that git ignores. A test runner does not read `.gitignore`, so a copy must have them too."""

import configparser
import os
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from lanes.globs import Walk

# pytest's defaults: https://docs.pytest.org/en/stable/reference/reference.html#confval-norecursedirs
_PYTHON_FILES = ("test_*.py", "*_test.py")
_NOT_SEARCHED = ("_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}", "__pycache__", "site-packages")
_INI_SECTIONS = {"pytest.ini": "pytest", ".pytest.ini": "pytest", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}
_TOML_FILES = ("pyproject.toml", "pytest.toml", ".pytest.toml")


def pytest_patterns(folders: Iterable[Path]) -> list[str]:
    """Return the patterns for the names of pytest's files: its defaults, and any `python_files` set in `folders`."""
    patterns = [*_PYTHON_FILES, "conftest.py"]
    for folder in folders:
        for value in _python_files_settings(folder):
            words = value if isinstance(value, list) else str(value).split()
            patterns += [str(word).rpartition("/")[2] for word in words]
    return patterns


def _python_files_settings(folder: Path) -> Iterator[object]:
    """A file that cannot be parsed is passed over, because pytest itself will report it."""
    for name, section in _INI_SECTIONS.items():
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        with suppress(configparser.Error, ValueError):
            parser.read(folder / name, encoding="utf-8")
            yield parser.get(section, "python_files")
    for name in _TOML_FILES:
        with suppress(OSError, ValueError, LookupError, AttributeError):
            document = tomllib.loads((folder / name).read_text("utf-8"))
            table = document.get("tool", document)["pytest"]
            yield table.get("ini_options", table)["python_files"]


def ignored_tests(top: Path, ignored: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Return the files that pytest would collect from the `ignored` files and folders, which are paths from `top`.

    A test in an ignored folder brings the files beside it, which it is likely to import or read.
    """

    def is_test(name: str) -> bool:
        return any(fnmatchcase(name.rpartition("/")[2], pattern) for pattern in patterns)

    found = []
    for name in ignored:
        if not os.path.isdir(top / name):
            if is_test(name):
                found.append(name)
        elif not _is_not_searched(name.rpartition("/")[2]):
            with suppress(PermissionError):  # such as a database's folder, which pytest could not search either
                files = Walk(top / name, "**", skip=_is_not_searched).files
                folders = {os.path.dirname(file) for file in files if is_test(file)}
                found += [f"{name}/{file}" for file in files if os.path.dirname(file) in folders]
    return found


def _is_not_searched(folder: str) -> bool:
    # Bazel's links only repeat the project's files, and a folder in their place would keep Bazel from making them.
    return folder.startswith((".", "bazel-")) or folder.endswith(".egg") or folder in _NOT_SEARCHED
