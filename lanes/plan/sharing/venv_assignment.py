"""Decides which virtual environment each job in the checkout uses: the project's own, or a private one.

Jobs that use the project's environment without changing it share it. A job that asks uv for another Python or other
packages gets a private environment, which the jobs that wait for it use too. If a command would not find a private
environment, as with `.venv/bin/pytest`, the jobs use the project's environment one at a time instead.

A job's *creators* are the jobs that set up the changed environment that the job relies on. That is either the job
itself, or jobs that it waits for. If there are several, the job uses the environment of the last.
"""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from lanes.environment_folders import ENVIRONMENTS
from lanes.plan.request import Plan
from lanes.plan.sharing.claim import EXCLUSIVE
from lanes.plan.sharing.job_commands import JobCommands
from lanes.plan.sharing.venv_access import (
    DEFAULT_VENV,
    VenvAccess,
    is_session_with_venv,
    may_install_python_unseen,
    other_venvs_created,
    read_venv_access,
)
from lanes.plan.sharing.venv_order import extra_waits

_UNCHANGED_MODE = "as it is"


class VenvUse(Struct, frozen=True, kw_only=True):
    """The virtual environment that one job uses."""

    path: str  # A path from the project's folder, or an absolute path.
    # The state that the job needs the environment in. Jobs with equal modes may share it, unless the mode is
    # `EXCLUSIVE`.
    mode: str
    owner: str = ""  # For a private environment, the id of the job that sets it up.
    may_create: bool = False  # The job runs `uv run` or `uv sync`, which create a shared environment that is missing.
    waits_for: tuple[str, ...] = ()  # The jobs that must have finished with the environment before this job starts.

    @property
    def is_private(self) -> bool:
        return bool(self.owner)


def assign_venvs(plan: Plan, commands: Mapping[str, JobCommands]) -> dict[str, VenvUse]:
    """Return, by job id, the virtual environment of each job that uses one.

    `commands` holds, by job id, the commands of the jobs that work in the checkout.
    """
    accesses = {job_id: read_venv_access(job_commands) for job_id, job_commands in commands.items()}
    _record_other_shared_venvs(accesses, commands)
    versioned_jobs = _record_unseen_python_versions(plan, accesses, commands)
    creators = _find_creators(plan, accesses)

    private_creators = set()
    is_shared_venv_changed = False
    for job_id, access in accesses.items():
        if not access.is_used:
            continue
        if creators[job_id] == [job_id] and _gets_private_venv(job_id, accesses, creators, commands):
            private_creators.add(job_id)
        elif access.changes:
            is_shared_venv_changed = True
    # If `.venv` is on the PATH, a job may run a program from it without naming it, so a change could harm any job.
    is_changed_on_path = is_shared_venv_changed and is_activated(plan.root, os.environ)

    uses = {}
    for job_id, access in accesses.items():
        creator = creators[job_id][-1] if creators[job_id] else None
        definition = commands[job_id].job.definition
        # A job with a `python` key must not hand that Python to uv in an environment that was made for another.
        may_inherit = creator is not None and definition.python in (None, accesses[creator].python)
        if job_id in versioned_jobs and not (access.is_used or access.has_fixed_path or may_inherit):
            uses[job_id] = _private_venv(plan, job_id, access)
        elif creator and creator in private_creators:
            uses[job_id] = _private_venv(plan, creator, access)
        elif access.is_used or creator or (is_changed_on_path and not (definition.nox or definition.tox)):
            may_create = access.has_uv_run or access.has_exact_sync
            uses[job_id] = VenvUse(path=access.path, mode=_claim_mode(access), may_create=may_create)

    shared_paths = {job_id: use.path for job_id, use in uses.items() if not use.is_private}
    for job_id, awaited in extra_waits(plan, shared_paths, creators).items():
        uses[job_id] = replace(uses[job_id], waits_for=tuple(awaited))
    return uses


def is_activated(root: Path, env: Mapping[str, str]) -> bool:
    """Return whether the project's `.venv/bin` is on the PATH in `env`."""
    path_folders = env.get("PATH", "").split(os.pathsep)
    return os.path.realpath(root / DEFAULT_VENV / "bin") in map(os.path.realpath, path_folders)


def _record_other_shared_venvs(accesses: Mapping[str, VenvAccess], commands: Mapping[str, JobCommands]) -> None:
    """Mark in `accesses` the jobs that create or use an environment such as `venv/`, if several jobs create it.

    This covers environments that are not called `.venv`. The jobs that create one then run one at a time.
    """
    created = {job_id: set(other_venvs_created(job_commands)) for job_id, job_commands in commands.items()}
    creator_counts: Counter[str] = Counter()
    for folders in created.values():
        creator_counts.update(folders)
    for folder, count in sorted(creator_counts.items()):
        if count == 1:
            continue
        for job_id, access in accesses.items():
            if folder in created[job_id]:
                access.changes.add(("venv", folder))
                access.is_exclusive = True
            elif f"{os.path.basename(folder)}/bin" not in commands[job_id].text:
                continue
            # A job claims only one environment. If it already claims `.venv`, that keeps its cells apart as well.
            if not access.is_used:
                access.path = folder
            access.use_at_fixed_path()


def _record_unseen_python_versions(
    plan: Plan, accesses: Mapping[str, VenvAccess], commands: Mapping[str, JobCommands]
) -> set[str]:
    """Mark in `accesses` that a job changes `.venv` if it targets a Python version and no command shows its source.

    Two kinds of job are not marked. One waits for a job that chooses a version, and so gets its Python from that job.
    The other is a Nox session with its own environment, or a job with a `python` key. The ids of that kind are
    returned, so that the caller can point uv at a private environment for them.
    """
    ids_choosing_python = {job_id for job_id, access in accesses.items() if access.python}
    versioned_jobs = set()
    for job_id, access in accesses.items():
        if not may_install_python_unseen(commands[job_id], access):
            continue
        if is_session_with_venv(commands[job_id]) or commands[job_id].job.definition.python:
            versioned_jobs.add(job_id)
        elif ids_choosing_python.isdisjoint(plan.with_awaited([job_id])):
            access.python = commands[job_id].python_version
            access.changes.add(("--python", access.python))
            access.use_at_fixed_path()
    return versioned_jobs


def _find_creators(plan: Plan, accesses: Mapping[str, VenvAccess]) -> dict[str, list[str]]:
    """Return, by job id, the jobs that set up the changed virtual environment which that job relies on.

    A job that runs `uv sync --python 3.12` is its own creator, and also the creator for the jobs that wait for it. The
    list is empty if neither the job nor any job that it waits for changes the environment.
    """
    creators: dict[str, list[str]] = {}
    for job in plan.jobs.values():
        inherited: list[str] = []
        for awaited in (*job.needs, *job.after):
            inherited += creators[awaited]
        creators[job.id] = list(dict.fromkeys(inherited))

        access = accesses.get(job.id)
        if access and access.changes:
            inherited_pythons = {accesses[creator].python for creator in inherited}
            chooses_new_python = bool(access.python) and access.python not in inherited_pythons
            # Any other change only adds to the environment that the job inherits.
            if not inherited or access.has_exact_sync or chooses_new_python:
                creators[job.id] = [job.id]
    return creators


def _gets_private_venv(
    creator: str,
    accesses: Mapping[str, VenvAccess],
    creators: Mapping[str, list[str]],
    commands: Mapping[str, JobCommands],
) -> bool:
    """Return whether the job `creator`, and the jobs that rely on its changes, get a private virtual environment.

    All of these must hold, but for a job with a `python` key only the third:

    - Some other job uses the project's environment, so the changes could disturb it.
    - `creator` runs an exact `uv sync`, chooses a Python version, or is a matrix cell or a Nox variant.
    - None of the jobs finds the environment by its path, as `.venv/bin/pytest` does, or uses it from another folder.
    - `creator` has a `uv run`, or else other jobs rely on it and all of them use the environment through uv.
    """
    access = accesses[creator]
    chain = [job_id for job_id in accesses if creator in creators[job_id]]
    for job_id in chain:
        uses_it_from_other_folder = accesses[job_id].is_used and commands[job_id].cwd != commands[creator].cwd
        if accesses[job_id].has_fixed_path or uses_it_from_other_folder:
            return False
    if commands[creator].job.definition.python:
        return True
    others = [accesses[job_id] for job_id in accesses.keys() - chain]
    if not any(other.is_used and other.path == access.path for other in others):
        return False  # No other job competes for the project's environment.
    # The cells of one job usually pass different options, as in `uv run --extra $MATRIX_DB`, so each needs its own.
    is_cell_or_variant = bool(commands[creator].job.label)
    if not (access.has_exact_sync or access.python or is_cell_or_variant):
        return False  # The job adds to what the environment already holds, which a new environment would lack.
    if access.has_uv_run:
        return True
    # A job that only syncs prepares the environment for later jobs. They find a private one only if they all use uv.
    return len(chain) > 1 and all(accesses[job_id].is_used for job_id in chain)


def _private_venv(plan: Plan, creator: str, access: VenvAccess) -> VenvUse:
    return VenvUse(path=f"{ENVIRONMENTS}/{plan.jobs[creator].folder}/uv", mode=_claim_mode(access), owner=creator)


def _claim_mode(access: VenvAccess) -> str:
    """Return the mode in which a job claims its virtual environment, such as "--extra pg".

    Jobs with equal modes leave the environment in the same state, so they may share it. A job that changes it in
    several ways, or by a command such as `uv pip install`, gets `EXCLUSIVE` and shares it with no job.
    """
    if access.is_exclusive or len(access.changes) > 1:
        return EXCLUSIVE
    change = min(access.changes, default=(_UNCHANGED_MODE,))
    # Claims are also compared between runs, and another run may have inherited a different $UV_PYTHON.
    return " ".join([*change, os.environ.get("UV_PYTHON", "")])
