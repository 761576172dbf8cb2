"""Finds and restores a job's coverage.py data, so that later jobs get that data even when the job is a cache hit."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from lanes.plan.sharing.coverage_files import DEFAULT_DATA_FILE, CoverageUse
from lanes.workspace.coverage_data import copy_data, data_files


class CoverageFiles:
    """The coverage.py data files of one job.

    `use` says what the job's commands do with coverage data. `private_folder` holds the job's data until the run ends.
    """

    def __init__(
        self, root: Path, use: CoverageUse | None, private_folder: Path, is_in_checkout: bool, waits_for_jobs: bool
    ) -> None:
        self._root = root
        self._use = use or CoverageUse(data_file=DEFAULT_DATA_FILE)
        self._main_file = root / self._use.data_file
        self._private_folder = private_folder
        self._is_in_checkout = is_in_checkout
        self._waits_for_jobs = waits_for_jobs

    def versions_in_checkout(self) -> Mapping[str, object]:
        """Map the name of each data file in the checkout to a value that changes whenever the file is written."""
        return data_files(self._main_file.parent, self._main_file.name)

    def paths_in_checkout(self) -> list[str]:
        """Return the data files in the checkout, by their paths from the project's folder."""
        return [os.path.relpath(self._main_file.with_name(name), self._root) for name in self.versions_in_checkout()]

    def written_since(self, earlier_versions: Mapping[str, object]) -> list[Path]:
        """Return the data files that the job has written. Pass what `versions_in_checkout` returned before it ran."""
        if self._use.private:
            return [self._private_folder / name for name in data_files(self._private_folder, self._main_file.name)]
        if not self._is_in_checkout:
            return []
        written = []
        for name, version in self.versions_in_checkout().items():
            if version != earlier_versions.get(name):
                written.append(self._main_file.with_name(name))
        return written

    def read_from_earlier_runs(self) -> list[str]:
        """Return the coverage data files in the checkout if the job reads data that this run did not produce.

        An example is a job that only runs `coverage report`, and waits for no other job.
        """
        gets_data_from_this_run = self._waits_for_jobs and not self._use.appends
        if not self._use.globs or self._use.measures or gets_data_from_this_run:
            return []
        return self.paths_in_checkout()

    def restore(self, files: Sequence[Path]) -> None:
        """Copy stored data files to where a run of the job would have left them."""
        if self._use.measures:
            # The folder must exist even without data. Otherwise a later job would use the data of an earlier run.
            self._private_folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            copy_data(file, self._private_folder)
            copy_data(file, self._main_file.parent)
