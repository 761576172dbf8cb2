"""Finds the file and line of a test failure in the repository, even if the job ran in a container or a copy."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from lanes.errors import JobError
from lanes.results import Case

_FILE_AND_LINE = re.compile(
    r"""File\ "([^"\n]+)",\ line\ ([1-9]\d{0,8})                        # Python's File "a.py", line 3
      | (?<![^\s("']) (?:file://)? ([^\s("':]+\.\w+) : ([1-9]\d{0,8})  # most other tools' a.js:3""",
    re.VERBOSE,
)
_THIRD_PARTY_FOLDERS = frozenset({"site-packages", "dist-packages", "node_modules"})
_MAX_TRACE_LENGTH = 20_000  # Only this many characters at each end of a traceback are searched.


class SourceLocator:
    """Maps the paths in test failures to files of the repository.

    `root` is the project's root, where relative paths start. `workspace` is the top of the repository.
    """

    def __init__(self, root: Path, workspace: Path) -> None:
        self._root = root.resolve()
        self._workspace = workspace.resolve()
        # The results are cached because many tracebacks name the same few files.
        self._repository_path = cache(self._find_repository_path)

    def locate(self, case: Case) -> tuple[str, int]:
        """Return the file and line to annotate for a failed test, or ("", 0) if none is in the repository.

        The location is the first of these that is known:
        1. the case's own file and line, if the traceback mentions that place, as it does for pytest's failing line;
        2. the first place in the case's file that the traceback mentions;
        3. the case's own file and line, which for most runners is where the test begins;
        4. the first place in any file of the repository that the traceback mentions.
        """
        locations = []
        for reported_path, line in _traceback_locations(case.details):
            if file := self._repository_path(reported_path):
                locations.append((file, line))
        test_file = self._repository_path(case.file)
        if not test_file:
            return locations[0] if locations else ("", 0)
        if case.line and (test_file, case.line) in locations:
            return test_file, case.line
        for file, line in locations:
            if file == test_file:
                return file, line
        return test_file, case.line or 1

    def _find_repository_path(self, reported_path: str) -> str:
        """Convert a path from a test report to the file's path from the top of the repository.

        Return "" for a file of an installed package, and if no file or several files of the repository match.
        """
        path = PurePosixPath(os.path.normpath(reported_path))
        if not reported_path or not _THIRD_PARTY_FOLDERS.isdisjoint(path.parts):
            return ""
        # An absolute path may start with the folder of a container or a copy, so its leading parts are dropped one
        # by one. The file name alone is not tried, because it could match an unrelated file.
        starts = range(len(path.parts) - 1) if path.is_absolute() else [0]
        for start in starts:
            candidate = self._root.joinpath(*path.parts[start:])
            if not os.path.isfile(candidate):
                continue
            resolved = candidate.resolve()
            if resolved.is_relative_to(self._workspace):
                return resolved.relative_to(self._workspace).as_posix()
        # Go, Java and any job with a `cwd` report only the end of the path.
        same_name = self._tracked_files_by_name.get(path.name, [])
        matches = [file for file in same_name if file.endswith(f"/{path}")]
        return matches[0] if len(matches) == 1 else ""

    @cached_property
    def _tracked_files_by_name(self) -> dict[str, list[str]]:
        """Return the paths of the files that git tracks, keyed by file name. The result is empty if git fails."""
        from lanes.system.git import list_files

        try:
            files = list_files(self._workspace, versioned=True, options=[])
        except (JobError, OSError):
            return {}
        files_by_name = defaultdict(list)
        for file in files:
            files_by_name[file.rpartition("/")[2]].append(file)
        return files_by_name


def _traceback_locations(traceback: str) -> Iterator[tuple[str, int]]:
    """Yield each path and line number that a traceback mentions."""
    both_ends = f"{traceback[:_MAX_TRACE_LENGTH]}\n{traceback[-_MAX_TRACE_LENGTH:]}"
    for match in _FILE_AND_LINE.finditer(both_ends):
        python_path, python_line, other_path, other_line = match.groups()
        yield python_path or other_path, int(python_line or other_line)
