"""Copies a project for `workspace: copy`: its tracked and untracked files as they are now, without ignored files.

So that no test is lost, the copy also gets what its symbolic links point to, and the test files that git ignores.
"""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from lanes.globs import matches
from lanes.system.filesystem import make_folders
from lanes.system.git import git, list_files, records, repository_top
from lanes.workspace.copy_files import copy_names
from lanes.workspace.git_dir import rebuild_history
from lanes.workspace.links import LinkRepair

# These are left out even if git does not ignore them. Compiled files hold the checkout's path, and could hide a patch.
_EXCLUDED = (".lanes", "__pycache__")
_LIST_ARGUMENTS = ("-t", "--cached", "--others", "--exclude-standard", *(f"--exclude={name}/" for name in _EXCLUDED))
_LIST_IGNORED_ARGUMENTS = ("--others", "--ignored", "--exclude-standard", "--directory")
_UNTRACKED = "? "  # `git ls-files -t` starts the record of an untracked file with this tag.
_TAG_LENGTH = len(_UNTRACKED)
_ENVIRONMENT_MARKS = ("/pyvenv.cfg", "/conda-meta/history")


class ProjectCopier:
    """Copies the repository that holds a project, or only the project's folder if it is in no repository.

    `top` is the folder that is copied, and `project` is the path from there to the project's folder.
    """

    def __init__(self, root: Path) -> None:
        top = repository_top(root)
        self._versioned = top is not None
        self.top = (top or root).resolve()
        self.project = root.resolve().relative_to(self.top)

    def copy_to(
        self, target: Path, without: Path | None = None, history: bool = True, tests: Sequence[str] = ()
    ) -> list[str]:
        """Copy the repository into the new folder `target`, and return the source path of each copied file.

        `without` is a folder to leave out, such as that of the run itself. With `history`, the copy gets a `.git`
        folder. `tests` are the globs of a suite's files, which are copied even where git ignores them.
        """
        target.mkdir()
        if without:
            without = without.resolve()
        copy = _CopyInProgress(self.top, self.top / self.project, target.resolve(), without)
        copy.add_repositories(self._versioned, history)
        copy.repair_links()
        copy.add_ignored_tests(tests)
        make_folders(target / self.project)
        return copy.originals


def copy_folder(source: Path, target: Path) -> None:
    """Copy all of a folder but `.lanes`, so that no link in the copy is broken or leads back to the original."""
    LinkRepair(source.resolve(), target, lambda path: path.name == ".lanes").copy_everything()


class _CopyInProgress:
    """The state of one copy while it is being made.

    Its `Path` values have their links resolved, and its names are relative to the top of the outermost repository.
    """

    def __init__(self, top: Path, project: Path, target: Path, without: Path | None) -> None:
        self.originals: list[str] = []
        self._top = top
        self._project = project
        self._target = target
        self._without = without
        self._links: list[str] = []
        self._folders: list[str] = []
        self._ignored: list[str] = []
        self._with_history: list[Path] = []

    def add_repositories(self, versioned: bool, history: bool) -> None:
        """Copy the files that git lists, for the repository and for each repository or submodule inside it."""
        pending = [("", versioned)]  # Each entry is a folder's path from the top, and whether it is a repository.
        while pending:
            prefix, versioned = pending.pop()
            source = self._top / prefix
            copy = self._target / prefix
            names = _names_to_copy(list_files(source, versioned, _LIST_ARGUMENTS), source, self._project)
            if self._without and self._without.is_relative_to(source):
                left_out = f"{self._without.relative_to(source)}/"
                names = [name for name in names if not name.startswith(left_out)]
            copied = copy_names(source, copy, names)
            self.originals += [f"{source}/{name}" for name in names]
            self._links += [prefix + name for name in copied.links]
            self._folders += [prefix + name for name in copied.folders]
            self._ignored += [prefix + name for name in _list_ignored(source, versioned)]
            # Git lists a submodule, or a repository that merely lies here, by its folder alone.
            for name in copied.left_empty:
                if (source / name / ".git").exists():
                    pending.append((f"{prefix}{name}/", True))
            if versioned and history:
                rebuild_history(source, copy / ".git")
                self._with_history.append(copy)

    def repair_links(self) -> None:
        """Repair the copied links, and hide those changes from git in the copy."""
        if not self._links:
            return
        repair = LinkRepair(self._top, self._target, self._is_left_out)
        repair.repair(self._links, self._folders)
        self.originals += repair.copied
        for repository in self._with_history:
            _hide_from_git(repository, repair.changed)

    def add_ignored_tests(self, globs: Sequence[str]) -> None:
        """Copy the files that match a suite's `globs`, and the other tests that git ignores, if the copy lacks them."""
        tests = [self._project / name for name in matches(self._project, globs)]
        if ignored := [name for name in self._ignored if not self._is_left_out(self._top / name)]:
            from lanes.workspace.ignored_tests import ignored_tests, pytest_patterns

            patterns = pytest_patterns({self._top, self._project})
            tests += [self._top / name for name in ignored_tests(self._top, ignored, patterns, self._project)]
        for original in tests:
            copy = self._target / original.relative_to(self._top)
            if os.path.lexists(copy) or not original.is_file():
                continue
            in_run_folder = self._without and original.is_relative_to(self._without)
            # A parent folder may be a link to a system path, and the copy must not write through it.
            if not in_run_folder and Path(os.path.realpath(copy)).is_relative_to(self._target):
                make_folders(Path(os.path.realpath(copy.parent)))
                shutil.copy2(original, copy)
                self.originals.append(str(original))

    def _is_left_out(self, path: Path) -> bool:
        """Return whether the path is the `without` folder, `.git`, `.lanes`, `__pycache__` or a virtual environment."""
        if path == self._without or path.name in (".git", *_EXCLUDED):
            return True
        is_environment = any(os.path.exists(f"{path}{mark}") for mark in _ENVIRONMENT_MARKS)
        return is_environment and not self._project.is_relative_to(path)


def _list_ignored(folder: Path, versioned: bool) -> list[str]:
    """Return the files and folders that git ignores, without the content of the ignored folders."""
    names: list[str] = []
    for record in sorted(list_files(folder, versioned, _LIST_IGNORED_ARGUMENTS)):
        # Git lists a folder that ignores its own content, as pytest's cache does, and then that content too.
        if names and names[-1].endswith("/") and record.startswith(names[-1]):
            continue
        names.append(record)
    return [name.removesuffix("/") for name in names]


def _hide_from_git(repository: Path, changed: Iterable[Path]) -> None:
    """Make git ignore the links that were repaired, so that `git status` and `git describe --dirty` see no change."""
    names = {str(path.relative_to(repository)) for path in changed if path.is_relative_to(repository)}
    if not names:
        return
    tracked = sorted(names.intersection(records(git(repository, "ls-files", "-z"))))
    listing = os.fsencode("".join(f"{name}\0" for name in tracked))
    # Git refuses to mark a link that has a merge conflict, but then the copy is not clean anyway.
    git(repository, "update-index", "--assume-unchanged", "-z", "--stdin", stdin=listing, ok=(0, 128))
    with (repository / ".git/info/exclude").open("ab") as exclude:
        for name in tracked:  # A link may have become a folder, whose files git would list as untracked.
            literal = re.sub(r"[\\*?\[]", r"\\\g<0>", name).replace("\n", "?")
            exclude.write(os.fsencode(f"\n/{literal}/\n"))


def _names_to_copy(listed: list[str], folder: Path, project: Path) -> list[str]:
    """Return the paths in the records of `git ls-files -t`, without those in untracked virtual environments.

    An environment's scripts hold its original path, so pip in the copy would install into the original.
    """
    environments = []
    for record in listed:
        if record.endswith(_ENVIRONMENT_MARKS) and record.startswith(_UNTRACKED):
            mark = next(filter(record.endswith, _ENVIRONMENT_MARKS))
            environment = record.removesuffix(mark)
            if not project.is_relative_to(folder / environment.removeprefix(_UNTRACKED)):
                environments.append(f"{environment}/")
    prefixes = tuple(environments)
    names = []
    for record in listed:
        if not record.startswith(prefixes):
            names.append(record[_TAG_LENGTH:].removesuffix("/"))
    return list(dict.fromkeys(names))  # A file with a merge conflict is listed once for each side.
