"""Reads the files, such as artifacts, that must still be as the job left them for its stored pass to be reused.

These files cannot be in the cache key, because the job may write them. A hit restores only artifacts, and only on CI.
"""

import glob
import os
from collections.abc import Collection
from pathlib import Path

from lanes.cache.cache_key import Parts, escape_names
from lanes.cache.file_kinds import is_python_environment, is_tool_cache_file, is_tool_cache_folder
from lanes.cache.input_files import DeclaredOutputs, Snapshot
from lanes.cache.job_scope import JobScope
from lanes.cache.output_files import match_outputs
from lanes.cache.site_folders import site_folder_digests, site_folders_in
from lanes.cache.stored_coverage import CoverageFiles
from lanes.plan.request import PlannedJob
from lanes.system.filesystem import is_readable

ENVIRONMENTS = "environments"  # The name of the part that holds the job's Nox and tox environments.


class CheckoutState:
    """Reads the digests of the files that a job both depends on and may write.

    `environments_folder` is where Lanes has Nox build the job's virtual environments. There is no `snapshot`
    for a narrow key, where the observer has shown which of the files that the commands name are really used.
    """

    def __init__(
        self,
        scope: JobScope,
        snapshot: Snapshot | None,
        outputs: DeclaredOutputs,
        coverage: CoverageFiles,
        environments_folder: Path,
        all_jobs: Collection[PlannedJob],
    ) -> None:
        self._scope = scope
        self._snapshot = snapshot
        self._outputs = outputs
        self._coverage = coverage
        self._environments_folder = environments_folder
        self._all_jobs = all_jobs

    def read(self, artifact_paths: Collection[str]) -> Parts:
        """Return the digests to compare before a cache hit.

        They cover the files that the job's commands name and its key leaves out, its artifacts in the checkout, and its
        Nox and tox environments.

        `artifact_paths` are the artifacts that the job's result lists.
        """
        scope = self._scope
        artifacts = scope.read_digests(self._find_artifacts(artifact_paths), "artifacts")
        return escape_names(
            {
                "named files": self.read_named_files(),
                "artifacts": {f"its artifact {name}": digest for name, digest in artifacts.items()},
                ENVIRONMENTS: site_folder_digests(self.session_site_folders(), scope.root, scope.digests),
            }
        )

    def read_outputs(self) -> Parts:
        """Return the digests of all that the job has written in the checkout, where a later job may read it.

        Coverage data is left out, because a hit restores it.
        """
        coverage_files = self._coverage.paths_in_checkout()
        outputs = {}
        for name, digest in self._scope.output_digests(self._scope.job).items():
            if os.path.normpath(name) not in coverage_files:
                outputs[f"its output {name}"] = digest
        return escape_names({"outputs": outputs})

    def read_named_files(self) -> dict[str, str]:
        """Return the digests of the files that the commands name and the key leaves out, such as ignored data."""
        scope = self._scope
        names = set(self._coverage.read_from_earlier_runs())
        if self._snapshot is None:
            return scope.read_digests(names - self._find_declared_outputs(), "named files") if names else {}
        names.update(scope.named_files())
        if scope.covers_project:
            for name in match_outputs(scope.root, self._named_globs(self._snapshot), scope.excluded_folders):
                if name not in self._outputs.of_any_job and not is_tool_cache_file(name):
                    names.add(name)
        outside_key = names.difference(self._snapshot.files) - self._find_declared_outputs()
        readable = [name for name in outside_key if is_readable(scope.root / name)]
        digests = scope.read_digests(readable, "named files")
        for folder in self._named_empty_folders():
            digests[folder] = "empty"
        return digests

    def session_site_folders(self) -> list[str]:
        """Return the site folders of the environments that Nox or tox builds for the job, and may use again."""
        prefixes = list(self._environments_folder.glob("*/*/"))
        # A job with the `tox` key has no use for the environments that other jobs build beside its own.
        own_name = self._scope.definition.tox
        pattern = f"{glob.escape(own_name)}*/" if own_name else "[!.]*/"
        for tool in ("nox", "tox"):
            if self._scope.commands.has_any(tool):
                prefixes += (self._scope.cwd / f".{tool}").glob(pattern)
        return site_folders_in(map(str, prefixes))

    def _named_empty_folders(self) -> list[str]:
        """Return the repository's empty folders that the commands name. No file in the key shows that they exist."""
        scope = self._scope
        if not scope.covers_project:
            return []
        empty = []
        for path in scope.commands.folders:
            if Path(path).is_relative_to(scope.top) and is_readable(path) and not os.listdir(path):
                empty.append(f"{os.path.relpath(path, scope.root)}/")
        return empty

    def _named_globs(self, snapshot: Snapshot) -> list[str]:
        """Return the globs in the job's commands, and the folders that they name which the key does not cover.

        Such a folder is usually one that git ignores. Paths outside the repository, or in a folder that a tool manages,
        are left out.
        """
        scope = self._scope
        globs = []
        for path in map(Path, (*scope.commands.globs, *scope.commands.folders)):
            name = os.path.relpath(path, scope.root)
            if name == "." or f"{name}/" in snapshot.folders or not path.is_relative_to(scope.top):
                continue
            below_top = [folder for folder in (path, *path.parents) if scope.top in folder.parents]
            if not any(map(_is_managed_by_tool, below_top)):
                globs.append(name)
        return globs

    def _find_declared_outputs(self) -> set[str]:
        """Return the files in the checkout that the job's `artifacts` and `junit` match."""
        scope = self._scope
        job = scope.definition
        if job.workspace_kind != "checkout":
            return set()
        return match_outputs(scope.root, (*job.artifacts.paths, *job.junit), scope.excluded_folders)

    def _find_artifacts(self, artifact_paths: Collection[str]) -> set[str]:
        """Return the files in the checkout that the job's `artifacts` match, except the artifacts of other jobs."""
        scope = self._scope
        if scope.definition.workspace_kind != "checkout":
            return set()
        matched = match_outputs(scope.root, scope.definition.artifacts.paths, scope.excluded_folders)
        matched = matched.difference(self._coverage.paths_in_checkout())  # A hit restores these.
        if matched.issubset(artifact_paths):
            return matched
        other_globs: set[str] = set()
        for other in self._all_jobs:
            if other.id != scope.job.id and other.definition.workspace_kind == "checkout":
                other_globs.update(other.definition.artifacts.paths)
        of_other_jobs = match_outputs(scope.root, other_globs, scope.excluded_folders).difference(artifact_paths)
        return matched - of_other_jobs


def _is_managed_by_tool(folder: Path) -> bool:
    """Return whether a folder is `.git`, a tool's cache, `node_modules` or a Python environment."""
    if folder.name in (".git", "node_modules") or is_tool_cache_folder(folder.name):
        return True
    return is_python_environment(str(folder))
