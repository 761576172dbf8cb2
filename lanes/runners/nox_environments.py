"""Gives a job's Nox processes the folders for their environments, and the settings for keeping them."""

import os
import re
from itertools import count
from pathlib import Path
from weakref import finalize

import msgspec

from lanes.config.locate import NOXFILE
from lanes.engine.supervisor import Supervisor
from lanes.environments.installer_commands import is_installer
from lanes.environments.session_settings import VARIABLE, SessionSettings
from lanes.environments.store import job_folder, lock_entry
from lanes.environments.worker_steps import expect_worker
from lanes.plan.sharing.job_commands import JobCommands

# A noxfile with one of these may write into its environment, or install something else or elsewhere for each worker.
_WORKER_HINTS = r"""LANES_WORKER\b|\.env_dir\b|\.location\b|["']--(target|prefix|root)["'=]"""
# In a noxfile with one of these, a session may leave files in `session.cache_dir` for another.
_LINK_HINTS = r"\brequires\s*=|\.notify\("


class NoxEnvironments:
    """The environments of one job's Nox session. `lanes.environments.nox_patch` keeps them, in Nox's process."""

    def __init__(self, *, fresh: bool, on_ci: bool) -> None:
        self._fresh = fresh
        self._on_ci = on_ci
        self._entry: Path | None = None
        self._launches = 0  # How many times a set of workers has been started, as for an attempt.
        self._is_running = False

    def envdir(self, supervisor: Supervisor, worker: int) -> Path:
        """Return the folder for the environments that Nox manages by itself. No two of its processes may share it."""
        if supervisor.job.definition.workspace_kind != "checkout":
            return supervisor.workspace.root / ".nox" / f"worker-{worker}"
        return self._own_folder(supervisor, worker)

    def variables(self, supervisor: Supervisor, worker: int) -> dict[str, str]:
        """Return the variables that make the Nox hook keep the session's environment.

        A container cannot reach the store, and nothing in a sandbox may lead to the checkout.
        """
        if supervisor.job.definition.isolated:
            return {}
        if not self._is_running:
            self._is_running = True
            self._launches += 1
        is_shared = _can_share(supervisor)
        steps = supervisor.paths.scratch / f"nox-steps-{self._launches}-{0 if is_shared else worker}"
        expect_worker(steps, worker)
        settings = SessionSettings(
            project=str(supervisor.paths.project),
            envdir=str(self._own_folder(supervisor, 1 if is_shared else worker)),
            cache_dir=str(supervisor.workspace.root / ".nox/.cache") if _has(supervisor, _LINK_HINTS) else "",
            fresh=self._fresh and supervisor.attempt == 1,
            on_ci=self._on_ci,
            worker=worker,
            steps=str(steps),
            notes=str(_notes_path(supervisor)),
        )
        return {VARIABLE: msgspec.json.encode(settings).decode()}

    def after_exit(self, supervisor: Supervisor, worker: int) -> None:
        """Add what the Nox processes have noted about the environment to the job's notes."""
        self._is_running = False
        path = _notes_path(supervisor)
        for note in path.read_text("utf-8").splitlines() if path.exists() else ():
            supervisor.output.note(note, this_run_only=True)

    def _own_folder(self, supervisor: Supervisor, worker: int) -> Path:
        """Return the worker's folder in the store. The first call reserves an entry that no other run is using."""
        if self._entry is None:
            folder = job_folder(supervisor.paths.project, supervisor.job.folder, supervisor.job.id)
            for number in count(1):
                if (lock := lock_entry(folder / str(number))) is not None:
                    finalize(self, os.close, lock)
                    break
            self._entry = folder / str(number)
        return self._entry if worker == 1 else self._entry / f".worker-{worker}"


def _notes_path(supervisor: Supervisor) -> Path:
    return supervisor.paths.scratch / "nox-notes"


def _can_share(supervisor: Supervisor) -> bool:
    """Return whether the job's workers can share an environment.

    They cannot if the session may change it where Lanes cannot take turns for them, as in a script or a Makefile.
    """
    if not supervisor.job.repeats_command:
        return True
    commands = JobCommands(supervisor.job, supervisor.workspace.root)
    indirect = [words[1:] for words in commands.in_session if not is_installer(words)] + commands.outside_session
    if any(is_installer(words[start:]) for words in indirect for start in range(len(words))):
        return False
    return not _has(supervisor, _WORKER_HINTS)


def _has(supervisor: Supervisor, hints: str) -> bool:
    """Return whether the job's noxfile matches the pattern."""
    return bool(re.search(hints, (supervisor.workspace.root / NOXFILE).read_text("utf-8", "replace")))
