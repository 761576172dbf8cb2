"""Gives back to the caller the files that containers left to other users. The SDK is imported only if there are any."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lanes.engine.job_context import JobContext
from lanes.engine.journal import read_journal
from lanes.errors import LanesError

_AT_ONCE = 500
_ONE_NAME = ["(", "-type", "d", "-o", "-links", "1", ")"]


def reclaim(ctx: JobContext) -> None:
    """The folders that Lanes made for a host job, which its tests may have mounted with `docker run -v`."""
    if os.getuid() == 0:
        return
    account = read_journal(ctx.paths.run_folder)
    own = (each for each in (account.resources if account else ()) if each.job == ctx.job.id and each.kind == "folder")
    try:
        for folder in (ctx.paths.folder, *(Path(each.name) for each in own)):
            restore_ownership(folder, ctx.paths.project, anyones=True)
    except LanesError as error:  # a later step fails if the files are in its way
        ctx.output.note(f"it left files of another user: {error}")


def restore_ownership(path: Path, project: Path, anyones: bool = False) -> int:
    """Takes what root owns, or with `anyones` what any other user does. Returns how many paths have changed hands.

    Follows no link, and stays on one file system.
    """
    if os.getuid() == 0 or path.is_symlink() or not any(foreign(path, anyones)):
        return 0
    from lanes.executors.docker.chown_container import chown

    # Folders first, since the caller cannot see into all of them. Then the files with several names, and only
    # those that have no name outside `path`.
    given = chown(path, project, ["."], _ONE_NAME, anyones)
    names: defaultdict[tuple[int, int], list[str]] = defaultdict(list)
    for entry, status in foreign(path, anyones):
        names[status.st_ino, status.st_nlink].append(os.path.relpath(entry, path))
    whole = [found[0] for (_, links), found in names.items() if len(found) == links]
    for start in range(0, len(whole), _AT_ONCE):
        given += chown(path, project, whole[start : start + _AT_ONCE], [], anyones)
    return given


def foreign(path: Path, anyones: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    caller, device, pending = os.getuid(), None, [str(path)]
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
