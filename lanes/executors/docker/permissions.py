"""Makes the caller the owner again of files that containers have created on the host as other users.

The Docker SDK is imported only if there are such files.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.engine.journal import read_journal
from lanes.errors import LanesError

_FILES_AT_ONCE = 500
_FOLDERS_AND_SINGLE_LINK_FILES = ["(", "-type", "d", "-o", "-links", "1", ")"]  # This is a test for `find`.


def reclaim_job_folders(job_id: str, paths: JobPaths, output: JobOutput) -> None:
    """Restore the ownership of the folders that Lanes made for a host job, which `docker run -v` may have mounted."""
    if os.getuid() == 0:
        return
    folders = [paths.folder]
    if journal := read_journal(paths.run_folder):
        for resource in journal.resources:
            if resource.job == job_id and resource.kind == "folder":
                folders.append(Path(resource.name))
    try:
        for folder in folders:
            restore_ownership(folder, paths.project, anyones=True)
    except LanesError as error:  # A note is enough, because a later step fails if the files are in its way.
        output.note(f"it left files of another user: {error}")


def restore_ownership(path: Path, project: Path, anyones: bool = False) -> int:
    """Make the caller the owner of root's files at and below `path`, and return how many paths were changed.

    With `anyones`, the files of every other user are changed too. No link is followed, and no other file system is
    entered.
    """
    if os.getuid() == 0 or path.is_symlink() or not any(foreign(path, anyones)):
        return 0
    from lanes.executors.docker.chown_container import chown

    # Folders come first, because the caller cannot look into all of them yet.
    changed = chown(path, project, ["."], _FOLDERS_AND_SINGLE_LINK_FILES, anyones)
    hard_links = _hard_links_within(path, anyones)
    for start in range(0, len(hard_links), _FILES_AT_ONCE):
        changed += chown(path, project, hard_links[start : start + _FILES_AT_ONCE], [], anyones)
    return changed


def _hard_links_within(path: Path, anyones: bool) -> list[str]:
    """Return one relative name of each foreign file whose hard links are all below `path`.

    A file that also has a name elsewhere must keep its owner, because it may be a system file.
    """
    names: defaultdict[tuple[int, int], list[str]] = defaultdict(list)
    for entry, status in foreign(path, anyones):
        names[status.st_ino, status.st_nlink].append(os.path.relpath(entry, path))
    return [found[0] for (_, link_count), found in names.items() if len(found) == link_count]


def foreign(path: Path, anyones: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each path at or below `path` that belongs to root, or with `anyones` to any user but the caller."""
    caller = os.getuid()
    device = None
    pending = [str(path)]
    while pending:
        entry = pending.pop()
        with suppress(OSError):
            status = os.lstat(entry)
            if device in (None, status.st_dev):
                device = status.st_dev
                if status.st_uid != caller and (anyones or status.st_uid == 0):
                    yield entry, status
                if stat.S_ISDIR(status.st_mode):
                    pending += [f"{entry}/{name}" for name in os.listdir(entry)]
