"""Finds the file of the checkout that a measured file is, or is a copy of.

A job may have run the project from a copy, a container or `site-packages`. Files are matched by their content and by
the end of their paths, so no `[paths]` setting is needed, and another version of a file is never taken for it.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from lanes.combined_coverage.hook_reports import Source
from lanes.combined_coverage.record import MeasuredFile
from lanes.injected.coverage_measurements import source_checksum
from lanes.system.git import ANY_OWNER, git, records
from lanes.system.working_tree import find_git_top

_PACKAGE_FOLDERS = frozenset({"site-packages", "dist-packages"})
_BUILD_FOLDERS = frozenset({"build", "dist"})


class CheckoutFiles:
    """Maps the files that one job has measured. `job_root` is the project's folder as that job saw it."""

    def __init__(self, root: Path, job_root: str) -> None:
        self._root = root
        self._job_root = job_root
        self._checksum = cache(lambda name: source_checksum(os.path.join(root, name)))

    def map(self, measured: Mapping[Source, MeasuredFile]) -> tuple[dict[str, MeasuredFile], list[str]]:
        """Return the data by the paths from the project's folder, and the names of the files that were left out.

        If the job ran another version of a file, its line numbers mean nothing here. The file is then entered without
        data, so that leaving it out cannot raise the total.
        """
        files: dict[str, MeasuredFile] = {}
        left_out = set()
        for source, data in measured.items():
            path = PurePosixPath(source.path)
            own_name = self._name_in_project(path)
            if name := self._same_content(source, own_name):
                files.setdefault(name, MeasuredFile(checksum=source.checksum)).add(data)
                continue
            installed_name = _name_in_environment(path)
            if not (own_name or installed_name):
                continue  # It is no part of the project, as a script that a test wrote to a temporary folder.
            left_out.add(own_name or installed_name)
            if name := self._other_version(own_name, installed_name):
                files.setdefault(name, MeasuredFile(checksum=self._checksum(name)))
        return files, sorted(left_out)

    def _name_in_project(self, path: PurePosixPath) -> str:
        """Return the path from the job's project folder, or "" for a file elsewhere or in an environment."""
        if not path.is_relative_to(self._job_root):
            return ""
        relative = path.relative_to(self._job_root)
        return "" if _name_in_environment(relative) else str(relative)

    def _same_content(self, source: Source, own_name: str) -> str:
        if not source.checksum:
            return ""
        if own_name and self._checksum(own_name) == source.checksum:
            return own_name
        path = PurePosixPath(source.path)
        copies = [name for name in self._by_base_name.get(path.name, ()) if self._checksum(name) == source.checksum]
        return _closest(copies, path)

    def _other_version(self, own_name: str, installed_name: str) -> str:
        if own_name:
            return own_name if self._checksum(own_name) else ""
        path = PurePosixPath(installed_name)
        namesakes = self._by_base_name.get(path.name, ())
        return _closest([name for name in namesakes if f"/{name}".endswith(f"/{installed_name}")], path)

    @cached_property
    def _by_base_name(self) -> dict[str, list[str]]:
        """The project's files that git does not ignore, outside any environment."""
        by_base_name = defaultdict(list)
        for name in self._list_files():
            if not _name_in_environment(PurePosixPath(name)):
                by_base_name[os.path.basename(name)].append(name)
        return by_base_name

    def _list_files(self) -> list[str]:
        if shutil.which("git") and find_git_top(self._root):
            names = records(git(self._root, *ANY_OWNER, "ls-files", "-z", "--cached", "--recurse-submodules"))
            names += records(git(self._root, *ANY_OWNER, "ls-files", "-z", "--others", "--exclude-standard"))
            if names:  # A repository further up may ignore the whole project.
                return names
        names = []
        for folder, subfolders, files in os.walk(self._root):
            subfolders[:] = [name for name in subfolders if not name.startswith(".") and name not in _PACKAGE_FOLDERS]
            names += [os.path.relpath(os.path.join(folder, name), self._root) for name in files]
        return names


def _name_in_environment(path: PurePosixPath) -> str:
    """Return the part of a path after `site-packages`, or "" if it has no such folder."""
    for index, part in reversed(list(enumerate(path.parts))):
        if part in _PACKAGE_FOLDERS:
            return "/".join(path.parts[index + 1 :])
    return ""


def _closest(names: Sequence[str], path: PurePosixPath) -> str:
    """Return the namesake of `path` that has the longest ending in common with it, or "" if there is none."""

    def distance(name: str) -> tuple[bool, int, int, str]:
        parts = name.split("/")
        common_parts = max(size for size in range(1, len(parts) + 1) if tuple(parts[-size:]) == path.parts[-size:])
        return parts[0] in _BUILD_FOLDERS, -common_parts, len(parts), name

    return min(names, key=distance, default="")
