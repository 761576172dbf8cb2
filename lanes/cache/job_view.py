"""Where a job works and what its commands name: the facts from which each part of its key starts."""

import os
from collections.abc import Iterable
from pathlib import Path

from lanes.cache.command_inputs import Commands
from lanes.cache.digests import Digests
from lanes.cache.output_files import folders_of_lanes, written_by
from lanes.cache.source_tree import project_top
from lanes.cache.store import store_in
from lanes.engine.job_context import JobContext
from lanes.plan.request import PlannedJob


class JobView:
    def __init__(self, ctx: JobContext) -> None:
        self.ctx = ctx
        self.job = job = ctx.job.definition
        self.root = ctx.paths.project.resolve()
        self.cwd = self.root / job.cwd
        self.top = project_top(self.root)
        self.without = folders_of_lanes(ctx.run)
        self.digests = Digests(store_in(ctx.paths.state).own_folder / "digests")
        # A sandbox holds only its `files`, which proves that it uses no others.
        self.covers_project = not job.trust_inputs and job.workspace != "sandbox"
        list_command = ctx.run.plan.settings.suites[job.suite].list if job.suite else None
        self.commands = Commands(job, list_command, self.top, self.cwd, ctx.env)

    def read(self, paths: Iterable[str], purpose: str) -> dict[str, str]:
        """Return the digest of each file that exists. Each `purpose` has an index of its own."""
        return self.digests.of(self.root, paths, f"{purpose} of {self.ctx.job.id}")

    def named_files(self) -> set[str]:
        """Return the files that the job's commands name, by their paths from the project's folder."""
        paths = self.commands.files
        if self.job.trust_inputs:
            paths = {path for path in paths if not Path(path).is_relative_to(self.top)}
        return {os.path.relpath(path, self.root) for path in paths}

    def written(self, job: PlannedJob) -> dict[str, str]:
        """Return the digests of what a job has written in the checkout."""
        if job.definition.workspace_kind != "checkout":
            return {}
        return self.digests.of(self.root, written_by(self.ctx.run, job), f"outputs of {job.id}")
