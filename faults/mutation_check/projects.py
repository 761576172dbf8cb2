"""Lists the real projects that are mutated, and makes checkouts of them."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.source_packages import commit_all, fetch_source


class Project(NamedTuple):
    """A release on PyPI whose tests take less than a second, need only pytest, and use no network."""

    name: str
    version: str
    import_root: str  # This folder is on PYTHONPATH, so the project is not installed.
    tests: str  # The main folder of tests.
    options: tuple[str, ...] = ()
    data_files: tuple[str, ...] = ()  # Globs for the files, other than Python's, that its tests read.
    standard_modules: tuple[str, ...] = ()  # Its tests import these, and pytest does not.

    @property
    def arguments(self) -> list[str]:
        """The arguments of every call of pytest. `addopts` is cleared because it can turn pytest-testmon off."""
        return ["-q", "--tb=native", "-o", "addopts=", *self.options]


PROJECTS = (
    # It has a conftest.py, data files and subprocesses. The ignored tests assert times, so a busy machine fails them.
    Project("sqlparse", "0.6.1", ".", "tests", ("--ignore=tests/test_dos_prevention.py",), ("tests/files/*.sql",)),
    # It has doctests, tests inside its package, an import hook, and a version that it reads from its metadata.
    Project(
        "toolz",
        "1.2.0",
        ".",
        "toolz/tests",
        ("--doctest-modules",),
        ("toolz.egg-info/PKG-INFO",),
        ("fractions", "multiprocessing", "pickle"),
    ),
    # It has threads, subtests, and unittest classes that inherit their tests from a shared module.
    Project("cachetools", "8.0.5", "src", "tests", standard_modules=("pickle",)),
)

# Each project's name maps to a file and the text that is added to it. cachetools evicts at random, so without a seed a
# mutant would fail only in some runs.
_SEED_EACH_TEST = "\nimport random, unittest\nunittest.TestCase.setUp = lambda _: random.seed(0)\n"
ADDITIONS = {"cachetools": ("tests/__init__.py", _SEED_EACH_TEST)}


def project_of(seed: int) -> Project:
    return PROJECTS[seed % len(PROJECTS)]


class Checkout:
    """A git repository with a project's source, in which files can be changed for a while."""

    def __init__(self, project: Project, folder: Path) -> None:
        self.project = project
        self.root = fetch_source(project.name, project.version, folder)
        self.import_root = self.root / project.import_root
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LC_ALL": "C.UTF-8", "PYTHONHASHSEED": "0"}
        if project.name in ADDITIONS:
            name, text = ADDITIONS[project.name]
            with open(self.root / name, "a", encoding="utf-8") as file:
                file.write(text)
        commit_all(self.root)

    @contextmanager
    def changed(
        self, contents: Mapping[str, bytes | None], *, keep_times: bool = False, drop_bytecode: bool = False
    ) -> Iterator[None]:
        """Give files new contents, or delete those whose content is None, until the end of the block.

        With `keep_times` an edited file keeps its modification time, so Python may take old bytecode for current.
        """
        paths = {self.root / name: content for name, content in contents.items()}
        originals = {path: path.read_bytes() if path.exists() else None for path in paths}
        new_folders = {path.parent for path in paths if not path.parent.exists()}
        for path, content in paths.items():
            _replace(path, content, keep_times, drop_bytecode)
        try:
            yield
        finally:
            for path, content in originals.items():
                _replace(path, content, keep_times, drop_bytecode)
            for folder in new_folders:
                shutil.rmtree(folder)


def _replace(path: Path, content: bytes | None, keep_times: bool, drop_bytecode: bool) -> None:
    before = path.stat() if path.exists() else None
    if content is None:
        path.unlink()
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        if before and keep_times:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    if drop_bytecode:
        for bytecode in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            bytecode.unlink()
