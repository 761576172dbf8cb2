"""Finds the project's files that a job depends on, and reads their digests and change times."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from lanes.cache.cache_key import Uncacheable
from lanes.cache.command_inputs import steps_around_run
from lanes.cache.digests import FileState
from lanes.cache.file_kinds import is_source, is_tool_cache_file, is_tool_cache_folder, tool_cache_files
from lanes.cache.job_scope import JobScope
from lanes.cache.output_files import match_outputs
from lanes.cache.source_tree import SourceTree
from lanes.config.model.field_types import InvokeTask
from lanes.config.model.job import Job
from lanes.config.model.suite import Suite
from lanes.errors import JobError
from lanes.glob_walk import Walk
from lanes.globs import describe_no_match
from lanes.system.value_digest import digest_of

_MATCH_ALL_GLOBS = (".", "**", "**/*")
_ANY_CHANGE_TIME = 0  # This replaces the change time of a file that counts by its content alone.


def input_globs(job: Job, suite: Suite | None) -> list[str]:
    """Return the job's `inputs`, followed by the files that its config implies, such as its `files` and noxfile.py."""
    named: list[str | None] = [*job.files, *job.tools]
    named += [patch.file or patch.diff for patch in job.patches]
    if suite:
        named += suite.files
    if job.nox:
        named.append("noxfile.py")
    if job.tox:
        from lanes.config.tox_environments import CONFIG_FILES

        named += [os.path.join(job.cwd, name) for name in (*CONFIG_FILES, "toxfile.py")]
    if any(isinstance(step, InvokeTask) for step in steps_around_run(job)):
        named += ["tasks.py", "tasks/**/*.py"]
    named += job.assertion_paths
    if job.agent:
        named += [skill.removesuffix("SKILL.md") or "." for skill in job.agent.skills]
    if job.assertions:
        named.append(job.assertions.fixture)
        may_write_transcript = job.run or job.agent or job.setup
        if not may_write_transcript:
            named.append(job.assertions.transcript)
    named_paths = [os.path.normpath(path) for path in named if path]
    return [*job.inputs, *named_paths]


def walk_globs(
    root: Path, globs: Iterable[str], required: Collection[str], excluded_folders: Collection[str]
) -> dict[str, Walk]:
    """Return what each glob matches below `root`. Raise `JobError` if one of the `required` globs matches no file."""
    walks = {}
    try:
        for glob in globs:
            walks[glob] = Walk(root, glob, skip=is_tool_cache_folder, without=excluded_folders, enter_runs=True)
    except OSError as error:
        raise JobError(f"an input cannot be read: {error}") from error
    for glob in required:
        if not walks[glob].files:
            sentence = describe_no_match(root, glob, "'inputs'")
            raise JobError(f"{sentence}\nCorrect or remove it: the cache would miss changes to what it should match.")
    return walks


class DeclaredOutputs:
    """The files in the checkout that some job's `artifacts` or `junit` match, and that are therefore not inputs.

    A wide glob must not hide the user's own files from the key. So a source file, or a file that `inputs` names, counts
    as an output only once this job is known to write it.
    """

    def __init__(self, scope: JobScope, output_globs: Iterable[str]) -> None:
        declared = match_outputs(scope.root, output_globs, scope.excluded_folders)
        self.of_this_job: set[str] = set()  # The declared files that this job has written in some run.
        if declared:
            self.of_this_job = declared.intersection(scope.written_files.load(scope.job))
        # This adds the declared files that are not source files, whichever job writes them.
        self.of_any_job = self.of_this_job.union(name for name in declared if not is_source(name))


class Snapshot:
    """The digests and change times of a job's input files at one moment, by their paths from the project's folder."""

    def __init__(self, scope: JobScope, outputs: DeclaredOutputs) -> None:
        self.files: dict[str, FileState] = {}
        self.folders: set[str] = set()  # The folders that were searched. Each is empty or ends in "/".
        self._scope = scope
        self._root = scope.root
        self._outputs = outputs
        self._walks: list[Walk] = []
        self._tree_folders: set[str] = set()

    def digests(self) -> dict[str, str]:
        """Return the digest of each file, without the change times."""
        return {name: digest for name, (digest, _) in self.files.items()}

    def add_tree(self, tree: SourceTree) -> None:
        """Add the files of a repository or folder, except the untracked ones that a job declares as its outputs."""
        outputs = self._outputs.of_any_job
        if tree.top != self._root:
            outputs = {os.path.relpath(self._root / name, tree.top) for name in outputs}
        not_tracked = [name for name in (*tree.untracked, *tree.ignored_sources) if name not in outputs]
        states = self._scope.digests.read_states(tree.top, [*tree.tracked, *not_tracked, *tree.links])
        # A job may generate these files again, which does no harm as long as their content stays the same.
        for name in outputs.union(tree.ignored_sources):
            if name in states:
                digest, _ = states[name]
                states[name] = (digest, _ANY_CHANGE_TIME)
        _add_link_targets(states, tree.top, tree.links)

        folders = tree.folders
        if tree.top != self._root:
            rebased_folders = {folder: _relative_folder(tree.top / folder, self._root) for folder in folders}
            folders = set(rebased_folders.values())
            states = {self._rebase(name, tree.top, rebased_folders): state for name, state in states.items()}
        self.files |= states
        self.folders |= folders
        self._tree_folders |= folders

    def add_globs(self, walks: dict[str, Walk]) -> None:
        """Add the files that the globs match, except declared outputs and the tool caches that a wildcard matches."""
        names: list[str] = []  # The order of the walk is kept, because it makes both `stat` and sorting faster.
        links: list[str] = []
        for glob, walk in walks.items():
            if walk.refused:
                raise Uncacheable(f"{glob!r} meets the link {walk.refused[0]}, which Lanes does not follow")
            left_out = self._matches_to_leave_out(glob, walk)
            left_out.update(names)  # An earlier glob has matched these files already.
            names += [name for name in walk.files if name not in left_out and name not in self.files]
            links += walk.links
            self.folders.update(walk.folders)
            self._walks.append(walk)
        states = self._scope.digests.read_states(self._root, [*names, *links], f"inputs of {self._scope.job.id}")
        _add_link_targets(states, self._root, links)
        self.files |= states

    def _matches_to_leave_out(self, glob: str, walk: Walk) -> set[str]:
        """Return the tool cache files and declared outputs that are not inputs, even though `glob` may match them."""
        tool_caches = tool_cache_files(walk.files) - {glob}  # A glob that is such a file's own name makes it count.
        if glob in _MATCH_ALL_GLOBS:
            return tool_caches | self._outputs.of_any_job
        return tool_caches | self._outputs.of_this_job

    def add_generated(self, names: Iterable[str]) -> None:
        """Add files without their change times, so that a job may rewrite them as long as the content is the same."""
        new_names = [name for name in names if name not in self.files]
        for name, digest in self._scope.read_digests(new_names, "scripts").items():
            self.files[name] = (digest, _ANY_CHANGE_TIME)

    def may_have_been_input(self, folder: str, name: str, is_folder: bool) -> bool:
        """Return whether a file or folder that was removed while the job ran may have affected the job's result.

        Tests create and remove temporary files in the checkout, so outside `inputs` only source files count.
        """
        path = folder + name
        if is_folder:
            return f"{path}/" in self.folders or any(walk.covers(folder, name, is_folder=True) for walk in self._walks)
        if path in self.files:
            return False  # The comparison of the two snapshots decides about this file.
        if path in self._outputs.of_any_job or is_tool_cache_file(name):
            return False
        if folder in self._tree_folders and is_source(name):
            return True
        return any(walk.covers(folder, name, is_folder=False) for walk in self._walks)

    def _rebase(self, name: str, top: Path, rebased_folders: dict[str, str]) -> str:
        """Turn a path from `top` into a path from the project's folder. `rebased_folders` caches that for folders."""
        folder = name[: name.rfind("/") + 1]
        if folder not in rebased_folders:
            rebased_folders[folder] = _relative_folder(top / folder, self._root)
        return rebased_folders[folder] + name[len(folder) :]


def _relative_folder(folder: Path, root: Path) -> str:
    """Return the path of `folder` from `root`. The path ends in "/", and is empty for `root` itself."""
    return f"{os.path.relpath(folder, root)}/".removeprefix("./")


def _add_link_targets(states: dict[str, FileState], base: Path, links: Iterable[str]) -> None:
    """Add each folder link's final target to its digest, because the link may lead there through further links."""
    for name in states.keys() & set(links):
        digest, change_time = states[name]
        target = os.path.relpath(os.path.realpath(base / name), base)
        states[name] = (digest_of((digest, target)), change_time)
