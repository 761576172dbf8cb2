"""The workspace of a job that needs more than the plain checkout: a copy, a sandbox, or cache folders."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from lanes.config.model.cache_paths import in_project
from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.engine.job_resources import JobResources
from lanes.engine.workspace_protocol import Workspace
from lanes.errors import JobError
from lanes.plan.request import PlannedJob
from lanes.secrets.diffs import mask_diff
from lanes.system.filesystem import remove_tree
from lanes.text import checksum, list_briefly
from lanes.workspace.cache_dirs import JobCaches, home_variables, mirror_home
from lanes.workspace.import_check import check_imports, install_guard
from lanes.workspace.patches import Patcher
from lanes.workspace.project_copy import ProjectCopier
from lanes.workspace.sandbox import fill_sandbox, remove_rules, temp_folder_outside_project

_CHECK_GUARD = "check-guard"  # The folder of an import guard that only the job's `check` gets.


class PreparedWorkspace:
    """A copy of the project, a sandbox, or the checkout together with the job's `caches`.

    Everything that it creates is in one private temporary folder: the job's files in `work`, its home in `home`, and
    the files of the import guard and of the patches.
    """

    def __init__(
        self,
        job: PlannedJob,
        paths: JobPaths,
        output: JobOutput,
        resources: JobResources,
        base_env: dict[str, str],
        checkout: Workspace,
        *,
        cache_paths: Sequence[str],
        needs_empty_home: bool,
        guards_imports: bool,
        test_globs: Sequence[str],
        keep: bool,
    ) -> None:
        """Choose the workspace's paths, without creating anything.

        `cache_paths` are the caches that this class provides. `test_globs` match the files that a copy gets even if git
        ignores them. With `keep`, a copy or a sandbox is not removed at the end of the job.
        """
        self._job = job
        self._definition = job.definition
        self._paths = paths
        self._output = output
        self._resources = resources
        self._base_env = base_env
        self._checkout = checkout
        self._cache_paths = cache_paths
        self._needs_empty_home = needs_empty_home
        self._guards_imports = guards_imports
        self._test_globs = test_globs
        self._keep = keep
        self._cleanup = ExitStack()
        self._project = paths.project
        self._kind = job.definition.workspace_kind
        self._caches = JobCaches(paths.state, job.id, cache_paths)
        # Virtual environments and compiler caches hold absolute paths, so a job with caches works at the same path in
        # every run. Its lock on the caches keeps other runs out of that folder.
        name = checksum(f"{self._project}\0{job.id}") if cache_paths else os.urandom(5).hex()
        self._folder = temp_folder_outside_project(self._project, avoid_home=job.definition.is_graded) / f"tmp{name}"

        self.env: dict[str, str] = {}
        self.check_env: dict[str, str] = {}
        self._copier: ProjectCopier | None = None
        if self._kind == "copy":
            self._copier = ProjectCopier(self._project)
            self.top = self._folder / "work" / (self._copier.top.name or "project")
            self.root = self.top / self._copier.project
        elif self._kind == "sandbox":
            self.top = self.root = self._folder / "work"
        else:
            self.top = self.root = self._project

    def open(self) -> None:
        """Take the job's locks, copy its files, apply its patches, and put its caches in place."""
        with _os_errors_as_job_error():
            self._cleanup.callback(self._checkout.close)
            self._checkout.open()
            self.env |= self._checkout.env
            self._make_folder()
            self._cleanup.callback(self._caches.detach)
            self._prepare()

    def reset(self) -> None:
        """Fill the copy or the sandbox, and the job's home, as before the first attempt. Only the caches stay."""
        with _os_errors_as_job_error():
            self._caches.detach()
            for entry in self._folder.iterdir():
                remove_tree(entry)
            self._prepare()

    def verify(self) -> None:
        """Raise `JobError` if the job imported the project from the checkout instead of from this workspace."""
        check_imports(self._folder / "guard")
        check_imports(self._folder / _CHECK_GUARD)

    def close(self) -> None:
        """Save the caches, remove the temporary folder unless it is to be kept, and release the locks."""
        self._cleanup.close()

    def _make_folder(self) -> None:
        if self._cache_paths:
            waiting = partial(self._output.progress, "waiting for another run that uses its caches", lasting=True)
            self._cleanup.callback(os.close, self._caches.lock(waiting))
            remove_tree(self._folder)  # A run that was killed may have left this folder.
        self._resources.record("folder", self._folder)
        self._cleanup.callback(self._remove_folder)
        self._folder.mkdir(mode=0o700)

    def _prepare(self) -> None:
        self._copy_files()
        self._apply_patches()
        self._set_up_home_and_caches()

    def _copy_files(self) -> None:
        if self._copier:
            self._output.progress("copying the project")
            self.top.parent.mkdir()
            copied = self._copier.copy_to(self.top, without=self._paths.run_folder, tests=self._test_globs)
            self._guard_imports(self._copier.top, copied)
        elif self._kind == "sandbox":
            copied = fill_sandbox(self._project, self._definition.files, self.top)
            # The guard's files would reveal the checkout's path to the job, so only a patched sandbox gets them.
            if self._definition.patches:
                self._guard_imports(self._project.resolve(), copied)
            if self._definition.is_graded and (self._definition.agent or self._definition.run):
                self._prepare_for_agent(copied)

    def _prepare_for_agent(self, copied: list[str]) -> None:
        """Take the rules out of the sandbox, and make sure that `check` tests the agent's files, not the checkout's."""
        if removed := remove_rules(self._project, copied, self._definition.assertion_paths, self.top):
            self._output.note(f"left out of its sandbox, because they grade it: {list_briefly(removed)}")
        if self._definition.check and self._guards_imports and not self._definition.patches:
            env = self._base_env | self._checkout.env
            self.check_env = install_guard(self._folder / _CHECK_GUARD, self._project.resolve(), copied, env)

    def _guard_imports(self, checkout: Path, copied: list[str]) -> None:
        if self._guards_imports:
            self.env |= install_guard(self._folder / "guard", checkout, copied, self._base_env | self._checkout.env)

    def _apply_patches(self) -> None:
        patcher = Patcher(self._project, self.top, self.root, self._folder / "patched")
        if self._definition.patches:
            patcher.apply(self._definition.patches, self._job.matrix)
            (self._paths.folder / "patch.diff").write_bytes(
                mask_diff(patcher.diff(), self._output.masker, self._project)
            )
        if self._definition.caches and self._kind != "checkout":
            self._caches.touch_patched_files(self.top, patcher.touched)

    def _set_up_home_and_caches(self) -> None:
        home = self._folder / "home"
        home_caches = [Path(path.removeprefix("~/")) for path in self._cache_paths if not in_project(path)]
        if self._needs_empty_home:
            home.mkdir()
            self.env["HOME"] = str(home)
        elif home_caches:
            real_home = Path(self._base_env.get("HOME") or Path.home())
            mirror_home(real_home, home, home_caches)
            self.env |= home_variables(self._base_env, real_home, home)
        if self._cache_paths and self._caches.record_workspace_path(self._folder):
            self._output.note(
                "its caches were made at another path, which breaks a virtual environment or a build folder. "
                f"If so, run: lanes caches clear {shlex.quote(self._job.id)}"
            )
        # A link to a cache would reveal the checkout's path, which a sandbox must hide.
        self._caches.attach(self.root, home, link_home=self._kind != "sandbox")

    def _remove_folder(self) -> None:
        if self._keep and self._kind != "checkout" and self.root.exists():
            kept = self._folder
            if self._cache_paths:  # The job's next run needs this folder's name.
                kept = self._folder.rename(self._folder.with_name(f"tmp{os.urandom(5).hex()}"))
            self._output.note(f"its workspace is kept in {kept / self.root.relative_to(self._folder)}")
        else:
            remove_tree(self._folder)
        self._resources.release("folder", self._folder)


@contextmanager
def _os_errors_as_job_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobError(f"its workspace could not be prepared: {error}.") from None
