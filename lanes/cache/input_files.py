"""The files of the project that a job depends on."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from lanes.cache.command_inputs import steps
from lanes.cache.digests import State, digest_of
from lanes.cache.file_kinds import is_source, is_tool_cache_file, is_tool_cache_folder, tool_cache_files
from lanes.cache.job_view import JobView
from lanes.cache.output_files import matching, written_by
from lanes.cache.source_tree import SourceTree, Uncacheable
from lanes.config.model.field_types import InvokeTask
from lanes.engine.job_context import JobContext
from lanes.errors import JobError
from lanes.globs import Walk, describe_no_match

_EVERYTHING = (".", "**", "**/*")


def named_globs(ctx: JobContext) -> list[str]:
    """Return the job's `inputs`, and the files that its other keys name."""
    job = ctx.job.definition
    named = [*job.files, *(patch.file or patch.diff for patch in job.patches)]
    if job.suite:
        named += ctx.run.plan.settings.suites[job.suite].files
    if job.nox:
        named.append("noxfile.py")
    if any(isinstance(step, InvokeTask) for step in steps(job)):
        named += ["tasks.py", "tasks/**/*.py"]
    if rules := job.assertions:
        is_given = not (job.run or job.agent or job.setup)  # Otherwise the job may write its transcript itself.
        named += [*rules.path, rules.fixture, rules.transcript if is_given else None]
    return [*job.inputs, *(os.path.normpath(path) for path in named if path)]


def walk_globs(
    root: Path, globs: Iterable[str], required: Collection[str], without: Collection[str]
) -> dict[str, Walk]:
    """Return a walk for each glob. Raise `JobError` if one of those `required` matches no file."""
    try:
        walks = {glob: Walk(root, glob, skip=is_tool_cache_folder, without=without, enter_runs=True) for glob in globs}
    except OSError as error:
        raise JobError(f"an input cannot be read: {error}") from error
    for glob in required:
        if not walks[glob].files:
            sentence = describe_no_match(root, glob, "'inputs'")
            raise JobError(f"{sentence}\nCorrect or remove it: the cache would miss changes to what it should match.")
    return walks


class DeclaredOutputs:
    """The files in the checkout that a job's `artifacts` or `junit` match, and that are therefore no inputs.

    A wide glob must not hide what people wrote. So a source file, or one that `inputs` names, is left out only once
    the job is known to write it.
    """

    def __init__(self, ctx: JobContext, without: Collection[str]) -> None:
        declared = matching(ctx.paths.project, ctx.run.plan.declared_outputs, without)
        self.own = declared.intersection(written_by(ctx.run, ctx.job)) if declared else set()
        self.of_any_job = self.own.union(name for name in declared if not is_source(name))


class Snapshot:
    """The states of a job's input files at one moment, by their paths from the project's folder."""

    def __init__(self, view: JobView, outputs: DeclaredOutputs) -> None:
        self.files: dict[str, State] = {}
        self.folders: set[str] = set()  # those that hold them; each is empty or ends in "/"
        self._view = view
        self._root = view.root
        self._walks: list[Walk] = []
        self._tree_folders: set[str] = set()
        self._outputs = outputs

    def digests(self) -> dict[str, str]:
        return {name: digest for name, (digest, _) in self.files.items()}

    def add_tree(self, tree: SourceTree) -> None:
        """Add the files of a repository or folder, less the untracked ones that a job declares as its outputs."""
        outputs = self._outputs.of_any_job
        if tree.top != self._root:
            outputs = {os.path.relpath(self._root / name, tree.top) for name in outputs}
        others = [name for name in (*tree.untracked, *tree.ignored_sources) if name not in outputs]
        states = self._view.digests.states(tree.top, [*tree.tracked, *others, *tree.links])
        # A job may generate these again. That does no harm while their content stays the same.
        for name in states.keys() & {*tree.ignored_sources, *outputs}:
            states[name] = (states[name][0], 0)
        _add_link_targets(states, tree.top, tree.links)

        folders = tree.folders
        if tree.top != self._root:
            from_root = {folder: _folder_from(self._root, tree.top / folder) for folder in folders}
            folders = set(from_root.values())
            states = {self._renamed(name, tree.top, from_root): state for name, state in states.items()}
        self.files |= states
        self.folders |= folders
        self._tree_folders |= folders

    def add_globs(self, walks: dict[str, Walk]) -> None:
        """Add the files that globs match, less the tool caches and outputs that a wildcard merely comes across."""
        names: list[str] = []  # in the order of the walk, which the kernel and the sorting of the key both prefer
        for glob, walk in walks.items():
            if walk.refused:
                raise Uncacheable(f"{glob!r} meets the link {walk.refused[0]}, which Lanes does not follow")
            outputs = self._outputs.of_any_job if glob in _EVERYTHING else self._outputs.own
            left_out = outputs.union(tool_cache_files(walk.files) - {glob}, names)
            names += [name for name in walk.files if name not in left_out and name not in self.files]
            self.folders.update(walk.folders)
            self._walks.append(walk)
        links = [link for walk in walks.values() for link in walk.links]
        states = self._view.digests.states(self._root, [*names, *links], f"inputs of {self._view.ctx.job.id}")
        _add_link_targets(states, self._root, links)
        self.files |= states

    def add_generated(self, names: Iterable[str]) -> None:
        """Add files that count by their content alone, because a job may write them again."""
        unseen = [name for name in names if name not in self.files]
        for name, digest in self._view.read(unseen, "scripts").items():
            self.files[name] = (digest, 0)

    def may_have_been_input(self, folder: str, name: str, is_folder: bool) -> bool:
        """Return whether something that left a folder while the job ran may have changed the job's result.

        Tests make and remove temporary files in the checkout, so beyond `inputs`, only source files count.
        """
        path = folder + name
        if is_folder:
            return f"{path}/" in self.folders or any(walk.covers(folder, name, True) for walk in self._walks)
        if path in self.files or path in self._outputs.of_any_job or is_tool_cache_file(name):
            return False  # If it is an input, its state tells.
        if folder in self._tree_folders and is_source(name):
            return True
        return any(walk.covers(folder, name, False) for walk in self._walks)

    def _renamed(self, name: str, top: Path, from_root: dict[str, str]) -> str:
        folder = name[: name.rfind("/") + 1]
        if folder not in from_root:
            from_root[folder] = _folder_from(self._root, top / folder)
        return from_root[folder] + name[len(folder) :]


def _folder_from(root: Path, folder: Path) -> str:
    return f"{os.path.relpath(folder, root)}/".removeprefix("./")


def _add_link_targets(states: dict[str, State], base: Path, links: Iterable[str]) -> None:
    """Make each link to a folder count with where it ends up, since the way there may hold more links."""
    for name in states.keys() & set(links):
        target = os.path.relpath(os.path.realpath(base / name), base)
        states[name] = (digest_of((states[name][0], target)), states[name][1])
