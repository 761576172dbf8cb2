"""Lists the files of a repository or folder that belong in a cache key, including those in submodules and links.

These are the files that git does not ignore, and the ignored ones that tools load anyway, such as `.env`.
"""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from lanes.cache.cache_key import Uncacheable
from lanes.cache.file_kinds import (
    TOOL_CACHE_FILES,
    TOOL_CACHE_FOLDERS,
    is_input_although_ignored,
    is_python_environment,
    is_source,
    is_tool_cache_folder,
)
from lanes.errors import JobError
from lanes.glob_walk import Walk
from lanes.system.git import list_files, repository_top
from lanes.system.working_tree import find_git_top

# `--exclude` leaves out only untracked files, so a tool cache that was committed still counts.
_EXCLUDED = [f"--exclude={name}/" for name in TOOL_CACHE_FOLDERS] + [f"--exclude={name}" for name in TOOL_CACHE_FILES]

# `git ls-files -t` starts each record with a letter and a space.
_UNTRACKED = "? "
_TAG_LENGTH = len(_UNTRACKED)

# Package managers describe the whole of `node_modules` in one of these files.
_NODE_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-state.yml", ".yarn-integrity")


def project_top(root: Path) -> Path:
    """Return the top of the project's repository, or outside git the project's own folder."""
    root = root.resolve()
    if find_git_top(root) in (root, None):
        return root
    try:
        return (repository_top(root) or root).resolve()
    except JobError as error:
        raise Uncacheable(f"the project's repository cannot be read: {error}") from error


class SourceTree:
    """The files below `top`, by their paths from there. The path of a folder is empty or ends in "/".

    The listing stays out of `excluded_folders`, which are real paths.
    """

    def __init__(self, top: Path, excluded_folders: Collection[str] = ()) -> None:
        self.top = top
        self.tracked: list[str] = []
        self.untracked: list[str] = []
        self.ignored_sources: list[str] = []  # Examples are an ignored conftest.py and .env.
        self.folders: set[str] = set()  # The folders that hold tracked or untracked files.
        self.links: list[str] = []  # The links that lead to folders.
        self.environments: list[str] = []  # The virtual environments, whose files are not listed.
        self.ignored: list[str] = []  # The ignored files and folders, except tools' caches and installed packages.
        self._unsearched_folders: list[str] = []  # The ignored folders whose files are not listed.
        self._excluded_folders = excluded_folders
        self._add_listing("")

    def has_folder(self, folder: Path) -> bool:
        """Return whether a folder below `top` holds any of the listed files."""
        return folder == self.top or f"{folder.relative_to(self.top)}/" in self.folders

    def add_ignored_tests(self, project: Path) -> None:
        """Add the tests that pytest would find deep in ignored folders, and the modules beside them."""
        if self._unsearched_folders:
            from lanes.workspace.ignored_tests import ignored_tests, pytest_patterns

            tests = ignored_tests(self.top, self._unsearched_folders, pytest_patterns({self.top, project}))
            self.ignored_sources += filter(is_source, tests)

    def _add_listing(self, prefix: str) -> None:
        """Add the files of the repository, the submodule or the plain folder at `prefix`."""
        listing = self._list_with_git(self.top / prefix)
        tracked = []
        untracked = []
        for record in listing:
            name = prefix + record[_TAG_LENGTH:]
            if record.startswith(_UNTRACKED):
                untracked.append(name.removesuffix("/"))
            else:
                tracked.append(name)
        if skipped := self._folders_to_skip(untracked):
            untracked = [name for name in untracked if not name.startswith(skipped)]
        self.tracked += tracked
        self.untracked += untracked

        listed = {*tracked, *untracked}
        folders = _folders_of(listed, prefix)
        self.folders |= folders
        self._add_what_git_omits(folders, listed)

    def _add_what_git_omits(self, folders: set[str], listed: set[str]) -> None:
        """Search `folders` for the files that git has not `listed`: ignored ones, and those in links and submodules."""
        for folder in folders:
            for entry in _entries(f"{self.top}/{folder}"):
                name = folder + entry.name
                if name not in listed:
                    if f"{name}/" not in folders:
                        self._add_ignored(name, entry)
                elif entry.is_symlink():
                    self._add_link(name)
                elif entry.is_dir() and f"{name}/" not in folders:
                    # Git lists a submodule, or a repository that merely lies here, by its folder alone.
                    self._add_listing(f"{name}/")

    def _folders_to_skip(self, untracked: list[str]) -> tuple[str, ...]:
        """Return the run folders and virtual environments in the tree, which git may not have been told to ignore."""
        top = f"{self.top}/"
        folders = [f"{path.removeprefix(top)}/" for path in self._excluded_folders if path.startswith(top)]
        for name in untracked:
            if name.endswith(("/pyvenv.cfg", "/conda-meta/history")):
                folder = name.removesuffix("pyvenv.cfg").removesuffix("conda-meta/history")
                if is_python_environment(f"{self.top}/{folder}"):
                    folders.append(folder)
        return tuple(folders)

    def _list_with_git(self, folder: Path) -> list[str]:
        """Return the records of `git ls-files -t` for the folder's tracked files and those that are not ignored."""
        if not shutil.which("git"):  # Without git nothing is ignored, which only makes the key stricter.
            walk = Walk(folder, "**", skip=is_tool_cache_folder, without=self._excluded_folders, enter_runs=True)
            return [_UNTRACKED + name for name in (*walk.files, *walk.refused)]
        options = ("-t", "--others", *_EXCLUDED)
        try:
            if find_git_top(folder):
                listing = list_files(folder, versioned=True, options=(*options, "--cached", "--exclude-standard"))
                # Git lists nothing in a folder that the repository ignores, and only "./" in a submodule that was never
                # cloned. Such a folder is listed below as if it were outside any repository.
                if listing not in ([], ["H ./"]) or (folder / ".git").exists():
                    return listing
            return list_files(folder, versioned=False, options=(*options, "--exclude-per-directory=.gitignore"))
        except JobError as error:
            raise Uncacheable(f"the project's files cannot be listed: {error}") from error

    def _add_ignored(self, name: str, entry: os.DirEntry[str]) -> None:
        """Add the files that can affect a job although git ignores them, given one ignored file or folder.

        Examples are `.env`, generated Python code, and the package manager's record in `node_modules`.
        """
        if not os.path.isdir(entry):
            self.ignored.append(name)
            if is_input_although_ignored(name):
                self.ignored_sources.append(name)
        elif entry.name == ".git" or is_tool_cache_folder(entry.name) or entry.path in self._excluded_folders:
            return
        elif is_python_environment(entry.path):
            self.environments.append(entry.path)
        elif entry.name == "node_modules":
            self.ignored_sources += [f"{name}/{record}" for record in _NODE_RECORDS]
        elif any(inner.name.endswith(".py") for inner in _entries(entry.path)):
            self.ignored.append(name)
            # An ignored folder with Python files may hold generated code or tests.
            walk = Walk(Path(entry.path), "**", skip=is_tool_cache_folder, without=self._excluded_folders)
            self.ignored_sources += [f"{name}/{inner}" for inner in walk.files if is_source(inner)]
        else:
            self.environments += [inner.path for inner in _entries(entry.path) if _is_environment(inner)]
            self.ignored.append(name)
            self._unsearched_folders.append(name)

    def _add_link(self, name: str) -> None:
        """Add the files behind a link to a folder, whether or not git ignores them."""
        path = f"{self.top}/{name}"
        if not os.path.isdir(path):
            return
        self.links.append(name)
        target = Path(os.path.realpath(path))
        if target == self.top:
            return
        if is_python_environment(path):
            self.environments.append(path)
            return
        walk = None
        if not self.top.is_relative_to(target):
            walk = Walk(Path(path), "**", skip=is_tool_cache_folder, without=self._excluded_folders, enter_runs=True)
        if walk is None or not all(self._is_inside(f"{path}/{inner}") for inner in walk.refused):
            raise Uncacheable(
                f"the link {name} leads to a folder that holds the project, or to more than can be read. "
                "Have git ignore it, or set 'inputs' and 'trust_inputs'"
            )
        self.untracked += [f"{name}/{inner}" for inner in walk.files]
        self.links += [f"{name}/{inner}" for inner in walk.links]
        self.folders.update(f"{name}/{inner}" for inner in walk.folders)

    def _is_inside(self, path: str) -> bool:
        """Return whether a path leads, through any links, to a place below `top`."""
        return Path(os.path.realpath(path)).is_relative_to(self.top)


def _is_environment(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False) and is_python_environment(entry.path)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """Return a folder's entries. A folder that Lanes may not list counts as empty, as it does for the job."""
    try:
        with os.scandir(folder) as listing:
            return list(listing)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _folders_of(names: Iterable[str], prefix: str) -> set[str]:
    """Return `prefix`, and each folder on the way from there to one of the files."""
    folders = {prefix}
    for folder in {name[: name.rfind("/") + 1] for name in names}:
        while folder not in folders:
            folders.add(folder)
            folder = folder[: folder.rfind("/", 0, -1) + 1]
    return folders
