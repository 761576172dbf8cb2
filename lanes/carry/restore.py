"""Implements `lanes caches restore`, which replaces a checkout's state with that in the cache folder.

This runs before the project's own setup, so nothing here may load the config or the noxfile.
"""

import fcntl
import os
import stat
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from lanes import run_dir
from lanes.carry import cache_folder, state_paths
from lanes.carry.cache_folder import CacheFolder, Manifest, UnusableCache
from lanes.carry.state_archive import list_members, unpack
from lanes.environment_folders import ENVIRONMENTS, WHEELS
from lanes.environments import store
from lanes.errors import LanesError, UsageError
from lanes.system.file_status import hash_file
from lanes.system.filesystem import remove_tree
from lanes.system.working_tree import find_git_top
from lanes.teardown.private_run_dir import private_runs

_RESULT_FOLDERS = (state_paths.PASSES, state_paths.TEST_RECORDS, state_paths.TEST_TIMES)
_ENVIRONMENT_FOLDERS = (ENVIRONMENTS, WHEELS, store.BUILD_ENVIRONMENTS, state_paths.JOB_CACHES)


def restore(project: Path, path: Path, say: Callable[[str], None]) -> None:
    """Remove the project's state, and then restore as much as is usable from the cache folder at `path`."""
    folder = CacheFolder(path, project)
    _refuse_during_a_run(project)
    _remove_state(project)
    is_committed = folder.may_be_committed()
    try:
        if is_committed:
            raise UnusableCache("git tracks files in it, or cannot say")
        manifest = folder.read_manifest()
    except UnusableCache as cause:
        say(f"Nothing was restored from {path}, because {cause}.")
        # No installer may take a package from there. If it has only downloads, installing Lanes left them.
        if folder.path.is_dir():
            folder.clear(keep_downloads=not is_committed and os.listdir(folder.path) == [folder.downloads.name])
        return
    run_dir.state_folder(project)
    if manifest.job_seconds:
        (project / state_paths.JOB_TIMES).write_bytes(msgspec.json.encode(manifest.job_seconds))
    restorer = _Restorer(folder, manifest, say)
    restorer.unpack(cache_folder.RESULTS, project, _RESULT_FOLDERS)
    if manifest.project == str(project):
        restorer.unpack(cache_folder.ENVIRONMENTS, project, _ENVIRONMENT_FOLDERS)
        store.ignore_in_git(project)
        _make_caches_older_than_checkout(project)
    elif cache_folder.ENVIRONMENTS in manifest.archives:
        say(f"The environments were not restored, because they work only in {manifest.project}.")
    restorer.unpack(cache_folder.BUILT_PACKAGES, folder.downloads, [cache_folder.UV])
    if restorer.restored:
        say(f"Restored from {path}: {', '.join(restorer.restored)}.")
    elif not manifest.archives:
        say(f"{path} holds no results or environments.")


def _refuse_during_a_run(project: Path) -> None:
    """Raise `UsageError` if a run of this project is alive, and so may be using its environments and caches."""
    for folder in (*run_dir.known_runs(project / ".lanes"), *private_runs(project).glob("*")):
        if not (folder / run_dir.JOURNAL).is_file():
            continue
        with suppress(FileNotFoundError, PermissionError), (folder / run_dir.JOURNAL).open("rb") as journal:
            try:
                fcntl.flock(journal, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"The run {folder.name} is still in progress. Wait for it, or stop it.") from None


def _remove_state(project: Path) -> None:
    """Remove every result, record and environment in the checkout. Raise `LanesError` if one would remain in use."""
    paths = [*(project / name for name in state_paths.TRUSTED_STATE), *state_paths.environment_folders(project)]
    for path in paths:
        if Path(sys.prefix).resolve().is_relative_to(path):
            raise UsageError(f"Lanes is installed in {path}, which has to be removed. Install Lanes elsewhere.")
    try:
        if (project / ".lanes").is_symlink() or (project / ".lanes").is_file():
            (project / ".lanes").unlink()
        for path in paths:
            remove_tree(path)
    except OSError as error:
        raise LanesError(
            f"The results and environments of an earlier checkout cannot be removed: {error}. A run must not trust "
            "them. Run `lanes fix-permissions`, or clean the checkout."
        ) from None


class _Restorer:
    """Unpacks the archives of one cache folder. `restored` lists those that were usable."""

    def __init__(self, folder: CacheFolder, manifest: Manifest, say: Callable[[str], None]) -> None:
        self.restored: list[str] = []
        self._folder = folder
        self._manifest = manifest
        self._say = say

    def unpack(self, name: str, base: Path, roots: Collection[str]) -> None:
        """Replace the `roots` below `base` with what an archive holds. If it is damaged, leave none of them."""
        if name not in self._manifest.archives or base.is_symlink():
            return
        archive = self._folder.archive(name)
        try:
            if hash_file(str(archive)) != self._manifest.archives[name]:
                raise ValueError("its checksum is wrong")
            _remove_all(base, roots)
            unpack(archive, base, roots)
        except Exception as error:  # For a damaged archive, tarfile and zstd raise many unrelated kinds of exception.
            _remove_all(base, roots)
            self._say(f"{archive.name} was not restored: {error}.")
        else:
            self.restored.append(name)


def _remove_all(base: Path, names: Collection[str]) -> None:
    for name in names:
        if not state_paths.is_behind_link(base, Path(name).parent):
            remove_tree(base / name)


def _make_caches_older_than_checkout(project: Path) -> None:
    """Move the times in the jobs' `caches` back, all by the same amount, until every source file is newer.

    On an agent that keeps its checkout, a source file may be older than what another agent has built from another
    version of it. make and Cargo would take that build for up to date.
    """
    cached = list_members(project, [project / state_paths.JOB_CACHES])
    if not cached:
        return
    checkout = find_git_top(project) or project
    sources = [entry for entry in state_paths.walk_checkout(checkout) if entry.is_file(follow_symlinks=False)]
    oldest_source = min((entry.stat().st_mtime for entry in sources), default=0)
    # The folders are left out, because the unpacking has just made some of them.
    files = {name: status for name, status in cached.items() if stat.S_ISREG(status.st_mode)}
    excess = max((status.st_mtime for status in files.values()), default=0) - int(oldest_source) + 1
    if excess > 0:
        for name, status in files.items():
            os.utime(project / name, (status.st_atime, max(status.st_mtime - excess, 0)))
