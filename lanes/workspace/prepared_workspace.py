"""A job's workspace, where the plain checkout will not do."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.config.model.patch import in_project
from lanes.errors import JobError
from lanes.secrets.diffs import mask_diff
from lanes.system.filesystem import remove_tree
from lanes.text import checksum
from lanes.workspace.cache_dirs import CellCaches, home_variables, mirror_home
from lanes.workspace.import_check import check_imports, install_guard
from lanes.workspace.patches import Patcher
from lanes.workspace.project_copy import Original
from lanes.workspace.sandbox import fill_sandbox, neutral_ground

if TYPE_CHECKING:
    from lanes.engine.job_context import JobContext
    from lanes.engine.protocols import Workspace


class PreparedWorkspace:
    """All that it makes is in one private temporary folder: `work`, `home`, and what Lanes needs beside them."""

    def __init__(self, ctx: JobContext, checkout: Workspace) -> None:
        self._ctx = ctx
        self._checkout = checkout
        self._undo = ExitStack()
        self._job = job = ctx.job.definition
        self._project = project = ctx.paths.project
        self._kind = job.workspace_kind
        self._cache_paths = () if job.container else job.caches  # a container mounts its own
        self._caches = CellCaches(ctx.paths.state, ctx.job.id, self._cache_paths)
        # Virtual environments and compiler caches hold absolute paths, so a cell with caches works at the same path in
        # every run. Its lock on the caches keeps other runs out of that folder.
        name = checksum(f"{project}\0{ctx.job.id}") if self._cache_paths else os.urandom(5).hex()
        self._folder = neutral_ground(project) / f"tmp{name}"
        self._original = Original(project) if self._kind == "copy" else None
        self.env: dict[str, str] = {}
        if self._original:
            self.top = self._folder / "work" / (self._original.top.name or "project")
            self.root = self.top / self._original.project
        else:
            self.top = self.root = self._folder / "work" if self._kind == "sandbox" else project

    def open(self) -> None:
        with _preparing():
            self._undo.callback(self._checkout.close)
            self._checkout.open()
            self.env |= self._checkout.env
            self._make_folder()
            self._undo.callback(self._caches.take_back)
            self._prepare()

    def reset(self) -> None:
        """Fill a sandbox and its home again, as they were before the first attempt. Only its caches stay."""
        if self._kind != "sandbox":
            return
        with _preparing():
            self._caches.take_back()
            for entry in self._folder.iterdir():
                remove_tree(entry)
            self._prepare()

    def verify(self) -> None:
        check_imports(self._folder / "guard")

    def close(self) -> None:
        self._undo.close()

    def _make_folder(self) -> None:
        if self._cache_paths:
            waiting = partial(self._ctx.output.progress, "waiting for another run that uses its caches", lasting=True)
            self._undo.callback(os.close, self._caches.claim(waiting))
            remove_tree(self._folder)  # of a run that was killed
        self._ctx.resources.record("folder", self._folder)
        self._undo.callback(self._remove_folder)
        self._folder.mkdir(mode=0o700)

    def _prepare(self) -> None:
        self._fill()
        self._patch()
        self._lend_caches()

    def _fill(self) -> None:
        if self._original:
            self._ctx.output.progress("copying the project")
            self.top.parent.mkdir()
            tests = self._ctx.run.plan.settings.suites[self._job.suite].files if self._job.suite else ()
            copied = self._original.copy_to(self.top, without=self._ctx.paths.run_folder, tests=tests)
            self._guard(self._original.top, copied)
        elif self._kind == "sandbox":
            copied = fill_sandbox(self._project, self._job.files, self.top)
            if self._job.patches:  # only then, because the guard's files name the checkout
                self._guard(self._project.resolve(), copied)

    def _guard(self, checkout: Path, copied: list[str]) -> None:
        if not self._job.container:
            self.env |= install_guard(self._folder / "guard", checkout, copied, self._ctx.env | self._checkout.env)

    def _patch(self) -> None:
        patcher = Patcher(self._project, self.top, self.root, self._folder / "patched")
        if self._job.patches:
            patcher.apply(self._job.patches, self._ctx.job.matrix)
            (self._ctx.paths.folder / "patch.diff").write_bytes(
                mask_diff(patcher.diff(), self._ctx.output.masker, self._project)
            )
        if self._job.caches and self._kind != "checkout":
            self._caches.renew_once_patched(self.top, patcher.touched)

    def _lend_caches(self) -> None:
        home = self._folder / "home"
        at_home = [Path(path.removeprefix("~/")) for path in self._cache_paths if not in_project(path)]
        if self._kind == "sandbox" and not self._job.container:
            home.mkdir()
            self.env["HOME"] = str(home)
        elif at_home:
            real = Path(self._ctx.env.get("HOME") or Path.home())
            mirror_home(real, home, at_home)
            self.env |= home_variables(self._ctx.env, real, home)
        if self._cache_paths and self._caches.has_moved_to(self._folder):
            self._ctx.output.note(
                "its caches were made at another path, which breaks a virtual environment or a build folder. "
                f"If so, run: lanes caches clear {shlex.quote(self._ctx.job.id)}"
            )
        self._caches.lend(self.root, home, link_home=self._kind != "sandbox")  # a link would name the checkout

    def _remove_folder(self) -> None:
        if self._ctx.run.plan.request.keep and self._kind != "checkout" and self.root.exists():
            # The next run of a cell with caches needs this folder's name.
            kept = self._folder.with_name(f"tmp{os.urandom(5).hex()}") if self._cache_paths else self._folder
            self._folder.rename(kept)
            self._ctx.output.note(f"its workspace is kept in {kept / self.root.relative_to(self._folder)}")
        else:
            remove_tree(self._folder)
        self._ctx.resources.release("folder", self._folder)


@contextmanager
def _preparing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobError(f"its workspace could not be prepared: {error}.") from None
