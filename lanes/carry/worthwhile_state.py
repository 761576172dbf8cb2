"""Finds the parts of a project's state that the next run is likely to use."""

from collections.abc import Iterable
from pathlib import Path

from lanes.cache.pass_store import store_in
from lanes.carry import state_paths
from lanes.environment_folders import ENVIRONMENTS, WHEELS
from lanes.environments import store
from lanes.environments.kept import kept_paths
from lanes.plan.request import PlannedJob
from lanes.system.filesystem import CLOCK_TICK
from lanes.workspace.cache_dirs import JobCaches


class WorthwhileState:
    """Lists paths in the project, after a run that began at the Unix time `started`. Some of them may not exist."""

    def __init__(self, project: Path, started: float) -> None:
        self._project = project
        self._started = started

    def test_durations(self, job: PlannedJob) -> list[Path]:
        """Return the file with the durations of the job's tests."""
        return [self._project / state_paths.TEST_TIMES / f"{job.folder}.json"]

    def results(self, job: PlannedJob) -> list[Path]:
        """Return the job's cached passes and `--changed` records, and what Lanes has learned by observing it.

        An idle session is left out, because it rests on the files' inodes and times.
        """
        passes = self._project / state_paths.PASSES / job.folder
        records = self._project / state_paths.TEST_RECORDS / job.folder
        return [
            *self._last_used(passes.glob("*.zip")),
            *store_in(self._project / ".lanes").state_folder.glob(f"*/{job.folder}"),
            *self._last_used(records.glob("*.record")),
            *records.glob("*.txt"),
        ]

    def job_caches(self, job: PlannedJob) -> list[Path]:
        """Return the folders of the job's `caches`."""
        return JobCaches(self._project / ".lanes", job.id, job.definition.caches).stored_paths()

    def nox_environments(self, job: PlannedJob) -> list[Path]:
        """Return the job's environments that Lanes checks before each use."""
        folder = self._project / ENVIRONMENTS / job.folder
        paths = []
        for entry in self._last_used_entries(folder):
            if environments := kept_paths(entry):
                paths += [folder / store.JOB_FILE, store.lock_file(entry), *environments]
        return paths

    def wheels(self) -> list[Path]:
        """Return the wheels of the project's source folders, and the environments in which they are built."""
        paths = []
        entries = []
        for folder in (self._project / WHEELS).glob("*/"):
            # The source folder of a job's temporary copy is gone.
            if Path(store.owner_of(folder, store.SOURCE_FILE)).is_dir():
                paths.append(folder / store.SOURCE_FILE)
                entries += self._last_used_entries(folder)
        entries += self._last_used_entries(self._project / store.BUILD_ENVIRONMENTS)
        return [*paths, *entries, *map(store.lock_file, entries)]

    def _last_used_entries(self, folder: Path) -> list[Path]:
        """Return those entries in a folder of the environment store whose lock files `_last_used` chooses."""
        locks = [lock for lock in folder.glob(f"*{store.LOCK_SUFFIX}") if lock.with_suffix("").is_dir()]
        return [lock.with_suffix("") for lock in self._last_used(locks)]

    def _last_used(self, files: Iterable[Path]) -> list[Path]:
        """Return the files that the run has used. If there are none, as after a blocked job, return the newest one."""
        times = {file: file.lstat().st_mtime for file in files}
        used = [file for file, time in times.items() if time >= self._started - CLOCK_TICK]
        return used or sorted(times, key=times.__getitem__)[-1:]
