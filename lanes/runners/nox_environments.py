"""Gives a job's Nox processes the folder for their environments, and the settings for keeping them."""

import os
from pathlib import Path
from weakref import finalize

from lanes.engine.supervisor import Supervisor
from lanes.system.filesystem import try_lock


class NoxEnvironments:
    """The environments of one job's Nox session."""

    def __init__(self, *, fresh: bool, on_ci: bool) -> None:
        self._fresh = fresh
        self._on_ci = on_ci
        self._envdirs: dict[int, Path] = {}

    def envdir(self, supervisor: Supervisor, worker: int) -> Path:
        """Return the folder to pass to Nox as `--envdir`."""
        if worker not in self._envdirs:
            self._envdirs[worker] = self._reserve_envdir(supervisor, worker)
        return self._envdirs[worker]

    def variables(self, supervisor: Supervisor, worker: int) -> dict[str, str]:
        """Return the variables that make the Nox hook keep the session's environment."""
        return {}

    def after_exit(self, supervisor: Supervisor, worker: int) -> None:
        """Add what the worker's Nox process has noted about its environment to the job's notes."""

    def _reserve_envdir(self, supervisor: Supervisor, worker: int) -> Path:
        """Return a folder for Nox's environments that no other worker or run is using.

        Two Nox processes that share a folder wipe each other's environment.
        """
        if supervisor.job.definition.workspace_kind != "checkout":
            return supervisor.workspace.root / ".nox" / f"worker-{worker}"
        folder = supervisor.paths.state / "envs" / supervisor.job.folder
        folder.mkdir(parents=True, exist_ok=True)
        number = 1
        while (lock := try_lock(folder / f"{number}.lock")) is None:
            number += 1
        finalize(self, os.close, lock)
        return folder / str(number)
