"""The checkout as a workspace."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.job_context import JobContext
from lanes.plan.sharing.footprints import Footprints
from lanes.workspace.coverage_data import open_coverage_data


class Checkout:
    """Holds the job's claim against other runs, and gives the job what it does not share with its neighbours.

    A job in a copy, a sandbox or a container opens it too, for its `locks`.
    """

    def __init__(self, ctx: JobContext) -> None:
        self.root = self.top = ctx.paths.project
        self.env: dict[str, str] = {}
        self._ctx = ctx
        self._footprints = Footprints.of(ctx.run.plan)
        self._footprint = self._footprints.by_job[ctx.job.id]
        self._release_claim: Callable[[], None] | None = None
        self._return_coverage: Callable[[], None] | None = None

    def open(self) -> None:
        footprint = self._footprint
        # Where the project declares outputs, a job of another run may need the checkout to itself.
        if footprint.claim.names_anything or (footprint.claim.in_checkout and self._ctx.run.plan.declared_outputs):
            self._wait_for_other_runs()
        if footprint.coverage:
            env, self._return_coverage = open_coverage_data(self._ctx, footprint.coverage, self._footprints.read_at)
            self.env |= env
        if footprint.venv and footprint.venv.is_private:
            self.env |= self._private_venv(footprint.venv.path)
        if footprint.builds_outside_nox:
            self.env |= self._install_build_lock()
        job = self._ctx.job.definition
        if job.workspace_kind == "checkout" and (job.nox or footprint.builds_outside_nox):
            self.env["LANES_BUILD_LOCK"] = str(self._ctx.paths.state / "locks" / "build")

    def verify(self) -> None:
        pass

    def reset(self) -> None:
        """Do nothing: every attempt works on the checkout as it is."""

    def close(self) -> None:
        try:
            if self._return_coverage:
                self._return_coverage()
        finally:
            if self._release_claim:
                self._release_claim()

    def _wait_for_other_runs(self) -> None:
        from lanes.workspace.claim_locks import HeldClaim

        ctx = self._ctx
        held = HeldClaim(ctx.paths.state / "locks", ctx.run.id)
        self._release_claim = held.release
        claim = replace(self._footprint.claim, serial=False)  # `serial` orders the jobs of one run
        held.acquire(claim, lambda conflict: ctx.output.progress(f"waiting for another run that uses {conflict}", True))

    def _private_venv(self, path: str) -> dict[str, str]:
        from lanes.plan.sharing.venvs import is_activated

        ctx, folder = self._ctx, self.root / path
        # uv takes a relative path from the root of whichever project it works on. So a test that runs uv on a
        # project of its own does not replace this environment.
        is_uv_root = ctx.job.definition.cwd == "." and (self.root / "uv.lock").exists()
        env = {"UV_PROJECT_ENVIRONMENT": path if is_uv_root else str(folder)}
        if is_activated(self.root, ctx.env):  # a bare `pytest` after `uv sync` is meant to be the one just installed
            env["VIRTUAL_ENV"] = str(folder)
            env["PATH"] = os.pathsep.join([str(folder / "bin"), ctx.env["PATH"]])
        return env

    def _install_build_lock(self) -> dict[str, str]:
        from lanes.injected import build_lock

        ctx = self._ctx
        folder = ctx.paths.scratch / "build-lock"
        folder.mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_bytes(Path(build_lock.__file__).read_bytes())
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), ctx.env.get("PYTHONPATH")])),
            build_lock.LOCK_VARIABLE: str(folder / "lock"),  # enough for the workers of a job in a copy
        }
