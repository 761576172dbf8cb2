"""The files that a hit needs just as the job left them.

They cannot be in the key, because the job may write them, and a hit does not restore them.
"""

import os
from collections.abc import Collection
from pathlib import Path

from lanes.cache.file_kinds import is_python_environment, is_tool_cache_file, is_tool_cache_folder
from lanes.cache.input_files import DeclaredOutputs, Snapshot
from lanes.cache.job_view import JobView
from lanes.cache.key import Parts, printable
from lanes.cache.output_files import matching
from lanes.cache.python_packages import contents_of_sites, sites_in
from lanes.cache.stored_coverage import CoverageFiles

ENVIRONMENTS = "environments"


class CheckoutState:
    def __init__(self, view: JobView, snapshot: Snapshot, outputs: DeclaredOutputs) -> None:
        self._view = view
        self._snapshot = snapshot
        self._outputs = outputs

    def read(self, kept: Collection[str]) -> Parts:
        """Return the state that every hit needs. `kept` are the paths of the job's artifacts."""
        artifacts = self._view.read(self._artifacts(kept), "artifacts")
        return printable(
            {
                "named files": self.named_files(),
                "artifacts": {f"its artifact {name}": digest for name, digest in artifacts.items()},
                ENVIRONMENTS: self.environments(),
            }
        )

    def outputs(self) -> Parts:
        """Return the state of all that the job has written in the checkout, where a later job may read it."""
        restored = CoverageFiles(self._view.ctx)
        written = self._view.written(self._view.ctx.job)
        outputs = {f"its output {name}": digest for name, digest in written.items() if not restored.holds(name)}
        return printable({"outputs": outputs})

    def named_files(self) -> dict[str, str]:
        """Return the digests of what the commands name and the key leaves out, such as ignored data."""
        view = self._view
        names = view.named_files().union(CoverageFiles(view.ctx).read_from_earlier_runs())
        if view.covers_project:
            found = matching(view.root, self._named_globs(), view.without) - self._outputs.of_any_job
            names.update(name for name in found if not is_tool_cache_file(name))
        names = names - self._snapshot.files.keys() - self._own_outputs()
        digests = view.read(
            (name for name in names if os.access(view.root / name, os.R_OK, effective_ids=True)), "named files"
        )
        return digests | dict.fromkeys(self._named_empty_folders(), "empty")

    def _named_empty_folders(self) -> list[str]:
        """Return the repository's empty folders that the commands name. No file shows that they exist."""
        view = self._view
        named = [path for path in view.commands.folders if view.covers_project and Path(path).is_relative_to(view.top)]
        empty = [path for path in named if os.access(path, os.R_OK, effective_ids=True) and not os.listdir(path)]
        return [f"{os.path.relpath(path, view.root)}/" for path in empty]

    def environments(self) -> dict[str, str]:
        """Return the digests of the environments that Nox or tox builds for the job, and may use again."""
        return contents_of_sites(self.own_sites(), self._view.root, self._view.digests)

    def own_sites(self) -> list[str]:
        """Return the site folders of those environments."""
        view = self._view
        prefixes = list((view.ctx.paths.state / "envs" / view.ctx.job.folder).glob("*/*/"))
        for tool in ("nox", "tox"):
            if view.commands.has_any(tool):
                prefixes += (view.cwd / f".{tool}").glob("[!.]*/")
        return sites_in(map(str, prefixes))

    def _named_globs(self) -> list[str]:
        """Return the wildcards and the ignored folders that the commands name in the repository."""
        view, globs = self._view, []
        for path in (*view.commands.globs, *view.commands.folders):
            name = os.path.relpath(path, view.root)
            if name == "." or f"{name}/" in self._snapshot.folders or not Path(path).is_relative_to(view.top):
                continue
            way = [Path(path), *(folder for folder in Path(path).parents if folder.is_relative_to(view.top))][:-1]
            if not any(map(_is_covered_otherwise, way)):
                globs.append(name)
        return globs

    def _own_outputs(self) -> set[str]:
        view = self._view
        if view.job.workspace_kind != "checkout":
            return set()
        return matching(view.root, (*view.job.artifacts.paths, *view.job.junit), view.without)

    def _artifacts(self, kept: Collection[str]) -> set[str]:
        """Return the matches of the job's `artifacts` in the checkout, less those that are another job's."""
        view = self._view
        if view.job.workspace_kind != "checkout":
            return set()
        found = matching(view.root, view.job.artifacts.paths, view.without)
        if found.issubset(kept):
            return found
        others = [job.definition for job in view.ctx.run.plan.jobs.values() if job is not view.ctx.job]
        globs = {glob for job in others if job.workspace_kind == "checkout" for glob in job.artifacts.paths}
        return found - matching(view.root, globs, view.without).difference(kept)


def _is_covered_otherwise(folder: Path) -> bool:
    is_never_input = folder.name == ".git" or is_tool_cache_folder(folder.name)
    return is_never_input or folder.name == "node_modules" or is_python_environment(str(folder))
