"""Reads everything that a job's result depends on, and computes the job's cache key from it."""

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from lanes.cache.cache_key import Parts, make_key
from lanes.cache.checkout_state import CheckoutState
from lanes.cache.file_kinds import is_script
from lanes.cache.input_files import DeclaredOutputs, Snapshot, walk_globs
from lanes.cache.job_scope import JobScope
from lanes.cache.python_packages import InstalledPackages, read_installed_packages
from lanes.cache.source_tree import SourceTree
from lanes.glob_walk import Walk
from lanes.system.parallel import compute_in_background

_IMPORTED_FILES = "imported files"


class Dependencies:
    """What a job depends on at one moment. The constructor raises `Uncacheable` or `OSError` if it cannot tell.

    - `key` is the cache key. It covers everything that the job reads and does not write.
    - `snapshot` holds the digests and change times of the input files in the key.
    - `checkout` covers the files that the job both reads and may write.

    `globs` match the job's input files, and `output_globs` the declared outputs of all jobs. `venv` is the path of the
    job's virtual environment from the project's folder. `read_key_parts` returns every part of the key except the
    Python packages.
    """

    def __init__(
        self,
        scope: JobScope,
        globs: Iterable[str],
        output_globs: Collection[str],
        venv: str | None,
        read_key_parts: Callable[[Snapshot], Parts],
        make_checkout_state: Callable[[Snapshot, DeclaredOutputs], CheckoutState],
    ) -> None:
        self.scope = scope
        self._output_globs = output_globs
        usual_environments = {f"{scope.root}/.venv", f"{scope.top}/.venv"}
        if venv is not None:
            usual_environments.add(str(scope.root / venv))

        # An environment often has as many files as the project, so another process reads the packages meanwhile.
        with compute_in_background(lambda: self._read_packages(usual_environments)) as wait_for_packages:
            walks = walk_globs(scope.root, globs, scope.definition.inputs, scope.excluded_folders)
            tree = self._list_project()
            # The outputs are matched after the files are listed. Otherwise an output that a concurrent job writes in
            # between would be listed as an input.
            outputs = DeclaredOutputs(scope, output_globs)
            self.snapshot = self._read_files(tree, walks, outputs)
            parts = read_key_parts(self.snapshot)
            packages = wait_for_packages()

            # Only the listing of the project shows the virtual environments that are not named .venv.
            if tree and not usual_environments.issuperset(tree.environments):
                packages = self._read_packages(usual_environments.union(tree.environments))
            self._add_unlisted_imports(packages, tree, outputs)
            self.key = make_key(parts | packages.parts)
        self.checkout = make_checkout_state(self.snapshot, outputs)

    def _add_unlisted_imports(
        self, packages: InstalledPackages, tree: SourceTree | None, outputs: DeclaredOutputs
    ) -> None:
        """Add to `packages` the digests of the folders that Python imports from and that `tree` does not list.

        An example is a folder on `PYTHONPATH` that git ignores.
        """
        if not packages.source_folders or self.scope.definition.trust_inputs:
            return
        unlisted = packages.source_folders
        if tree:
            unlisted = [folder for folder in unlisted if not tree.has_folder(Path(folder))]
        packages.parts[_IMPORTED_FILES] |= self._read_imported_files(unlisted, outputs, self.scope.excluded_folders)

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
