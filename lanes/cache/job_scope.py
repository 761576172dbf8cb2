"""Holds the values that every part of a job's cache key starts from: its folders, variables and parsed commands."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from lanes.cache.command_inputs import CommandInputs
from lanes.cache.digests import Digests
from lanes.cache.output_files import WrittenFiles
from lanes.cache.source_tree import project_top
from lanes.config.model.field_types import Command
from lanes.plan.request import PlannedJob


class JobScope:
    """A job's folders and environment, and the programs and files that its commands name.

    `list_command` lists the tests of the job's suite. No walk enters `excluded_folders`, which are real paths.
    """

    def __init__(
        self,
        job: PlannedJob,
        project: Path,
        env: Mapping[str, str],
        list_command: Command | None,
        excluded_folders: Collection[str],
        digests: Digests,
        written_files: WrittenFiles,
    ) -> None:
        self.job = job
        self.definition = job.definition
        self.env = env
        self.root = project.resolve()  # The folder of lanes.yaml.
        self.cwd = self.root / self.definition.cwd
        self.top = project_top(self.root)  # The top of the repository, which may lie above `root`.
        self.excluded_folders = excluded_folders
        self.digests = digests
        self.written_files = written_files
        # The key covers the whole repository unless the job vouches for its `inputs`, or runs in a sandbox. A sandbox
        # holds only the job's `files`, which proves that the job uses no others.
        self.covers_project = not self.definition.trust_inputs and not self.definition.uses_only_listed_files
        self.commands = CommandInputs(self.definition, list_command, self.top, self.cwd, env)

    def read_digests(self, paths: Iterable[str], purpose: str) -> dict[str, str]:
        """Return the digest of each of these files that exists. Each `purpose` has a separate digest index."""
        return self.digests.read(self.root, paths, f"{purpose} of {self.job.id}")

    def named_files(self) -> set[str]:
        """Return the files that the job's commands name, by their paths from the project's folder.

        With `trust_inputs`, only the files outside the repository are returned.
        """
        paths = self.commands.files
        if self.definition.trust_inputs:
            paths = {path for path in paths if not Path(path).is_relative_to(self.top)}
        return {os.path.relpath(path, self.root) for path in paths}

    def output_digests(self, job: PlannedJob) -> dict[str, str]:
        """Return the digests of the files that `job` is known to have written in the checkout."""
        if job.definition.workspace_kind != "checkout":
            return {}
        return self.digests.read(self.root, self.written_files.load(job), f"outputs of {job.id}")
