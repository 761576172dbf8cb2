"""Reads everything that a job's result depends on, and computes the job's cache key from it."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lanes.cache.cache_key import Key, Parts, make_key
from lanes.cache.checkout_state import CheckoutState
from lanes.cache.file_kinds import is_script
from lanes.cache.input_files import DeclaredOutputs, Snapshot, walk_globs
from lanes.cache.job_scope import JobScope
from lanes.cache.key_parts import git_digests_for_scripts
from lanes.cache.python_packages import InstalledPackages, read_installed_packages
from lanes.cache.source_tree import SourceTree
from lanes.glob_walk import Walk
from lanes.system.parallel import compute_in_background

_IMPORTED_FILES = "imported files"


class _Repository(NamedTuple):
    tree: SourceTree | None
    outputs: DeclaredOutputs
    snapshot: Snapshot
    programs: dict[str, str]


class Dependencies:
    """What a job depends on. Call `reading` first. Any use raises `Uncacheable` or `OSError` if Lanes cannot tell.

    - `whole_key` is the cache key that covers the whole repository.
    - `narrow_key` covers only those of its files that Lanes reads for the job. The job's `UsedFiles` complete it.
    - `snapshot` holds the digests and change times of the input files in `whole_key`.
    - `checkout_state` covers the files that the job both reads and may write.

    Each is read when it is first asked for, so a hit on a narrow key never lists the repository.

    `globs` match the job's input files, and `output_globs` the declared outputs of all jobs. `venv` is the path of the
    job's virtual environment from the project's folder. `read_key_parts` returns the parts that both keys have, except
    the Python packages. `read_programs` returns the digests of the repository's programs that the job names.
    """

    def __init__(
        self,
        scope: JobScope,
        globs: Iterable[str],
        output_globs: Collection[str],
        venv: str | None,
        read_key_parts: Callable[[], Parts],
        read_programs: Callable[[], dict[str, str]],
        make_checkout_state: Callable[[Snapshot | None, DeclaredOutputs], CheckoutState],
    ) -> None:
        self.scope = scope
        self._globs = globs
        self._output_globs = output_globs
        self._read_key_parts = read_key_parts
        self._read_programs = read_programs
        self._make_checkout_state = make_checkout_state
        self._repository: _Repository | None = None
        self._usual_environments = {f"{scope.root}/.venv", f"{scope.top}/.venv"}
        if venv is not None:
            self._usual_environments.add(str(scope.root / venv))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Read the parts that both keys have. The block may read files meanwhile, but must not ask for a key."""
        scope = self.scope
        # An environment often has as many files as the project, so another process reads the packages meanwhile.
        with compute_in_background(lambda: self._read_packages(self._usual_environments)) as wait_for_packages:
            self._walks = walk_globs(scope.root, self._globs, scope.definition.inputs, scope.excluded_folders)
            yield
            self._parts = self._read_key_parts()
            self._packages = wait_for_packages()

    def read_repository(self) -> _Repository:
        """Read the files of the whole repository, unless that has been done."""
        if self._repository is None:
            tree = self._list_project()
            # The outputs are matched after the files are listed. Otherwise an output that a concurrent job writes in
            # between would be listed as an input.
            outputs = DeclaredOutputs(self.scope, self._output_globs)
            self._repository = _Repository(
                tree, outputs, self._read_files(tree, self._walks, outputs), self._read_programs()
            )
        return self._repository

    def read_keys(self) -> tuple[Key, Key]:
        """Return both keys. After this call, they no longer depend on when they are asked for."""
        return self.whole_key, self.narrow_key

    def key(self, is_narrow: bool) -> Key:
        """Return `narrow_key` or `whole_key`."""
        return self.narrow_key if is_narrow else self.whole_key

    @property
    def snapshot(self) -> Snapshot:
        return self.read_repository().snapshot

    @cached_property
    def outputs(self) -> DeclaredOutputs:
        """The files in the checkout that some job declares as its outputs."""
        return self._repository.outputs if self._repository else DeclaredOutputs(self.scope, self._output_globs)

    @property
    def covered_sites(self) -> list[str]:
        """The real paths of the site folders of which both keys cover every file."""
        return self._packages.sites

    @cached_property
    def narrow_key(self) -> Key:
        named = Snapshot(self.scope, self.outputs)
        named.add_globs(self._walks)
        return make_key({"named files": named.digests()} | self._parts | self._packages.parts)

    @cached_property
    def whole_key(self) -> Key:
        tree, outputs, snapshot, programs = self.read_repository()
        packages = self._packages
        # Only the listing of the project shows the virtual environments that are not named .venv.
        if tree and not self._usual_environments.issuperset(tree.environments):
            packages = self._read_packages(self._usual_environments.union(tree.environments))
        parts = {"files": snapshot.digests(), "programs": programs} | self._parts | packages.parts
        parts["history"] = parts["history"] or git_digests_for_scripts(self.scope)
        if unlisted := self._read_unlisted_imports(packages, tree, outputs):
            parts[_IMPORTED_FILES] = parts[_IMPORTED_FILES] | unlisted
        return make_key(parts)

    def checkout_state(self, is_narrow: bool) -> CheckoutState:
        """Return the state of the checkout that goes with one of the keys."""
        return self._make_checkout_state(None if is_narrow else self.snapshot, self.outputs)

    def _read_unlisted_imports(
        self, packages: InstalledPackages, tree: SourceTree | None, outputs: DeclaredOutputs
    ) -> dict[str, str]:
        """Return the digests of the folders that Python imports from and that `tree` does not list.

        An example is a folder on `PYTHONPATH` that git ignores.
        """
        if not packages.source_folders or self.scope.definition.trust_inputs:
            return {}
        unlisted = packages.source_folders
        if tree:
            unlisted = [folder for folder in unlisted if not tree.has_folder(Path(folder))]
        return self._read_imported_files(unlisted, outputs, self.scope.excluded_folders)

    def _read_packages(self, environments: Iterable[str]) -> InstalledPackages:
        """Return the digests of the job's Python packages, and of its other import folders outside the repository.

        The source folders inside the repository are left in `source_folders`, because they need its listing.
        """
        scope = self.scope
        if scope.definition.container:
            return InstalledPackages()
        packages = read_installed_packages(scope, environments)
        outside = [folder for folder in packages.source_folders if not Path(folder).is_relative_to(scope.top)]
        outputs = DeclaredOutputs(scope, self._output_globs)
        excluded = {*scope.excluded_folders, str(scope.top)}
        packages.parts[_IMPORTED_FILES] = self._read_imported_files(outside, outputs, excluded)
        packages.source_folders = [folder for folder in packages.source_folders if folder not in outside]
        return packages

    def _list_project(self) -> SourceTree | None:
        """Return the files of the whole repository, or None if the key does not cover them."""
        scope = self.scope
        if not scope.covers_project:
            return None
        tree = SourceTree(scope.top, scope.excluded_folders)
        if scope.definition.suite or scope.definition.nox or scope.commands.has_any("pytest", "tox"):
            tree.add_ignored_tests(scope.root)
        return tree

    def _read_files(self, tree: SourceTree | None, walks: dict[str, Walk], outputs: DeclaredOutputs) -> Snapshot:
        """Return a snapshot of the job's input files: those of the repository, the globs' matches and named scripts."""
        snapshot = Snapshot(self.scope, outputs)
        if tree:
            snapshot.add_tree(tree)
        snapshot.add_globs(walks)
        named = self.scope.named_files() - outputs.of_this_job
        snapshot.add_generated(name for name in named if is_script(name))
        return snapshot

    def _read_imported_files(
        self, folders: Iterable[str], outputs: DeclaredOutputs, excluded_folders: Collection[str]
    ) -> dict[str, str]:
        """Return the digests of the files in `folders`, which are import folders such as those on `PYTHONPATH`."""
        imported = Snapshot(self.scope, outputs)
        for folder in map(Path, folders):
            if folder.is_dir():
                imported.add_tree(SourceTree(folder, excluded_folders))
            else:  # An entry of `sys.path` may be a zip file or an egg.
                imported.add_generated([os.path.relpath(folder, self.scope.root)])
        return imported.digests()
