"""Finds the file and line of a failure in the repository, wherever the job had its copy of it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from lanes.results import Case

_PLACE = re.compile(
    r"""File\ "([^"\n]+)",\ line\ ([1-9]\d{0,8})                        # Python
      | (?<![^\s("']) (?:file://)? ([^\s("':]+\.\w+) : ([1-9]\d{0,8})  # most others""",
    re.VERBOSE,
)
_INSTALLED = frozenset({"site-packages", "dist-packages", "node_modules"})
_MAX_TRACE_LENGTH = 20_000


class Checkout:
    def __init__(self, root: Path, workspace: Path) -> None:
        self._root = root.resolve()
        self._workspace = workspace.resolve()
        self._find = cache(self._search)  # a thousand tracebacks name the same few files

    def locate(self, case: Case) -> tuple[str, int]:
        """Where it failed in the test's own file, else where the test begins, else the first file that it names."""
        places = [(file, line) for named, line in _places(case) if (file := self._find(named))]
        if own := self._find(case.file):
            return own, next((line for file, line in places if file == own), case.line or 1)
        return places[0] if places else ("", 0)

    def _search(self, named: str) -> str:
        """The file's path in the repository, or nothing."""
        path = PurePosixPath(os.path.normpath(named))
        if not named or not _INSTALLED.isdisjoint(path.parts):
            return ""
        # An absolute path may start with a container's or a copy's folder. A bare name would match too much.
        starts = range(len(path.parts) - 1) if path.is_absolute() else [0]
        candidates = [self._root.joinpath(*path.parts[start:]) for start in starts]
        for candidate in candidates:
            if os.path.isfile(candidate) and (real := candidate.resolve()).is_relative_to(self._workspace):
                return real.relative_to(self._workspace).as_posix()
        # A job with a `cwd`, and Go or Java anywhere, name only the end of the path.
        matches = [file for file in self._tracked.get(path.name, []) if file.endswith(f"/{path}")]
        return matches[0] if len(matches) == 1 else ""

    @cached_property
    def _tracked(self) -> dict[str, list[str]]:
        import subprocess

        try:
            listed = subprocess.run(["git", "ls-files", "-z"], cwd=self._workspace, capture_output=True).stdout
        except OSError:
            return {}
        by_name = defaultdict(list)
        for file in os.fsdecode(listed).split("\0"):
            by_name[file.rpartition("/")[2]].append(file)
        return by_name


def _places(case: Case) -> Iterator[tuple[str, int]]:
    for found in _PLACE.finditer(f"{case.details[:_MAX_TRACE_LENGTH]}\n{case.details[-_MAX_TRACE_LENGTH:]}"):
        yield (found[1], int(found[2])) if found[1] else (found[3], int(found[4]))
