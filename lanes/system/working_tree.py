"""The state of a git working tree: its commit, and its uncommitted changes to tracked files."""

import os
import stat
from pathlib import Path

from msgspec import Struct

from lanes.errors import JobError

HEAD = "HEAD"  # It stands for the commit in a list of changed files.

_STATUS = ("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "-z", "--untracked-files=no")
_COMMIT_HEADER = "# branch.oid "
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10}  # The first is a changed file, and the second one with a merge conflict.


class WorkingTree(Struct, frozen=True):
    """Outside a repository, and where git cannot read it, every field is empty."""

    top: Path | None = None
    commit: str = ""  # It is also empty before the first commit.
    changes: dict[str, str] = {}  # A digest of each file that differs from the commit, by its path from `top`.

    def changed_since(self, earlier: "WorkingTree") -> list[str]:
        """Return the tracked files that are different now."""
        names = sorted({name for name, _ in self.changes.items() ^ earlier.changes.items()})
        return names if self.commit == earlier.commit else [HEAD, *names]


def read_working_tree(folder: Path) -> WorkingTree:
    """Return the state of the repository that holds `folder`."""
    folder = folder.resolve()
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    if top is None:
        return WorkingTree()
    from lanes.system.git import ANY_OWNER, git, records

    try:
        status = git(top, *ANY_OWNER, *_STATUS, "--ignore-submodules=untracked")
    except JobError:
        return _read_without_status(top)
    commit, changes = "", {}
    for record in records(status):
        if record.startswith(_COMMIT_HEADER):
            commit = record.removeprefix(_COMMIT_HEADER).replace("(initial)", "")
        elif fields := _FIELDS_BEFORE_PATH.get(record[0]):
            name = record.split(" ", fields)[-1]
            changes[name] = content_digest(top / name)
    return WorkingTree(top, commit, changes)


def _read_without_status(top: Path) -> WorkingTree:
    """Count every tracked file as changed. `git status` fails where a required filter, such as git-lfs, is missing."""
    from lanes.system.git import ANY_OWNER, git, records

    try:
        commit = git(top, *ANY_OWNER, "rev-parse", "--verify", "--quiet", "HEAD", ok=(0, 1)).strip()
        names = records(git(top, *ANY_OWNER, "ls-files", "-z"))
    except JobError:
        return WorkingTree()
    return WorkingTree(top, commit, {name: content_digest(top / name) for name in names})


def content_digest(path: Path) -> str:
    """Return a digest of what git would record for the file, link or submodule."""
    from hashlib import file_digest, sha256

    try:
        mode = path.lstat().st_mode
        if stat.S_ISREG(mode):
            with path.open("rb") as file:
                digest = file_digest(file, "sha256")
            digest.update(b"executable" if mode & stat.S_IXUSR else b"")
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
