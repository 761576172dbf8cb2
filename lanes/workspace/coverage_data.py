"""Moves a job's coverage.py data between the checkout and a private folder, so that parallel jobs do not mix it.

The private folder lasts until the end of the run. A later job therefore gets the data of the jobs that it waited for,
whatever other jobs have left in the checkout since.
"""

import os
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

from lanes.plan.request import PlannedJob
from lanes.plan.sharing.coverage_files import CoverageUse
from lanes.plan.sharing.footprints import Footprints
from lanes.system.filesystem import atomic_write, remove_tree

_SQLITE_HEADER = b"SQLite format 3\0"

_Version = tuple[int, int, int]  # A file's modification time in nanoseconds, its size and its inode.


class CoverageData:
    """One job's coverage.py data files.

    `run_jobs` are all jobs of the run, by id. For a job that appends to existing data, `appends_after` are the jobs
    that it does not wait for, but that may have appended to the same data before it.
    """

    def __init__(
        self,
        job: PlannedJob,
        use: CoverageUse,
        *,
        project: Path,
        run_temp: Path,
        needs_folder: Path,
        run_jobs: Mapping[str, PlannedJob],
        footprints: Footprints,
        has_needed_jobs: bool,
        appends_after: Collection[str],
    ) -> None:
        self._job = job
        self._use = use
        self._project = project
        self._run_temp = run_temp
        self._needs_folder = needs_folder
        self._run_jobs = run_jobs
        self._footprints = footprints
        self._has_needed_jobs = has_needed_jobs
        self._appends_after = appends_after
        self._name = use.data_file.rpartition("/")[2]
        self._private_folder = job_data_folder(run_temp, job)
        self._starts_without_data = False
        self._before: dict[str, _Version] = {}
        self._received: dict[str, Path] = {}  # The data files that the job was given, with the folder of each.

    def open(self) -> dict[str, str]:
        """Copy in the coverage data that the job starts with, and return `COVERAGE_FILE` if the job has a private file.

        That data comes from the jobs in its `needs` and `after`. If they have none, a job that may only be reporting
        gets the data in the checkout.
        """
        private_variables = {"COVERAGE_FILE": f"{self._private_folder}/{self._name}"}
        if not self._may_start_with_data():  # Most jobs have nothing to do with coverage, and stop here.
            self._starts_without_data = True
            return private_variables

        from_other_machines = self._folders_from_other_machines()
        sources = from_other_machines + self._awaited_folders()
        if self._use.private:
            if not sources and self._may_report_on_earlier_run():
                sources = [self._checkout_folder]
        elif sources or self._is_serial_after_measuring_job():
            self._remove_stale_data()
        for folder in sources:
            self._received |= dict.fromkeys(self._versions(folder), folder)
        for name in self._older_than_shards():
            if not self._use.private:
                (self._checkout_folder / name).unlink(missing_ok=True)
            elif self._received.get(name) == self._checkout_folder:
                del self._received[name]
        self._copy_received_files(from_other_machines)
        if self._received or not self._use.private:
            self._before = self._versions(self._working_folder)
        return private_variables if self._use.private else {}

    def close(self) -> None:
        """Copy the coverage data that the job wrote, so that both the checkout and the job's private folder have it."""
        if self._starts_without_data and not self._private_folder.exists():
            return
        now = self._versions(self._working_folder)
        written = [name for name, version in now.items() if version != self._before.get(name)]
        if self._use.measures:
            # An empty folder tells later jobs that this job measured nothing, so they take no earlier run's data.
            self._private_folder.mkdir(parents=True, exist_ok=True)
        if not self._use.private:
            for name in now.keys() & {*written, *self._received}:
                copy_data(self._checkout_folder / name, self._private_folder)
            return
        removed = self._before.keys() - now.keys()
        if self._use.erases and self._name in written:
            removed |= self._left_by_earlier_runs()
        for name in removed.difference(now):
            (self._checkout_folder / name).unlink(missing_ok=True)
        for name in written:
            copy_data(self._private_folder / name, self._checkout_folder)
        if now:
            self._remove_unchanged_copies(now.keys() - written, bool(written or removed or self._use.measures))

    @cached_property
    def _checkout_folder(self) -> Path:
        """The folder in the checkout where coverage.py would keep the data without Lanes."""
        return (self._project / self._use.data_file).parent

    @property
    def _working_folder(self) -> Path:
        """The folder in which the job's commands read and write the data."""
        return self._private_folder if self._use.private else self._checkout_folder

    def _may_start_with_data(self) -> bool:
        if self._use.globs or "/" in self._use.data_file or self._job.needs or self._job.after:
            return True
        return any(self._name in name for name in os.listdir(self._project))

    def _may_report_on_earlier_run(self) -> bool:
        """Return whether the job may read coverage data that an earlier run left, as a lone `coverage report` does.

        That is assumed of any job that is not known to measure coverage, because Lanes cannot tell what an unknown
        program does. The exception is a matrix cell or Nox variant that waits for no job and is not known to use a data
        file: it must not find the data of another cell.
        """
        if self._use.measures:
            return False
        return bool(self._use.globs or self._has_needed_jobs or not self._job.label)

    def _copy_received_files(self, from_other_machines: list[Path]) -> None:
        """Copy in the files that the job starts with. A name that several machines have used gets a suffix for each."""
        for name, folder in list(self._received.items()):
            namesakes = [other for other in from_other_machines if is_data_file(other / name)]
            if len(namesakes) < 2 or folder not in namesakes:
                copy_data(folder / name, self._working_folder)
                continue
            del self._received[name]
            for number, namesake in enumerate(namesakes, start=1):
                self._received[f"{name}.machine-{number}"] = namesake
                copy_data(namesake / name, self._working_folder, f"{name}.machine-{number}")

    def _remove_unchanged_copies(self, unchanged: set[str], has_own_data: bool) -> None:
        """Delete from the private folder the data files that were copied from the checkout and not changed.

        Without `has_own_data`, delete the whole folder. A later job would otherwise receive those old copies in place
        of data that another job of this run has measured.
        """
        if not has_own_data:
            remove_tree(self._private_folder)
        for name in unchanged:
            if self._received.get(name) == self._checkout_folder:
                (self._private_folder / name).unlink(missing_ok=True)

    def _folder_of(self, job_id: str) -> Path:
        return job_data_folder(self._run_temp, self._run_jobs[job_id])

    def _folders_from_other_machines(self) -> list[Path]:
        """Return where the artifacts of the awaited jobs that ran on shards or other machines hold coverage data."""
        jobs = self._run_jobs
        ended = [folder for job_id, folder in self._job.needs_layout.items() if job_id in jobs and jobs[job_id].settled]
        folders = [(self._needs_folder / folder / self._use.data_file).parent for folder in ended]
        return list(filter(self._versions, folders))

    def _older_than_shards(self) -> list[str]:
        """Under `merge --finish`, return the data files in the checkout from before the awaited jobs ran on the shards.

        The job would otherwise report on an earlier run, if the shards have not kept their data as artifacts.
        """
        results = [self._run_jobs[job_id].settled for job_id in (*self._job.needs, *self._job.after)]
        starts = [result.started for result in results if result and result.started]
        if not starts:
            return []
        versions = self._versions(self._checkout_folder)
        return [name for name, (modified, _, _) in versions.items() if modified < min(starts) * 1e9]

    def _awaited_folders(self) -> list[Path]:
        """Return the coverage folders of the jobs that this job waits for. Of two files with one name, the later wins.

        These are the folders of the nearest awaited jobs that have one, in the order of the plan. Jobs that append come
        last, in the order in which they took their turns, because each has added to the data of the one before.
        """
        if not (self._job.needs or self._job.after) or not self._private_folder.parent.is_dir():
            return []
        with_data = self._nearest_awaited_jobs_with_data()
        appenders = set(filter(self._has_appended, {*with_data, *self._appends_after}))
        others = with_data - appenders
        folders = [self._folder_of(job_id) for job_id in self._run_jobs if job_id in others]
        return folders + sorted(map(self._folder_of, appenders), key=os.path.getmtime)

    def _nearest_awaited_jobs_with_data(self) -> set[str]:
        """Return the jobs in `needs` and `after` that have coverage data. For one without, search its dependencies."""
        with_data = set()
        seen = set()
        pending = [*self._job.needs, *self._job.after]
        while pending:
            job_id = pending.pop()
            if job_id in seen:
                continue
            seen.add(job_id)
            if self._folder_of(job_id).is_dir():
                with_data.add(job_id)
            else:
                pending += [*self._run_jobs[job_id].needs, *self._run_jobs[job_id].after]
        return with_data

    def _has_appended(self, job_id: str) -> bool:
        """Return whether the job `job_id` has appended to the coverage data file that this job uses."""
        use = self._footprints.by_job[job_id].coverage
        return bool(use and use.appends and use.data_file == self._use.data_file and self._folder_of(job_id).is_dir())

    def _is_serial_after_measuring_job(self) -> bool:
        return self._job.definition.serial and any(self._folder_of(job_id).is_dir() for job_id in self._run_jobs)

    def _remove_stale_data(self) -> None:
        """Remove an earlier run's data from the checkout, where the job would mistake it for this run's."""
        if self._use.appends:
            return
        for name in self._left_by_earlier_runs():
            if self._use.erases or name == self._name:
                (self._checkout_folder / name).unlink(missing_ok=True)

    def _left_by_earlier_runs(self) -> set[str]:
        """Return the names of the data files in the checkout that were last modified before this run's first job."""
        run_started = self._footprints.read_at * 1e9
        versions = self._versions(self._checkout_folder)
        return {name for name, (modified, _, _) in versions.items() if modified < run_started}

    def _versions(self, folder: Path) -> dict[str, _Version]:
        return data_files(folder, self._name)


def job_data_folder(run_temp: Path, job: PlannedJob) -> Path:
    """Return a job's private data folder. `run_temp` is a temporary folder that lasts until the end of the run."""
    return Path(f"{run_temp}/coverage/{job.folder}")


def data_files(folder: Path, main_name: str) -> dict[str, _Version]:
    """Return the modification time, size and inode of each coverage data file in `folder`, by file name.

    Those are the main file, such as `.coverage`, and the files of parallel mode and workers, such as `.coverage.123`.
    """
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    versions = {}
    for name in names:
        if name == main_name or name.startswith(f"{main_name}."):
            try:
                status = (folder / name).stat()
                if is_data_file(folder / name):
                    versions[name] = (status.st_mtime_ns, status.st_size, status.st_ino)
            except FileNotFoundError:
                continue  # Another job has just run `coverage combine`, which deletes its input files.
    return versions


def is_data_file(path: Path) -> bool:
    """Return whether the file is an SQLite database, and not a report with a similar name such as `.coverage.json`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def copy_data(source: Path, folder: Path, new_name: str | None = None) -> None:
    """Copy a data file into `folder` atomically, so that no parallel job reads half of it."""
    import shutil

    folder.mkdir(parents=True, exist_ok=True)
    try:
        with source.open("rb") as data, atomic_write(folder / (new_name or source.name)) as copy:
            shutil.copyfileobj(data, copy)
    except FileNotFoundError:
        return  # Another job has just run `coverage combine`, which deletes its input files.
