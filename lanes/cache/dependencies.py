"""Gathers everything that a job's result depends on."""

import os
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec

from lanes import __version__
from lanes.cache.commands import Commands
from lanes.cache.coverage import CoverageFiles
from lanes.cache.digests import Digests, digest_of
from lanes.cache.file_kinds import is_script
from lanes.cache.inputs import DeclaredOutputs, Snapshot, named_globs, walk_globs
from lanes.cache.key import Parts, make_key, printable
from lanes.cache.outputs import folders_of_lanes, matching, written_by
from lanes.cache.packages import Installed, Packages, sites_in
from lanes.cache.source_tree import SourceTree, project_top
from lanes.cache.store import FORMAT, KEY_FILE, store_in
from lanes.cache.variables import variable_digests
from lanes.engine.context import JobContext
from lanes.globs import Walk
from lanes.host.coverage_data import data_folder
from lanes.plan.sharing.footprints import Footprints
from lanes.results import PASSING
from lanes.system.cores import in_background
from lanes.system.git import git

_HISTORY_READERS = ("git", "pre-commit")
_INSTALLERS = ("pip", "pip3", "pipx", "uvx", "npx", "tox", "nox", "hatch")
_WHEEL_FOLDER_VARIABLES = ("PIP_FIND_LINKS", "UV_FIND_LINKS")


class Dependencies:
    """What a job depends on at one moment. Making one raises `Uncacheable` or `OSError` if that cannot be told.

    `key` covers what the job only reads. `checkout_state` covers what it may write as well.
    """

    def __init__(self, ctx: JobContext) -> None:
        self._ctx = ctx
        self._job = job = ctx.job.definition
        self._root = root = ctx.run.plan.root.resolve()
        self._digests = Digests(store_in(ctx.run.state).own_folder / "digests")
        self._without = folders_of_lanes(ctx.run)
        # A sandbox holds only its `files`, which proves that it uses no others.
        self._covers_project = not job.trust_inputs and job.workspace != "sandbox"
        self._top = project_top(root)
        list_command = ctx.run.plan.settings.suites[job.suite].list if job.suite else None
        self._commands = Commands(job, list_command, self._top, root / job.cwd, ctx.env)
        self._packages = Packages(self._commands, root, root / job.cwd, ctx.env, self._digests)

        usual = {f"{root}/.venv", f"{self._top}/.venv"}
        if venv := Footprints.of(ctx.run.plan).by_job[ctx.job.id].venv:
            usual.add(str(root / venv.path))
        with in_background(lambda: self._installed(usual)) as wait_for_installed:
            walks = walk_globs(root, named_globs(ctx), job.inputs, self._without)
            tree = self._list_project() if self._covers_project else None
            # This comes after the listings, so that it knows each output that another job has added to them.
            self._outputs = DeclaredOutputs(ctx, self._without)
            self.snapshot = self._read_files(tree, walks)
            parts = {
                "definition": self._definition(),
                "files": {name: digest for name, (digest, _) in self.snapshot.files.items()},
                "variables": variable_digests(ctx),
                "tools": self._tools(),
                "history": self._history(),
                "needs": self._needs(),
            }
            installed = wait_for_installed()
        # Only the listing shows the virtual environments with other names than .venv.
        if tree and not usual.issuperset(tree.environments):
            installed = self._installed(usual.union(tree.environments))
        parts["imported folders"] = self._imported(installed.source_folders, tree)
        self.key = make_key(parts | installed.parts)

    def checkout_state(self, artifacts: Collection[str]) -> Parts:
        """Return the state of the files that a hit needs just as the job left them, since it does not restore them.

        `artifacts` are the paths that the job has kept.
        """
        ctx = self._ctx
        named = [name for name in self._named_files() if name not in self.snapshot.files]
        named += CoverageFiles(ctx).read_from_earlier_runs()
        state = {"named files": {}, "artifacts": {}, "environments": self._own_environments()}
        own_outputs: set[str] = set()
        if self._job.workspace_kind == "checkout":
            own_outputs = matching(self._root, self._job.junit, self._without)
            paths = self._own_artifacts(artifacts)
            own_outputs |= paths
            for name, digest in self._digests.of(self._root, paths, f"artifacts of {ctx.job.id}").items():
                state["artifacts"][f"its artifact {name}"] = digest
        readable = [name for name in named if name not in own_outputs and os.access(self._root / name, os.R_OK)]
        state["named files"] = self._digests.of(self._root, readable, f"files named by {ctx.job.id}")
        return printable(state)

    def undeclared_outputs(self) -> Parts:
        """Return the state of all that the job has written in the checkout, where a later job may read it."""
        restored = CoverageFiles(self._ctx)
        written = self._written(self._ctx.job.id)
        outputs = {f"its output {name}": digest for name, digest in written.items() if not restored.holds(name)}
        return printable({"outputs": outputs})

    def installs_packages(self) -> bool:
        """Return whether the job seems to install packages, so that a new release could change its result."""
        if self._commands.has_any(*_INSTALLERS) or (self._commands.has_any("uv") and self.has_option("--with")):
            return True
        return bool(self._job.nox and self._own_environments())

    def has_option(self, *flags: str) -> bool:
        """Return whether one of these flags is in the job's commands or in its $PYTEST_ADDOPTS."""
        options = self._ctx.env.get("PYTEST_ADDOPTS", "").split()
        return any(flag.lstrip("-") in self._commands.words or flag in options for flag in flags)

    def _list_project(self) -> SourceTree:
        tree = SourceTree(self._top, self._without)
        if self._job.suite or self._job.nox or self._commands.has_any("pytest", "tox"):
            tree.add_ignored_tests(self._root)
        return tree

    def _read_files(self, tree: SourceTree | None, walks: dict[str, Walk]) -> Snapshot:
        snapshot = Snapshot(self._ctx, self._digests, self._outputs)
        if tree:
            snapshot.add_tree(tree)
        snapshot.add_globs(walks)
        snapshot.add_generated(filter(is_script, self._named_files() - self._outputs.own))
        return snapshot

    def _installed(self, environments: Iterable[str]) -> Installed:
        return Installed() if self._job.container else self._packages.read(environments)

    def _named_files(self) -> set[str]:
        paths = self._commands.files
        if self._job.trust_inputs:
            paths = {path for path in paths if not Path(path).is_relative_to(self._top)}
        return {os.path.relpath(path, self._root) for path in paths}

    def _own_artifacts(self, kept: Collection[str]) -> set[str]:
        """Return the matches of the job's `artifacts`, less those that are another job's."""
        globs = self._job.artifacts.paths
        found = matching(self._root, globs, self._without)
        if found.issubset(kept):
            return found
        others = (job for job in self._ctx.run.plan.jobs.values() if job is not self._ctx.job)
        shared = matching(
            self._root, {glob for job in others for glob in job.definition.artifacts.paths}, self._without
        )
        return found - shared.difference(kept)

    def _own_environments(self) -> dict[str, str]:
        """Return the packages in the environments that Nox or tox builds for the job, and may use again."""
        ctx = self._ctx
        prefixes = list((ctx.run.state / "envs" / ctx.job.folder).glob("*/*/"))
        for tool in ("nox", "tox"):
            if self._commands.has_any(tool):
                prefixes += (self._root / self._job.cwd / f".{tool}").glob("[!.]*/")
        return self._packages.names(sites_in(map(str, prefixes)))

    def _definition(self) -> dict[str, str]:
        ctx = self._ctx
        values: dict[str, object] = {"the job's name": (ctx.job.id, ctx.job.label, ctx.job.matrix)}
        for name, value in msgspec.structs.asdict(self._job).items():
            values[f"the job's {name!r}"] = value
        if self._job.suite:
            from lanes.suites.rules import share_key

            values["its share of tests"] = share_key(ctx)
        return _digested(values)

    def _tools(self) -> dict[str, str]:
        ctx = self._ctx
        values: dict[str, object] = {
            "the version of Lanes": (__version__, FORMAT),
            "the kind of machine": (sys.platform, os.uname().machine),
        }
        if self._job.container or self._job.services:
            from lanes.containers.images import identities

            values |= {f"the image of the {role}": image for role, image in identities(ctx).items()}
        if self._job.container:
            return _digested(values)

        programs = self._commands.programs
        readable = [path for path in programs.values() if os.access(path, os.R_OK)]
        digests = self._digests.of(self._root, readable, f"programs of {ctx.job.id}")
        for word, path in programs.items():
            # Some systems let one run sudo, but not read it.
            values[f"the program {ctx.clean(word)}"] = digests.get(path) or os.stat(path).st_ctime_ns
        for name in _WHEEL_FOLDER_VARIABLES:
            for folder in ctx.env.get(name, "").replace(",", " ").split():
                if os.path.isdir(path := os.path.join(self._root, self._job.cwd, folder.removeprefix("file://"))):
                    values[f"the list of files in {ctx.clean(folder)}"] = sorted(os.listdir(path))
        return _digested(values)

    def _history(self) -> dict[str, str]:
        """Return the state of git itself, for a job whose commands use it."""
        if not (self._covers_project and self._commands.has_any(*_HISTORY_READERS) and (self._top / ".git").exists()):
            return {}
        refs = git(self._top, "show-ref", "--head", ok=(0, 1))
        branch = git(self._top, "symbolic-ref", "--quiet", "HEAD", ok=(0, 1))
        return _digested({"git's history": (branch, refs), "git's index": git(self._top, "ls-files", "-z", "--stage")})

    def _needs(self) -> dict[str, str]:
        ctx, plan = self._ctx, self._ctx.run.plan
        values: dict[str, object] = {}
        for needed in ctx.needed:
            values[f"the outcome of {needed.id}"] = needed.outcome in PASSING or needed.outcome
            for artifact in needed.artifacts:
                may_be_run = os.access(ctx.run.folder / needed.dir / "artifacts" / artifact.path, os.X_OK)
                values[f"{artifact.path} from {needed.id}"] = (artifact.sha256, may_be_run)
        written: dict[str, str] = {}
        for id in plan.with_awaited(needed.id for needed in ctx.needed):
            job = plan.jobs[id]
            values[f"the definition of {id}"] = job.definition
            # What it did outside the checkout is unknown, so a change to what it depends on must count too.
            key_file = ctx.run.folder / "jobs" / job.folder / KEY_FILE
            if key_file.exists():
                values[f"what {id} depends on"] = key_file.read_bytes()
            if self._job.workspace != "sandbox":
                written |= {f"{name} from {id}": digest for name, digest in self._written(id).items()}
                if (folder := data_folder(ctx.run, id)).is_dir():
                    data = self._digests.of(self._root, map(str, folder.iterdir()), f"coverage of {id}")
                    values[f"the coverage data of {id}"] = sorted(data.values())
        # One name may stand for an artifact and for its original in the checkout.
        return _digested({name: (values.get(name), written.get(name)) for name in {*values, *written}})

    def _written(self, id: str) -> dict[str, str]:
        """Return the digests of what a job has written in the checkout."""
        job = self._ctx.run.plan.jobs[id]
        if job.definition.workspace_kind != "checkout":
            return {}
        return self._digests.of(self._root, written_by(self._ctx.run, job), f"outputs of {id}")

    def _imported(self, folders: Iterable[str], project: SourceTree | None) -> dict[str, str]:
        """Return the digests of the files that Python can import from beyond its site folders and the project."""
        imported = Snapshot(self._ctx, self._digests, self._outputs)
        for folder in map(Path, folders):
            is_in_project = folder.is_relative_to(self._top)
            if is_in_project and self._job.trust_inputs:
                continue
            if is_in_project and project and f"{folder.relative_to(self._top)}/".removeprefix("./") in project.folders:
                continue
            if folder.is_dir():
                without = self._without if is_in_project else {*self._without, str(self._top)}
                imported.add_tree(SourceTree(folder, without))
            else:
                imported.add_generated([os.path.relpath(folder, self._root)])  # a zip file or an egg
        return {name: digest for name, (digest, _) in imported.files.items()}


def _digested(values: dict[str, object]) -> dict[str, str]:
    return {name: digest_of(value) for name, value in values.items()}
