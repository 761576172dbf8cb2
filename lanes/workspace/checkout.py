"""The default workspace: the user's own checkout, which the jobs that run at the same time share."""

import os
from contextlib import ExitStack

from msgspec.structs import replace

from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.errors import JobError
from lanes.plan.request import PlannedJob
from lanes.plan.sharing.footprints import Footprint
from lanes.workspace.coverage_data import CoverageData


class Checkout:
    """Lets a job work in the checkout without disturbing other jobs.

    It waits for the jobs of other runs whose claims conflict with this job's. Where needed, it also sets variables that
    give the job its own Python, coverage data and virtual environment, and make Python builds take turns. A job in a
    copy, a sandbox or a container opens it too, for its `locks` and its Python.
    """

    def __init__(
        self,
        job: PlannedJob,
        paths: JobPaths,
        output: JobOutput,
        base_env: dict[str, str],
        *,
        run_id: str,
        footprint: Footprint,
        coverage: CoverageData | None,
        project_declares_outputs: bool,
        venv_owner: PlannedJob | None,
        fresh: bool,
    ) -> None:
        self.root = paths.project
        self.top = paths.project
        self.env: dict[str, str] = {}
        self.check_env: dict[str, str] = {}
        self._job = job
        self._definition = job.definition
        self._paths = paths
        self._output = output
        self._base_env = base_env
        self._run_id = run_id
        self._footprint = footprint
        self._coverage = coverage
        self._project_declares_outputs = project_declares_outputs
        self._venv_owner = venv_owner  # The job that sets up this job's private environment, if it has one.
        self._fresh = fresh
        self._cleanup = ExitStack()

    def open(self) -> None:
        """Wait for conflicting jobs of other runs, and then put the job's variables into `env`."""
        footprint = self._footprint
        # If any job of the project has `artifacts` or `junit`, a job of another run may need the checkout to itself.
        if footprint.claim.lists_resources or (footprint.claim.in_checkout and self._project_declares_outputs):
            self._wait_for_other_runs()
        if self._coverage:
            self.env |= self._coverage.open()
            self._cleanup.callback(self._coverage.close)
        self._put_python_on_path()
        if footprint.venv and self._venv_owner:
            self._reserve_private_venv(footprint.venv.path, self._venv_owner)
            self.env |= self._private_venv_variables(footprint.venv.path)
        elif footprint.venv and footprint.venv.may_create:
            self._take_turn_to_create_venv(footprint.venv.path)
        if footprint.builds_outside_nox:
            self.env |= self._install_build_lock()
        if self._definition.workspace_kind == "checkout" and (self._definition.nox or footprint.builds_outside_nox):
            self.env["LANES_BUILD_LOCK"] = str(self._paths.state / "locks" / "build")

    def verify(self) -> None:
        """Do nothing: a job in the checkout cannot have tested the wrong files."""

    def reset(self) -> None:
        """Do nothing: every attempt works on the checkout as it is."""

    def close(self) -> None:
        """Copy the job's coverage data to the checkout, and then release the job's claim."""
        self._cleanup.close()

    def _wait_for_other_runs(self) -> None:
        from lanes.workspace.claim_locks import ClaimLock

        def show_waiting(conflict: str) -> None:
            self._output.progress(f"waiting for another run that uses {conflict}", lasting=True)

        lock = ClaimLock(self._paths.state / "locks", self._run_id)
        self._cleanup.callback(lock.release)
        claim = replace(self._footprint.claim, serial=False)  # `serial` orders only the jobs of one run.
        lock.acquire(claim, show_waiting)

    def _put_python_on_path(self) -> None:
        python = self._job.python
        if python is None or self._definition.container:
            return
        if python.interpreter is None:
            if python.source == "key":
                raise JobError(f"its Python, {python.text}, was not found. Install it")
            return
        from lanes.workspace.python_programs import python_path

        # The programs keep their path between runs, except in a sandbox, which must not learn the checkout's path.
        parent = self._paths.scratch if self._definition.workspace_kind == "sandbox" else self._paths.state
        inherited = self._base_env.get("PATH", os.defpath)
        self.env["PATH"] = python_path(python, python.interpreter, parent / "pythons", inherited)

    def _reserve_private_venv(self, path: str, owner: PlannedJob) -> None:
        from lanes.workspace.private_venv import reserve_venv

        def show_waiting() -> None:
            self._output.progress(f"waiting for another run that uses {path}", lasting=True)

        is_owner = owner.id == self._job.id
        self._cleanup.enter_context(
            reserve_venv(self.root, path, owner, is_owner=is_owner, fresh=self._fresh, on_wait=show_waiting)
        )

    def _take_turn_to_create_venv(self, path: str) -> None:
        from lanes.workspace.venv_creation import creating_venv_alone

        locks = self._paths.state / "locks"
        self._cleanup.enter_context(creating_venv_alone(self.root, self._definition.cwd, path, locks))

    def _private_venv_variables(self, path: str) -> dict[str, str]:
        """Return the variables that make the job use the virtual environment at `path` below the project."""
        from lanes.plan.sharing.venv_assignment import is_activated

        folder = self.root / path
        # uv resolves a relative path from the root of whichever project it works on. With a relative path, a test that
        # runs uv on a project of its own therefore does not replace this environment.
        is_uv_root = self._definition.cwd == "." and (self.root / "uv.lock").exists()
        env = {"UV_PROJECT_ENVIRONMENT": path if is_uv_root else str(folder)}
        if is_activated(self.root, self._base_env):
            # After `uv sync`, a bare `pytest` must start the pytest that was just installed.
            env["VIRTUAL_ENV"] = str(folder)
            env["PATH"] = os.pathsep.join([str(folder / "bin"), (self._base_env | self.env)["PATH"]])
        return env

    def _install_build_lock(self) -> dict[str, str]:
        """Write a `sitecustomize` hook that lets only one Python build of the project run at a time.

        Return the environment variables that turn the hook on.
        """
        from lanes.injected import build_lock
        from lanes.injected.install_sitecustomize import install_as_sitecustomize

        folder = self._paths.scratch / "build-lock"
        folder.mkdir(exist_ok=True)
        install_as_sitecustomize("build_lock", folder)
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), self._base_env.get("PYTHONPATH")])),
            # This lock covers only the job's own workers. For a job in the checkout, `open` sets a shared lock instead.
            build_lock.LOCK_VARIABLE: str(folder / "lock"),
        }
