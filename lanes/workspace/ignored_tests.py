"""Finds the test files that git ignores, so that a copy of the project gets them too.

A test runner does not read `.gitignore`, so it would run these tests in the checkout.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path

from lanes.glob_walk import Walk

# pytest's defaults: https://docs.pytest.org/en/stable/reference/reference.html#confval-norecursedirs
_PYTHON_FILES = ("test_*.py", "*_test.py")
_NORECURSEDIRS = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")
# These hold installed packages and caches. Bazel's links only repeat the project's files, and a folder in their place
# would keep Bazel from creating them.
_NEVER_SEARCHED = ("node_modules", "site-packages", "__pycache__", ".lanes", ".tox", ".nox", "bazel-*")

# These match the test files of go test, Jest, Vitest, node, Django, Maven, Gradle, RSpec, minitest, PHPUnit, ExUnit,
# Dart and Bats.
_OTHER_TEST_FILE = (
    r".*(_test\.(go|rb|exs|dart)|[._-](test|spec)\.[cm]?[jt]sx?|Tests?\.(java|kt|php)|_spec\.rb|\.bats)|tests\.py"
)
_OTHER_TEST_FOLDER = r"(.*/)?(__tests__/.*\.[cm]?[jt]sx?|tests/[^/]*\.rs)"
# Those tools keep dependencies and compiled tests in these folders. A stale compiled file could hide a patch's effect.
_OTHER_OUTPUT = frozenset(
    {"vendor", "deps", "bower_components", "target", "out", "_build", "bin", "obj", "coverage", "lib", "esm", "cjs"}
)
_INI_SECTIONS = {"pytest.ini": "pytest", ".pytest.ini": "pytest", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}
_TOML_FILES = ("pyproject.toml", "pytest.toml", ".pytest.toml")


def pytest_patterns(folders: Iterable[Path]) -> list[str]:
    """Return the patterns for the names of pytest's files: its defaults, and any `python_files` set in `folders`."""
    patterns = [*_PYTHON_FILES, "conftest.py"]
    for folder in folders:
        patterns += [pattern.rpartition("/")[2] for pattern in _pytest_setting(folder, "python_files")]
    return patterns


def _pytest_setting(folder: Path, key: str) -> Iterator[str]:
    """Yield the values of a pytest setting from each config file in `folder`.

    A file that cannot be parsed is skipped, because pytest will report it.
    """
    import configparser
    import tomllib

    for name, section in _INI_SECTIONS.items():
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        with suppress(configparser.Error, ValueError):
            parser.read(folder / name, encoding="utf-8")
            yield from parser.get(section, key).split()
    for name in _TOML_FILES:
        with suppress(OSError, ValueError, LookupError, AttributeError):
            document = tomllib.loads((folder / name).read_text("utf-8"))
            table = document.get("tool", document)["pytest"]
            value = table.get("ini_options", table)[key]
            if isinstance(value, list):
                yield from map(str, value)
            else:
                yield from str(value).split()


def is_test_file(path: str, patterns: Sequence[str] = _PYTHON_FILES) -> bool:
    """Return whether a common test runner would take the file for a test. `patterns` are pytest's `python_files`."""
    name = path.rpartition("/")[2]
    if _matches_any(name, patterns):
        return True
    return bool(re.fullmatch(_OTHER_TEST_FILE, name) or re.fullmatch(_OTHER_TEST_FOLDER, path))


def ignored_tests(top: Path, ignored: Iterable[str], patterns: Sequence[str], project: Path | None = None) -> list[str]:
    """Return the test files among the git-`ignored` files and folders. All paths are relative to `top`.

    For a test in an ignored folder, the other files of its folder are returned too, because it is likely to import or
    read them. The pytest configuration in the folder `project` can widen the search.
    """
    project = project or top
    testpaths = []
    for pattern in _pytest_setting(project, "testpaths"):  # pytest expands these with the same `glob` call.
        testpaths += [os.path.relpath(project / path, top) for path in glob(pattern, root_dir=project, recursive=True)]
    # With `testpaths`, pytest does not search the rest of the project, whatever `norecursedirs` allows.
    norecursedirs = [] if testpaths else list(_pytest_setting(project, "norecursedirs"))
    skipped = (*_NEVER_SEARCHED, *(norecursedirs or _NORECURSEDIRS))

    def is_skipped(folder: str) -> bool:
        return _matches_any(folder, skipped)

    tests = []
    for name in ignored:
        if not os.path.isdir(top / name):
            if is_test_file(name, patterns):
                tests.append(name)
            continue
        searched = [path for path in testpaths if f"{path}/".startswith(f"{name}/")]
        if not is_skipped(name.rpartition("/")[2]):
            searched.append(name)
        for folder in searched:
            with suppress(PermissionError):  # A test runner could not search this folder either.
                files = [f"{folder}/{file}" for file in Walk(top / folder, "**", skip=is_skipped).files]
                tests += _tests_and_siblings(files, patterns, only_pytest=os.path.basename(name) in _OTHER_OUTPUT)
    return tests


def _tests_and_siblings(files: Sequence[str], patterns: Sequence[str], only_pytest: bool) -> list[str]:
    """Return those of the files that are tests, or that are in the same folder as a test."""
    folders_with_tests = set()
    for file in files:
        folder, name = os.path.split(file)
        is_test = _matches_any(name, patterns) if only_pytest else is_test_file(file, patterns)
        if is_test:
            folders_with_tests.add(folder)
    return [file for file in files if os.path.dirname(file) in folders_with_tests]


def _matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
