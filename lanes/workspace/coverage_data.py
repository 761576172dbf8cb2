"""Moves a job's coverage.py data between the checkout and a folder that is the job's alone.

The folder lasts until the end of the run, so that a later job gets the data of the jobs that it waited for, whatever
other jobs have left in the checkout since.
"""

import os
from collections.abc import Callable
from pathlib import Path

from lanes.engine.job_context import JobContext, RunContext
from lanes.plan.request import PlannedJob
from lanes.plan.sharing.coverage_files import CoverageUse
from lanes.plan.sharing.footprints import Footprints
from lanes.system.filesystem import atomic_write, remove_tree

_SQLITE_HEADER = b"SQLite format 3\0"

_Version = tuple[int, int, int]


def open_coverage_data(
    ctx: JobContext, use: CoverageUse, run_started: float
) -> tuple[dict[str, str], Callable[[], None]]:
    """Give a job its data. Return the variables that point coverage.py at it, and what to call at the job's end."""
    folder, _, name = use.data_file.rpartition("/")
    if use.globs or folder or ctx.job.needs or ctx.job.after or _has_name_like(name, ctx.paths.project):
        data = _CoverageData(ctx, use, run_started)
        return data.open(), data.close

    # Most jobs have no data to start from and leave none, so they are spared all further work.
    own = _data_folder_name(ctx.run, ctx.job.id)

    def close() -> None:
        if os.path.exists(own):
            _CoverageData(ctx, use, run_started).close()

    return {"COVERAGE_FILE": f"{own}/{name}"}, close


def _has_name_like(name: str, folder: Path) -> bool:
    return name in "/".join(os.listdir(folder))


class _CoverageData:
    def __init__(self, ctx: JobContext, use: CoverageUse, run_started: float) -> None:
        data_file = ctx.paths.project / use.data_file
        self._ctx = ctx
        self._use = use
        self._run_started = run_started
        self._name = data_file.name
        self._shared = data_file.parent
        self._own = self._folder_of(ctx.job.id)
        self._working = self._own if use.private else self._shared
        self._before: dict[str, _Version] = {}
        self._found: dict[str, Path] = {}  # the data files that it was given, each with the folder that it came from

    def open(self) -> dict[str, str]:
        """Give the job the data that it is meant to find, and return the variables that point coverage.py at it."""
        awaited = self._awaited_folders()
        # Without awaited data, a job that only reports is asking about an earlier run, as `coverage report` would.
        # A program that Lanes cannot read may be asking the same, but a matrix cell must not find its sibling's data.
        is_reader = bool(self._use.globs or self._ctx.needed or not self._ctx.job.label) and not self._use.measures
        if self._use.private and is_reader and not awaited:
            awaited.insert(0, self._shared)
        elif not self._use.private and (awaited or self._follows_all_data()):
            self._remove_stale_data()
        self._found = {name: folder for folder in awaited for name in self._versions(folder)}
        for name, folder in self._found.items():
            copy_data(folder / name, self._working)
        self._before = self._versions(self._working) if self._found or not self._use.private else {}
        return {"COVERAGE_FILE": str(self._own / self._name)} if self._use.private else {}

    def close(self) -> None:
        """Leave the job's data both in the checkout and in its own folder."""
        now = self._versions(self._working)
        written = [name for name, version in now.items() if version != self._before.get(name)]
        if self._use.measures:
            self._own.mkdir(parents=True, exist_ok=True)  # even no data must not be replaced by an earlier run's
        if not self._use.private:
            for name in now.keys() & {*written, *self._found}:
                copy_data(self._shared / name, self._own)
            return
        removed = self._before.keys() - now.keys()
        if self._use.erases and self._name in written:
            removed |= self._left_by_earlier_runs()
        for name in removed.difference(now):
            (self._shared / name).unlink(missing_ok=True)
        for name in written:
            copy_data(self._own / name, self._shared)
        if now:
            self._drop_mere_copies(now.keys() - written, bool(written or removed or self._use.measures))

    def _drop_mere_copies(self, untouched: set[str], has_own_data: bool) -> None:
        """Remove what would, in a later job, take the place of data that another job of this run has measured."""
        if not has_own_data:
            remove_tree(self._own)
        for name in untouched:
            if self._found.get(name) == self._shared:
                (self._own / name).unlink(missing_ok=True)

    def _folder_of(self, job_id: str) -> Path:
        return data_folder(self._ctx.run, job_id)

    def _awaited_folders(self) -> list[Path]:
        """Return the data folders that the job starts from. Where two hold the same name, the later one counts.

        These are the folders of the nearest awaited jobs that have one, in the order of the plan. Jobs that append come
        last, in the order in which they took their turns, because each has added to the data of the one before.
        """
        job, plan = self._ctx.job, self._ctx.run.plan
        if not ((job.needs or job.after) and self._own.parent.is_dir()):
            return []
        reached, with_data = [job.id], set()
        for id in reached:  # grows while it is read
            if id != job.id and self._folder_of(id).is_dir():
                with_data.add(id)
            else:
                reached += {*plan.jobs[id].needs, *plan.jobs[id].after}.difference(reached)
        appenders = set(filter(self._has_appended, with_data))
        if self._use.appends:  # It must not undo the turns that other jobs have taken before it.
            appenders.update(filter(self._has_appended, plan.jobs.keys() - plan.with_awaited([job.id])))
        others = [self._folder_of(id) for id in plan.jobs if id in with_data and id not in appenders]
        return others + sorted(map(self._folder_of, appenders), key=os.path.getmtime)

    def _has_appended(self, job_id: str) -> bool:
        use = Footprints.of(self._ctx.run.plan).by_job[job_id].coverage
        return bool(use and use.appends and use.data_file == self._use.data_file and self._folder_of(job_id).is_dir())

    def _follows_all_data(self) -> bool:
        """Return whether this is a `serial` job, and a job before it has measured coverage."""
        jobs = self._ctx.run.plan.jobs
        return self._ctx.job.definition.serial and any(self._folder_of(id).is_dir() for id in jobs)

    def _remove_stale_data(self) -> None:
        """Remove an earlier run's data from the checkout, where the job would mistake it for this run's."""
        if self._use.appends:
            return
        for name in self._left_by_earlier_runs():
            if self._use.erases or name == self._name:
                (self._shared / name).unlink(missing_ok=True)

    def _left_by_earlier_runs(self) -> set[str]:
        versions = self._versions(self._shared)
        return {name for name, (modified, _, _) in versions.items() if modified < self._run_started * 1e9}

    def _versions(self, folder: Path) -> dict[str, _Version]:
        return data_files(folder, self._name)


def job_data_folder(run_temp: Path, job: PlannedJob) -> Path:
    """Return the folder in which a job's data is kept until the end of the run. `run_temp` is the run's `spares`."""
    return Path(f"{run_temp}/coverage/{job.folder}")


def data_folder(run: RunContext, job_id: str) -> Path:
    """Return the folder in which a job's data lasts until the end of the run."""
    return Path(_data_folder_name(run, job_id))


def _data_folder_name(run: RunContext, job_id: str) -> str:
    return f"{run.spares}/coverage/{run.plan.jobs[job_id].folder}"


def data_files(folder: Path, main_name: str) -> dict[str, _Version]:
    """Return the data files in a folder: the main one, and those of parallel mode and of workers."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    versions = {}
    for name in names:
        if name == main_name or name.startswith(f"{main_name}."):
            try:
                status = (folder / name).stat()
                if _is_data_file(folder / name):
                    versions[name] = (status.st_mtime_ns, status.st_size, status.st_ino)
            except FileNotFoundError:
                continue  # another job has just combined it
    return versions


def _is_data_file(path: Path) -> bool:
    """A report or a config file may have a similar name, such as `.coverage.json`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def copy_data(source: Path, folder: Path) -> None:
    import shutil

    folder.mkdir(parents=True, exist_ok=True)
    try:
        with source.open("rb") as data, atomic_write(folder / source.name) as copy:
            shutil.copyfileobj(data, copy)
    except FileNotFoundError:
        return  # another job has just combined it
