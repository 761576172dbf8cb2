"""Gathers everything that a job's result depends on."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from lanes.cache import key_parts
from lanes.cache.checkout_state import CheckoutState
from lanes.cache.environment_variables import variable_digests
from lanes.cache.file_kinds import is_script
from lanes.cache.input_files import DeclaredOutputs, Snapshot, named_globs, walk_globs
from lanes.cache.job_view import JobView
from lanes.cache.key import make_key
from lanes.cache.python_packages import Installed, Packages
from lanes.cache.source_tree import SourceTree
from lanes.engine.job_context import JobContext
from lanes.globs import Walk
from lanes.plan.sharing.footprints import Footprints
from lanes.results import JobResult
from lanes.system.parallel import compute_in_background

_INSTALLERS = ("pip", "pip3", "pipx", "uvx", "npx", "tox", "nox", "hatch")
_LAST_FAILED_FLAGS = ("--lf", "--last-failed", "--sw", "--stepwise", "--testmon")
_FILES_WITH_PYTEST_OPTIONS = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini", "noxfile.py")


class Dependencies:
    """What a job depends on at one moment. Making one raises `Uncacheable` or `OSError` if that cannot be told.

    `key` covers what the job only reads, and `checkout` what it may write as well.
    """

    def __init__(self, ctx: JobContext) -> None:
        self._view = view = JobView(ctx)
        self.commands = view.commands
        environments = self._usual_environments()
        with compute_in_background(lambda: self._installed(environments)) as wait_for_installed:
            walks = walk_globs(view.root, named_globs(ctx), view.job.inputs, view.without)
            tree = self._list_project() if view.covers_project else None
            # This comes after the listings, so that it knows each output that another job has added to them.
            self._outputs = DeclaredOutputs(ctx, view.without)
            self.snapshot = self._read_files(tree, walks)
            parts = {
                "definition": key_parts.definition(view),
                "files": self.snapshot.digests(),
                "variables": variable_digests(ctx),
                "tools": key_parts.tools(view),
                "history": key_parts.history(view),
                "needs": key_parts.needs(view),
            }
            installed = wait_for_installed()
        # Only the listing shows the virtual environments that have other names.
        if tree and not environments.issuperset(tree.environments):
            installed = self._installed(environments.union(tree.environments))
        if installed.source_folders and not view.job.trust_inputs:
            unlisted = [each for each in installed.source_folders if not (tree and tree.has_folder(Path(each)))]
            installed.parts["imported files"] |= self._imported(unlisted, self._outputs, view.without)
        self.key = make_key(parts | installed.parts)
        self.checkout = CheckoutState(view, self.snapshot, self._outputs)

    def installs_packages(self) -> bool:
        """Return whether the job seems to install packages, so that a new release could change its result."""
        if self.commands.has_any(*_INSTALLERS) or (self.commands.has_any("uv") and self.commands.has_option("--with")):
            return True
        return bool(self._view.job.nox and self.checkout.own_sites())

    def selects_by_earlier_results(self, result: JobResult) -> bool:
        """Return whether pytest may have chosen the job's tests by its own cache, which is not in the key."""
        view = self._view
        if view.ctx.run.plan.has_pytest_plugin(view.ctx.job):
            return any(flag in cause for cause in result.narrowed for flag in _LAST_FAILED_FLAGS)
        # Without Lanes' plugin, only the commands and the settings can tell.
        if self.commands.has_option(*_LAST_FAILED_FLAGS):
            return True
        if not (view.job.nox or self.commands.has_any("pytest", "nox", "tox")):
            return False
        paths = {folder / name for folder in (view.root, view.cwd) for name in _FILES_WITH_PYTEST_OPTIONS}
        settings = " ".join(path.read_text(errors="replace") for path in paths if path.is_file())
        return not set(re.findall(r"--[\w-]+", settings)).isdisjoint(_LAST_FAILED_FLAGS)

    def _usual_environments(self) -> set[str]:
        view = self._view
        folders = {f"{view.root}/.venv", f"{view.top}/.venv"}
        if venv := Footprints.of(view.ctx.run.plan).by_job[view.ctx.job.id].venv:
            folders.add(str(view.root / venv.path))
        return folders

    def _installed(self, environments: Iterable[str]) -> Installed:
        view = self._view
        if view.job.container:
            return Installed()
        installed = Packages(view.commands, view.root, view.cwd, view.ctx.env, view.digests).read(environments)
        # Folders outside the repository are read here, in the background. Those inside have to wait for its listing.
        outside = [folder for folder in installed.source_folders if not Path(folder).is_relative_to(view.top)]
        outputs = DeclaredOutputs(view.ctx, view.without)
        installed.parts["imported files"] = self._imported(outside, outputs, {*view.without, str(view.top)})
        installed.source_folders = [folder for folder in installed.source_folders if folder not in outside]
        return installed

    def _list_project(self) -> SourceTree:
        view = self._view
        tree = SourceTree(view.top, view.without)
        if view.job.suite or view.job.nox or view.commands.has_any("pytest", "tox"):
            tree.add_ignored_tests(view.root)
        return tree

    def _read_files(self, tree: SourceTree | None, walks: dict[str, Walk]) -> Snapshot:
        snapshot = Snapshot(self._view, self._outputs)
        if tree:
            snapshot.add_tree(tree)
        snapshot.add_globs(walks)
        snapshot.add_generated(filter(is_script, self._view.named_files() - self._outputs.own))
        return snapshot

    def _imported(self, folders: Iterable[str], outputs: DeclaredOutputs, without: Collection[str]) -> dict[str, str]:
        """Return the digests of the files in folders that Python imports from, beyond its site folders."""
        view = self._view
        imported = Snapshot(view, outputs)
        for folder in map(Path, folders):
            if folder.is_dir():
                imported.add_tree(SourceTree(folder, without))
            else:
                imported.add_generated([os.path.relpath(folder, view.root)])  # a zip file or an egg
        return imported.digests()
