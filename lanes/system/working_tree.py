"""Reads the state of a git working tree: its commit, and its uncommitted changes to tracked files."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from lanes.errors import JobError

HEAD = "HEAD"  # In a list of changed files, this name means that the commit has changed.

_STATUS = ("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "-z", "--untracked-files=no")
_COMMIT_HEADER = "# branch.oid "
# A status record starts with "1" for a changed file, and with "u" for a file with a merge conflict.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10}


class WorkingTree(Struct, frozen=True):
    """A repository's commit and its uncommitted changes to tracked files.

    Outside a repository, and where git cannot read the repository, every field is empty.
    """

    top: Path | None = None
    commit: str = ""  # The commit is also empty in a repository that has none yet.
    changes: dict[str, str] = {}  # A digest of each file that differs from the commit, by its path from `top`.

    def changed_since(self, earlier: "WorkingTree") -> list[str]:
        """Return the sorted paths of the tracked files whose uncommitted changes differ from those in `earlier`.

        If the commit has changed, the list starts with the name `HEAD`. Files that only the new commit changes are not
        listed.
        """
        names = sorted({name for name, _ in self.changes.items() ^ earlier.changes.items()})
        if self.commit != earlier.commit:
            return [HEAD, *names]
        return names


def read_working_tree(folder: Path, while_waiting: Callable[[], object] | None = None) -> WorkingTree:
    """Return the state of the repository that holds `folder`. Call `while_waiting`, if possible while git runs."""
    top = find_git_top(folder.resolve())
    if top is None:
        if while_waiting:
            while_waiting()
        return WorkingTree()
    from lanes.system.git import ANY_OWNER, git, records

    try:
        status = git(top, *ANY_OWNER, *_STATUS, "--ignore-submodules=untracked", while_waiting=while_waiting)
    except JobError:
        return _read_without_status(top)
    commit = ""
    changes = {}
    for record in records(status):
        if record.startswith(_COMMIT_HEADER):
            commit = record.removeprefix(_COMMIT_HEADER).replace("(initial)", "")
        elif fields := _FIELDS_BEFORE_PATH.get(record[0]):
            name = record.split(" ", fields)[-1]
            changes[name] = content_digest(top / name)
    return WorkingTree(top, commit, changes)


def find_git_top(folder: Path) -> Path | None:
    """Return the nearest folder that has a `.git`, starting at `folder` and going up. This does not run git."""
    for candidate in (folder, *folder.parents):
        # An empty folder is no repository. Codex's sandbox can leave one behind, even in /tmp.
        if os.path.isfile(candidate / ".git") or os.path.exists(candidate / ".git" / "HEAD"):
            return candidate
    return None


def _read_without_status(top: Path) -> WorkingTree:
    """Return a state in which every tracked file counts as changed.

    This is the fallback for `git status`, which fails where a required filter, such as git-lfs, is missing.
    """
    from lanes.system.git import ANY_OWNER, git, records

    try:
        commit = git(top, *ANY_OWNER, "rev-parse", "--verify", "--quiet", "HEAD", ok=(0, 1)).strip()
        names = records(git(top, *ANY_OWNER, "ls-files", "-z"))
    except JobError:
        return WorkingTree()
    return WorkingTree(top, commit, {name: content_digest(top / name) for name in names})


def content_digest(path: Path) -> str:
    """Return a digest of a file's content and executable bit, a link's target, or a submodule's state.

    Return "no file" if the path is none of these, and "unreadable" if permission is denied.
    """
    from hashlib import file_digest, sha256

    try:
        mode = path.lstat().st_mode
        if stat.S_ISREG(mode):
            with path.open("rb") as file:
                digest = file_digest(file, "sha256")
            if mode & stat.S_IXUSR:
                digest.update(b"executable")
        elif stat.S_ISLNK(mode):
            digest = sha256(b"link to " + os.fsencode(os.readlink(path)))
        elif (path / ".git").exists():
            submodule = read_working_tree(path)
            digest = sha256(ascii((submodule.commit, submodule.changes)).encode())
        else:
            return "no file"
    except (FileNotFoundError, NotADirectoryError):
        return "no file"
    except PermissionError:
        return "unreadable"
    return digest.hexdigest()[:16]
