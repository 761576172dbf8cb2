"""Finds the Python environment that `lanes shell` activates for a host job."""

import os
import shlex
from pathlib import Path

from msgspec import Struct

from lanes.environment_folders import ENVIRONMENTS
from lanes.errors import UsageError
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.sharing.footprints import Footprints
from lanes.plan.sharing.job_commands import JobCommands
from lanes.plan.sharing.venv_access import DEFAULT_VENV, is_session_with_venv, read_venv_access


class ShellEnvironment(Struct, frozen=True):
    """The virtual environment of one job."""

    venv: Path | None = None
    is_for_uv: bool = False  # uv has to be told the folder, or `uv run` would use the project's own environment.
    note: str = ""  # Why the job's environment cannot be activated.

    def activate(self, env: dict[str, str]) -> dict[str, str]:
        """Return the variables with the environment activated, as its `activate` script would."""
        if self.venv is None:
            return env
        activated = {name: value for name, value in env.items() if name != "PYTHONHOME"}
        activated["VIRTUAL_ENV"] = str(self.venv)
        activated["PATH"] = os.pathsep.join([str(self.venv / "bin"), env.get("PATH", os.defpath)])
        if self.is_for_uv:
            activated["UV_PROJECT_ENVIRONMENT"] = str(self.venv)
        return activated


def find_shell_environment(plan: Plan, job: PlannedJob) -> ShellEnvironment:
    """Return the environment that the job's last run has left. Raise `UsageError` if it has not been built yet."""
    commands = JobCommands(job, plan.root)
    definition = job.definition
    if definition.nox and is_session_with_venv(commands):
        from lanes.environments.kept import find_environment

        venv = find_environment(plan.root, job.folder)
        if venv is None and (plan.root / ENVIRONMENTS / job.folder).exists():
            return ShellEnvironment(note="its last run left no virtual environment, so none is activated")
        return ShellEnvironment(_built(venv, job))
    if not (definition.tox or read_venv_access(commands).is_used):
        return ShellEnvironment()
    if definition.workspace_kind != "checkout":
        return ShellEnvironment(note="each run builds its environment in a new workspace, so none is activated")
    if definition.tox:
        from lanes.plan.tox_jobs import environment_folder

        return ShellEnvironment(_built(environment_folder(job, plan.root), job))
    use = Footprints.of(plan).by_job[job.id].venv
    if use and use.path != DEFAULT_VENV:
        return ShellEnvironment(_built(plan.root / use.path, job), is_for_uv=True)
    # The environment of a workspace member is in the workspace's root, which may be any folder above it.
    folders = [commands.folder, *commands.folder.parents]
    venvs = [folder / DEFAULT_VENV for folder in folders if folder.is_relative_to(plan.root)]
    return ShellEnvironment(_built(next(filter(Path.exists, venvs), None), job))


def _built(venv: Path | None, job: PlannedJob) -> Path:
    if venv is None or not (venv / "pyvenv.cfg").exists():
        raise UsageError(
            f"The Python environment of {job.id} has not been built yet. "
            f"Run the job once to build it: lanes run {shlex.quote(job.id)}"
        )
    return venv
