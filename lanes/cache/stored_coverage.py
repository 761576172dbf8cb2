"""Keeps a job's coverage.py data with its pass, so that a later job finds the same data after a hit as after a run."""

import os
from collections.abc import Sequence
from pathlib import Path

from lanes.engine.job_context import JobContext
from lanes.plan.sharing.coverage_files import DEFAULT_DATA_FILE, CoverageUse
from lanes.plan.sharing.footprints import Footprints
from lanes.workspace.coverage_data import copy_data, data_files, data_folder


class CoverageFiles:
    """Make it before the job runs."""

    def __init__(self, ctx: JobContext) -> None:
        self._root = ctx.paths.project
        self._use = Footprints.of(ctx.run.plan).by_job[ctx.job.id].coverage or CoverageUse(data_file=DEFAULT_DATA_FILE)
        self._main = self._root / self._use.data_file
        self._own = data_folder(ctx.run, ctx.job.id)
        self._is_in_checkout = ctx.job.definition.workspace_kind == "checkout"
        self._has_awaited_jobs = bool(ctx.needed)
        self._before = data_files(self._main.parent, self._main.name)

    def made(self) -> list[Path]:
        """Return the data files that the job has left."""
        if self._use.private:
            return [self._own / name for name in data_files(self._own, self._main.name)]
        now = data_files(self._main.parent, self._main.name) if self._is_in_checkout else {}
        return [self._main.with_name(name) for name, version in now.items() if version != self._before.get(name)]

    def read_from_earlier_runs(self) -> list[str]:
        """Return the checkout's data files if the job works on those, as a lone `coverage report` does."""
        if not self._use.globs or self._use.measures or (self._has_awaited_jobs and not self._use.appends):
            return []
        return [os.path.relpath(self._main.with_name(name), self._root) for name in self._before]

    def holds(self, name: str) -> bool:
        """Return whether a path from the project's folder is that of a data file."""
        path = Path(os.path.normpath(self._root / name))
        return path.parent == self._main.parent and path.name in self._before

    def restore(self, files: Sequence[Path]) -> None:
        """Put stored data files where a run of the job would have left them."""
        if self._use.measures:
            self._own.mkdir(parents=True, exist_ok=True)  # Even no data must not be replaced by an earlier run's.
        for file in files:
            copy_data(file, self._own)
            copy_data(file, self._main.parent)
