"""Fails a job that has built an sdist with Lanes' logs or environments in it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from lanes import globs, run_dir
from lanes.errors import JobError
from lanes.preflight.build_backends import STATE, MissingRule, missing_rules
from lanes.results import LOG
from lanes.system.filesystem import CLOCK_TICK

_SUFFIX = ".tar.gz"
_NEAR_THE_TOP = ("*.tar.gz", "[!.]*/*.tar.gz", "[!.]*/[!.]*/*.tar.gz", "[!.]*/[!.]*/dist/*.tar.gz")


def check_sdists(run_folder: Path, job_folder: Path, workspace: Path, since: float, cwd: str = ".") -> None:
    """Raise `JobError` if an sdist holds `.lanes/` or a run folder.

    This looks at the job's own folder, and at what was written to the workspace at or after `since`.
    """
    for name, entry in (*_written_archives(run_folder, workspace, since, cwd), *_kept_archives(job_folder)):
        if entry.is_file() and (folder := _packed_folder(Path(entry), run_folder, workspace)):
            rules = _missing_rules(workspace, run_folder)
            remedies = [rule.instruction(workspace) for rule in rules]
            remedy = ". ".join(remedies) or "Exclude that folder in the settings of the build backend"
            raise JobError(f"the sdist {name} holds {folder}/, with the logs of Lanes. Do not upload it. {remedy}")


def _kept_archives(job_folder: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    with suppress(OSError):
        if os.listdir(job_folder) == [LOG]:  # as for most jobs, and much quicker than a walk
            return
    for name, entry in globs.files_below(job_folder).items():
        if name.endswith(_SUFFIX):
            yield name, entry


def _written_archives(
    run_folder: Path, workspace: Path, since: float, cwd: str
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Look in `dist/`, and further only if the backend is known to pack a folder, because every job pays for it."""
    found: globs.Entries = {}
    for folder in {"dist", os.path.normpath(f"{cwd}/dist")}:
        if not os.path.exists(f"{workspace}/{folder}"):
            continue
        with suppress(OSError), os.scandir(f"{workspace}/{folder}") as entries:
            found |= {f"{folder}/{entry.name}": entry for entry in entries if entry.name.endswith(_SUFFIX)}
    if _missing_rules(workspace, run_folder):
        found |= globs.matches(workspace, _NEAR_THE_TOP)
    for name, entry in sorted(found.items()):
        with suppress(OSError):  # a job beside this one has removed it
            if entry.stat().st_ctime >= since - CLOCK_TICK:
                yield name, entry


@cache
def _missing_rules(workspace: Path, run_folder: Path) -> list[MissingRule]:
    root = workspace.resolve()
    if not (root / STATE).is_dir():  # a copy or a sandbox
        return []
    folders = [root / STATE] if run_folder.is_relative_to(root / STATE) else [root / STATE, run_folder]
    return [rule for folder in folders for rule in missing_rules(root, folder)]


def _packed_folder(archive: Path, run_folder: Path, workspace: Path) -> str:
    """Return the folder of Lanes that the archive holds, or nothing. Only an sdist counts."""
    names = _sdist_members(archive)
    for name in names:
        # A `!.gitignore` rule brings back the one file in there that does no harm.
        if (state := re.match(rf"(.*/)?{re.escape(STATE)}(?=/)", name)) and name != f"{state[0]}/.gitignore":
            return state[0]
    # The sdist's project may lie above or below the workspace, so a run folder is known by the end of its path.
    own_runs = {run_folder, *(entry.resolve() for entry in run_dir.known_runs(workspace / STATE))}
    for name in names:
        in_run = re.fullmatch(rf"(.+?)/(jobs/.+|result\.json|{re.escape(run_dir.JOURNAL)})", name)
        if in_run and any(str(folder).endswith(f"/{in_run[1]}") for folder in own_runs):
            return in_run[1]
    return ""


def _sdist_members(archive: Path) -> list[str]:
    """Return the paths of an sdist's files below its one top folder, and none for any other archive."""
    import tarfile
    import zlib

    names = []
    with suppress(OSError, EOFError, tarfile.TarError, zlib.error), tarfile.open(archive, "r:gz") as tar:
        for member in tar:
            top, _, name = member.name.partition("/")
            if not re.search(r"-\d", top):  # it is not NAME-VERSION, so spare unpacking the rest
                return []
            if not member.isdir():
                names.append(name)
    return names if "PKG-INFO" in names else []
