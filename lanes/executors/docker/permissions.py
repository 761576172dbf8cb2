"""Gives the current user back the files that containers have created on the host as root or as another user.

The Docker SDK is imported only if there are such files.
"""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.engine.journal import read_journal
from lanes.errors import LanesError

_MAX_FILES_PER_COMMAND = 500
# These arguments make `find` select folders, and files that have no second hard link.
_FOLDERS_AND_SINGLE_LINK_FILES = ["(", "-type", "d", "-o", "-links", "1", ")"]


def reclaim_job_folders(job_id: str, paths: JobPaths, output: JobOutput) -> None:
    """Make the current user the owner of everything in a job's folder and in its temporary folders.

    A job on the host may have mounted them with `docker run -v`, and so left files of another user there.
    """
    if os.getuid() == 0:
        return
    folders = [paths.folder]
    if journal := read_journal(paths.run_folder):
        for resource in journal.resources:
            if resource.job == job_id and resource.kind == "folder":
                folders.append(Path(resource.name))
    try:
        for folder in folders:
            restore_ownership(folder, paths.project, of_any_user=True)
    except LanesError as error:  # A note is enough, because a later step fails if the files are in its way.
        output.note(f"it left files of another user: {error}")


def restore_ownership(path: Path, project: Path, of_any_user: bool = False) -> int:
    """Make the current user the owner of root's files at and below `path`, and return how many paths were changed.

    With `of_any_user`, the files of every other user are changed too. No link is followed, and no other file system
    is entered.
    """
    if os.getuid() == 0 or path.is_symlink() or not any(foreign_paths(path, of_any_user)):
        return 0
    from lanes.executors.docker.chown_container import chown

    # Folders come first, because this process cannot look into all of them yet.
    changed = chown(path, project, ["."], _FOLDERS_AND_SINGLE_LINK_FILES, of_any_user)
    hard_links = _hard_links_within(path, of_any_user)
    for start in range(0, len(hard_links), _MAX_FILES_PER_COMMAND):
        changed += chown(path, project, hard_links[start : start + _MAX_FILES_PER_COMMAND], [], of_any_user)
    return changed


def _hard_links_within(path: Path, of_any_user: bool) -> list[str]:
    """Return one relative path for each file of another user that has no hard link outside `path`.

    A file that also has a name elsewhere must keep its owner, because it may be a system file.
    """
    links_seen: Counter[int] = Counter()  # By inode.
    names = []
    for entry, status in foreign_paths(path, of_any_user):
        links_seen[status.st_ino] += 1
        if links_seen[status.st_ino] == status.st_nlink:
            names.append(os.path.relpath(entry, path))
    return names


def foreign_paths(path: Path, of_any_user: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the name and the status of each path at or below `path` that belongs to root.

    With `of_any_user`, the paths of all users but the current one are yielded. Other file systems are skipped.
    """
    caller = os.getuid()
    device = None
    pending = [str(path)]
    while pending:
        entry = pending.pop()
        with suppress(OSError):
            status = os.lstat(entry)
            if device not in (None, status.st_dev):
                continue
            device = status.st_dev
            if status.st_uid != caller and (of_any_user or status.st_uid == 0):
                yield entry, status
            if stat.S_ISDIR(status.st_mode):
                pending += [f"{entry}/{name}" for name in os.listdir(entry)]
