"""`workspace: copy`: the tracked and untracked files as they are now, less what git ignores.

No test may be lost on the way, so the copy also gets what its links lead to, and the tests that git ignores.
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
from lanes.workspace.ignored_tests import ignored_tests, pytest_patterns
from lanes.workspace.links import LinkRepair

# Left out even where nothing ignores them. Compiled files name the checkout, and could outlive a patch.
_EXCLUDED = (".lanes", "__pycache__")
_LIST = ("-t", "--cached", "--others", "--exclude-standard", *(f"--exclude={name}/" for name in _EXCLUDED))
_LIST_IGNORED = ("--others", "--ignored", "--exclude-standard", "--directory")
_UNTRACKED = "? "  # how `-t` starts such a record
_ENVIRONMENT_MARKS = ("/pyvenv.cfg", "/conda-meta/history")


class Original:
    """The project's folder, with the rest of its repository."""

    def __init__(self, root: Path) -> None:
        top = repository_top(root)
        self._versioned = top is not None
        self.top = (top or root).resolve()
        self.project = root.resolve().relative_to(self.top)

    def copy_to(
        self, target: Path, without: Path | None = None, history: bool = True, tests: Sequence[str] = ()
    ) -> list[str]:
        """Make the copy, and return the paths of the originals.

        `without` is a folder to leave out, such as that of the run itself. `tests` are the globs of a suite's files,
        which are copied even where git ignores them.
        """
        target.mkdir()
        copy = _Copy(self.top, self.top / self.project, target.resolve(), without.resolve() if without else None)
        copy.add_repositories(self._versioned, history)
        copy.repair_links()
        copy.add_ignored_tests(tests)
        make_folders(target / self.project)
        return copy.originals


def copy_folder(source: Path, target: Path) -> None:
    """Copy all of a folder but `.lanes`, so that no link in the copy is broken or leads back to the original."""
    LinkRepair(source.resolve(), target, lambda path: path.name == ".lanes").copy_everything()


class _Copy:
    """One copy in the making. Its paths are real ones, and its names start at the top of the outermost repository."""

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
        """Copy what git lists, in the repository and in those that lie inside it."""
        pending = [("", versioned)]
        while pending:
            prefix, versioned = pending.pop()
            source, copy = self._top / prefix, self._target / prefix
            names = _names(list_files(source, versioned, _LIST), source, self._project)
            if self._without and self._without.is_relative_to(source):
                left_out = f"{self._without.relative_to(source)}/"
                names = [name for name in names if not name.startswith(left_out)]
            copied = copy_names(source, copy, names)
            self.originals += [f"{source}/{name}" for name in names]
            self._links += [prefix + name for name in copied.links]
            self._folders += [prefix + name for name in copied.folders]
            self._ignored += [prefix + name for name in _list_ignored(source, versioned)]
            # Git lists a submodule, or a repository that merely lies here, by its folder alone.
            pending += [(f"{prefix}{name}/", True) for name in copied.left_empty if (source / name / ".git").exists()]
            if versioned and history:
                rebuild_history(source, copy / ".git")
                self._with_history.append(copy)

    def repair_links(self) -> None:
        if not self._links:
            return
        repair = LinkRepair(self._top, self._target, self._is_left_out)
        repair.repair(self._links, self._folders)
        self.originals += repair.copied
        for repository in self._with_history:
            _hide_from_git(repository, repair.changed)

    def add_ignored_tests(self, globs: Sequence[str]) -> None:
        tests = [self._project / name for name in matches(self._project, globs)]
        if ignored := [name for name in self._ignored if not self._is_left_out(self._top / name)]:
            patterns = pytest_patterns({self._top, self._project})
            tests += [self._top / name for name in ignored_tests(self._top, ignored, patterns, self._project)]
        for original in tests:
            copy = self._target / original.relative_to(self._top)
            if os.path.lexists(copy) or not original.is_file():
                continue
            in_run_folder = self._without and original.is_relative_to(self._without)
            # A link on the way may be one that was left to lead to the machine's own files.
            if not in_run_folder and Path(os.path.realpath(copy)).is_relative_to(self._target):
                make_folders(Path(os.path.realpath(copy.parent)))
                shutil.copy2(original, copy)
                self.originals.append(str(original))

    def _is_left_out(self, path: Path) -> bool:
        if path == self._without or path.name in (".git", *_EXCLUDED):
            return True
        is_environment = any(os.path.exists(f"{path}{mark}") for mark in _ENVIRONMENT_MARKS)
        return is_environment and not self._project.is_relative_to(path)


def _list_ignored(folder: Path, versioned: bool) -> list[str]:
    """Return the ignored files and folders, less those that lie in an ignored folder."""
    names: list[str] = []
    for record in sorted(list_files(folder, versioned, _LIST_IGNORED)):
        # Git lists a folder that ignores its own content, as pytest's cache does, and then that content too.
        if not (names and names[-1].endswith("/") and record.startswith(names[-1])):
            names.append(record)
    return [name.removesuffix("/") for name in names]


def _hide_from_git(repository: Path, changed: Iterable[Path]) -> None:
    """Keep a clean copy clean for `git status` and `git describe --dirty`, although tracked links were changed."""
    names = {str(path.relative_to(repository)) for path in changed if path.is_relative_to(repository)}
    if not names:
        return
    tracked = sorted(names.intersection(records(git(repository, "ls-files", "-z"))))
    listing = os.fsencode("".join(f"{name}\0" for name in tracked))
    # Git refuses to mark a link that has a merge conflict, but then the copy is not clean anyway.
    git(repository, "update-index", "--assume-unchanged", "-z", "--stdin", stdin=listing, ok=(0, 128))
    with (repository / ".git/info/exclude").open("ab") as exclude:
        for name in tracked:
            literal = re.sub(r"[\\*?\[]", r"\\\g<0>", name).replace("\n", "?")
            exclude.write(os.fsencode(f"\n/{literal}/\n"))


def _names(listed: list[str], folder: Path, project: Path) -> list[str]:
    """Less untracked virtual environments. Their scripts name the original, so a copy's pip would install into it."""
    marks = (record for record in listed if record.endswith(_ENVIRONMENT_MARKS) and record.startswith(_UNTRACKED))
    found = (record.removesuffix(mark) for record in marks for mark in _ENVIRONMENT_MARKS if record.endswith(mark))
    environments = tuple(f"{record}/" for record in found if not project.is_relative_to(folder / record[2:]))
    # A file with a merge conflict is listed once for each side.
    return list(dict.fromkeys(record[2:].removesuffix("/") for record in listed if not record.startswith(environments)))
