"""Fails a job that has built an sdist with Lanes' logs or environments in it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from lanes import globs, run_dir
from lanes.errors import JobError
from lanes.glob_walk import Entries
from lanes.preflight.build_backends import missing_rules
from lanes.preflight.ignore_patterns import STATE_FOLDER
from lanes.preflight.missing_rule import MissingRule
from lanes.results import LOG
from lanes.system.filesystem import CLOCK_TICK

_SUFFIX = ".tar.gz"
_NEAR_THE_TOP = ("*.tar.gz", "[!.]*/*.tar.gz", "[!.]*/[!.]*/*.tar.gz", "[!.]*/[!.]*/dist/*.tar.gz")


def check_sdists(run_folder: Path, job_folder: Path, workspace: Path, since: float, cwd: str = ".") -> None:
    """Raise `JobError` if an sdist holds `.lanes/` or a run folder.

    This looks at the job's own folder, and at what was written to the workspace at or after `since`.
    """
    archives = [*_written_archives(run_folder, workspace, since, cwd), *_kept_archives(job_folder)]
    for name, entry in archives:
        if not entry.is_file():
            continue
        if folder := _packed_folder(Path(entry), run_folder, workspace):
            rules = _missing_rules(workspace, run_folder)
            remedies = [rule.instruction(workspace) for rule in rules]
            remedy = ". ".join(remedies) or "Exclude that folder in the settings of the build backend"
            raise JobError(f"the sdist {name} holds {folder}/, with the logs of Lanes. Do not upload it. {remedy}")


def _kept_archives(job_folder: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the relative path and the `os.DirEntry` of each `.tar.gz` file in the job's folder."""
    with suppress(OSError):
        if os.listdir(job_folder) == [LOG]:  # Most jobs have only a log, and this is much quicker than a walk.
            return
    for name, entry in globs.files_below(job_folder).items():
        if name.endswith(_SUFFIX):
            yield name, entry


def _written_archives(
    run_folder: Path, workspace: Path, since: float, cwd: str
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the relative path and the `os.DirEntry` of each `.tar.gz` file in `dist/` that changed at or after `since`.

    This runs after every job, so it must be quick. It searches other folders near the top of the workspace only if the
    project's build backend would put `.lanes` or the run folder into an sdist.
    """
    archives: Entries = {}
    for folder in {"dist", os.path.normpath(f"{cwd}/dist")}:
        if not os.path.exists(f"{workspace}/{folder}"):
            continue
        with suppress(OSError), os.scandir(f"{workspace}/{folder}") as entries:
            archives |= {f"{folder}/{entry.name}": entry for entry in entries if entry.name.endswith(_SUFFIX)}
    if _missing_rules(workspace, run_folder):
        archives |= globs.matches(workspace, _NEAR_THE_TOP)
    for name, entry in sorted(archives.items()):
        with suppress(OSError):  # A parallel job has removed the file.
            if entry.stat().st_ctime >= since - CLOCK_TICK:
                yield name, entry


@cache
def _missing_rules(workspace: Path, run_folder: Path) -> list[MissingRule]:
    """Return the exclude rules that the project must still add to keep `.lanes` and the run folder out of an sdist."""
    root = workspace.resolve()
    if not (root / STATE_FOLDER).is_dir():  # The workspace is a copy or a sandbox.
        return []
    rules = list(missing_rules(root, root / STATE_FOLDER))
    if not run_folder.is_relative_to(root / STATE_FOLDER):
        rules += missing_rules(root, run_folder)
    return rules


def _packed_folder(archive: Path, run_folder: Path, workspace: Path) -> str:
    """Return the path of the `.lanes` or run folder that an sdist holds, or "" if it holds none or is no sdist."""
    names = _sdist_members(archive)
    for name in names:
        state = re.match(rf"(.*/)?{re.escape(STATE_FOLDER)}(?=/)", name)
        # A project's `!.gitignore` rule brings `.lanes/.gitignore` into the sdist, and that file is harmless.
        if state and name != f"{state[0]}/.gitignore":
            return state[0]
    # The sdist's project may lie above or below the workspace, so a run folder is known by the end of its path.
    run_folders = {entry.resolve() for entry in run_dir.known_runs(workspace / STATE_FOLDER)}
    run_folders.add(run_folder)
    for name in names:
        in_run = re.fullmatch(rf"(.+?)/(jobs/.+|result\.json|{re.escape(run_dir.JOURNAL)})", name)
        if in_run and any(str(folder).endswith(f"/{in_run[1]}") for folder in run_folders):
            return in_run[1]
    return ""


def _sdist_members(archive: Path) -> list[str]:
    """Return the paths of an sdist's files, relative to its top folder. Return [] if the archive is no sdist."""
    import tarfile
    import zlib

    names = []
    with suppress(OSError, EOFError, tarfile.TarError, zlib.error), tarfile.open(archive, "r:gz") as tar:
        for member in tar:
            top, _, name = member.name.partition("/")
            if not re.search(r"-\d", top):  # An sdist's top folder is NAME-VERSION. Skip any other archive.
                return []
            if not member.isdir():
                names.append(name)
    return names if "PKG-INFO" in names else []
