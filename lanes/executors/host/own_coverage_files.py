"""Shows a job only its own coverage data among the files that match its `artifacts`, while other jobs write theirs."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from lanes import globs as glob_search
from lanes.engine.executor_protocol import Executor
from lanes.engine.snapshots import Stamp
from lanes.engine.workspace_protocol import Workspace
from lanes.executors.host import host_files
from lanes.plan.sharing.coverage_artifacts import CoverageArtifacts
from lanes.plan.sharing.coverage_files import CoverageUse
from lanes.plan.sharing.glob_overlap import overlaps_any


class OwnCoverageFiles:
    """Wraps the executor of a job in the checkout, and forwards all but the listing and fetching of files to it.

    `others` has globs for the data files of the run's other jobs. The job's private data files appear under the names
    that they will have in the checkout once the job has ended.
    """

    def __init__(
        self, executor: Executor, artifacts: CoverageArtifacts, use: CoverageUse, others: Collection[str]
    ) -> None:
        self._executor = executor
        self._artifacts = artifacts
        self._use = use
        self._others = [glob for glob in others if overlaps_any(glob, artifacts.globs)]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executor, name)

    def open(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._executor.open(workspace)

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        data_globs = [glob for glob in globs if glob in self._artifacts.globs]
        stamps = self._executor.stamps([glob for glob in globs if glob not in data_globs], confined)
        if not data_globs:
            return stamps
        root = self._workspace.root
        foreign = glob_search.matches(root, self._others).keys()
        own = glob_search.matches(root, self._artifacts.own_files).keys()
        for name, stamp in self._executor.stamps(data_globs, confined).items():
            if name in own or name not in foreign:
                stamps[name] = stamp
        return stamps | {
            name: stamp for name, stamp in self._private_stamps().items() if overlaps_any(name, data_globs)
        }

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        files = self._executor.fetch_files(names)
        for name in files.keys() & self._private_stamps().keys():
            files[name] = self._private_folder / os.path.basename(name)
        return files

    @property
    def _private_folder(self) -> Path:
        return Path(self._workspace.env["COVERAGE_FILE"]).parent

    def _private_stamps(self) -> dict[str, Stamp]:
        """Return the stamps of the files in the job's private data folder, by their paths in the checkout."""
        if not self._use.private:
            return {}
        usual_folder = os.path.dirname(self._use.data_file)
        stamps = host_files.stamps(self._private_folder, ["*"])
        return {os.path.join(usual_folder, name): stamp for name, stamp in stamps.items()}
