"""Records which files each job has written in the checkout, whether or not it declares them or git ignores them.

The record accumulates over runs, because a tool such as make does not write an up-to-date file again.
"""

import os
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from lanes.cache.file_kinds import is_tool_cache_folder
from lanes.cache.source_tree import project_top
from lanes.config.model.publish_settings import Publish
from lanes.engine.job_paths import JobPaths
from lanes.engine.journal import read_journal
from lanes.glob_walk import HOST, Entries, Walk
from lanes.plan.request import PlannedJob
from lanes.run_dir import JOURNAL, is_reported, known_runs
from lanes.secrets.masker import Masker
from lanes.system.file_status import file_signature
from lanes.system.filesystem import atomic_write, wait_out_timestamp


class _ReadableFileSystem:
    """The host's files, without the folders that Lanes has no permission to list, such as a container's data.

    A job on the host runs as the same user as Lanes, so its outputs are not in those folders.
    """

    realpath = HOST.realpath
    isdir = HOST.isdir
    exists = HOST.exists

    def entries(self, folder: str) -> Entries | None:
        try:
            return HOST.entries(folder)
        except PermissionError:
            return None


def result_folders(paths: JobPaths, run_id: str, publish: Publish | None) -> set[str]:
    """Return the real paths of the folders that hold Lanes' own results, which are never a job's inputs or outputs.

    These are this run's folder, the earlier runs that `--out` put elsewhere, and the runs published to a folder.
    """
    folders = [paths.run_folder]
    for folder in known_runs(paths.state):
        # A folder that was once given as `--out` may hold the user's files by now, so it must still look like a run.
        if folder.is_symlink() and (is_reported(folder) or (folder / JOURNAL).exists()):
            folders.append(folder)
    if publish and publish.folder is not None:
        # The publishing folder may hold the user's files too, so only the runs in it are returned.
        published = paths.project / os.path.expanduser(publish.folder)
        folders.append(published / run_id)
        folders += published.glob("[0-9]*-[0-9]*-*/")
    return {os.path.realpath(folder) for folder in folders}


def match_outputs(root: Path, globs: Iterable[str], excluded_folders: Collection[str]) -> set[str]:
    """Return the files that match the globs, outside tool caches, `.venv` and folders that cannot be listed."""
    files: set[str] = set()
    for glob in globs:
        walk = Walk(root, glob, skip=_is_not_recorded, without=excluded_folders, file_system=_ReadableFileSystem())
        files.update(walk.files)
    return files


class WrittenFiles:
    """The stored lists of the files that each job has written. `folder` holds one list for each job."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def load(self, job: PlannedJob) -> list[str]:
        """Return the sorted paths, from the project's folder, that the job is known to have written."""
        try:
            with open(f"{self._folder}/{job.folder}", "rb") as file:
                content = file.read()
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(path for path in os.fsdecode(content).split("\0") if path)

    def save(self, job: PlannedJob, paths: Iterable[str]) -> None:
        """Replace the job's list with these paths."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with atomic_write(self._folder / job.folder) as file:
            file.write(os.fsencode("\0".join(paths)))


class WriteRecorder:
    """Finds what a job writes, by comparing the checkout before and after. Create it just before the job runs.

    What a concurrent job writes without declaring it is attributed to this job too, which can only cause a miss.
    """

    def __init__(
        self,
        job: PlannedJob,
        paths: JobPaths,
        written_files: WrittenFiles,
        list_result_folders: Callable[[], Collection[str]],
        list_concurrent_jobs: Callable[[], Collection[PlannedJob]],
    ) -> None:
        self._job = job
        self._run_folder = paths.run_folder
        self._root = paths.project.resolve()
        self._top = project_top(self._root)
        self._written_files = written_files
        self._list_result_folders = list_result_folders
        self._list_concurrent_jobs = list_concurrent_jobs
        self._started = time.time()
        before = self._scan()
        # File times are coarse. Without this wait, a write by the job could leave a file's signature as it is.
        latest_change = max((status.st_ctime_ns for status in before.values()), default=1)
        wait_out_timestamp(latest_change)
        self._signatures_before = {name: file_signature(status) for name, status in before.items()}

    def record(self, masker: Masker) -> None:
        """Add the files that have changed to the job's stored list, and drop from it those that no longer exist.

        Raise `OSError` if the list is incomplete, as it is when a file's name holds a secret.
        """
        root = self._root
        written = set()
        for name, status in self._scan().items():
            if file_signature(status) != self._signatures_before.get(name):
                written.add(os.path.relpath(self._top / name, root))
        if written and (concurrent_globs := self._output_globs_of_concurrent_jobs()):
            job = self._job.definition
            declared_by_others = match_outputs(root, concurrent_globs, ())
            declared_by_this_job = match_outputs(root, (*job.artifacts.paths, *job.junit), ())
            written -= declared_by_others - declared_by_this_job
        earlier = self._written_files.load(self._job)
        written.update(name for name in earlier if os.path.lexists(root / name))
        secret = {name for name in written if masker.holds(os.fsencode(name))} if masker else set()
        if sorted(written - secret) != earlier:
            self._written_files.save(self._job, written - secret)
        if secret:
            raise OSError("the name of a file holds a secret")

    def _output_globs_of_concurrent_jobs(self) -> set[str]:
        """Return the `artifacts` and `junit` globs of the jobs that worked in the checkout while this one did."""
        candidates = self._list_concurrent_jobs()
        if not candidates:
            return set()
        journal = read_journal(self._run_folder)
        if journal is None:
            return set()
        globs: set[str] = set()
        for other in candidates:
            if other.id not in journal.began or other.definition.workspace_kind != "checkout":
                continue
            result = journal.finished.get(other.id)
            ended_earlier = result is not None and journal.began[other.id] + result.seconds < self._started
            if not ended_earlier:
                globs.update(other.definition.artifacts.paths, other.definition.junit)
        return globs

    def _scan(self) -> dict[str, os.stat_result]:
        """Return the status of every file and link in the repository, by its path from the top."""
        walk = Walk(
            self._top,
            "**",
            skip=_is_not_recorded,
            without=self._list_result_folders(),
            enter_runs=True,
            file_system=_ReadableFileSystem(),
        )
        statuses = {}
        for name in (*walk.files, *walk.links):
            with suppress(FileNotFoundError, NotADirectoryError):  # Another job may have just removed the file.
                statuses[name] = os.lstat(f"{self._top}/{name}")
        return statuses


def _is_not_recorded(folder: str) -> bool:
    """Return whether a folder is `.venv` or a tool's cache, whose files are never recorded as a job's outputs.

    The key covers `.venv` as installed packages.
    """
    return folder == ".venv" or is_tool_cache_folder(folder)
