"""Patches a job's Hatch, so that Lanes' variables reach its commands and one process prepares an environment at a time.

An environment's `env-vars` may replace `PYTHONPATH`, and its `env-include` may drop any variable. Hatch takes an
environment for ready as soon as its folder exists, so a second worker could start in a half-installed one.

`$LANES_HATCH_LOCK` names the lock file.
"""

from __future__ import annotations

import importlib
import os
from typing import Any

from .build_lock import take_lock
from .job_variables import restore_variables

LOCK_VARIABLE = "LANES_HATCH_LOCK"


def install() -> None:
    """Patch Hatch, unless the job's Hatch has started this one. A method that this Hatch lacks is left out."""
    lock_path = os.environ.pop(LOCK_VARIABLE, None)
    if lock_path is None:
        return
    _restore_variables_in(importlib.import_module("hatch.env.plugin.interface").EnvironmentInterface)
    _lock_preparation_in(importlib.import_module("hatch.cli.application").Application, lock_path)
    _lock_preparation_in(importlib.import_module("hatch.project.core").Project, lock_path)


def _restore_variables_in(environment_class: Any) -> None:
    job_env = dict(os.environ)
    original = environment_class.get_env_vars

    def get_env_vars(environment: object) -> object:
        variables = original(environment)
        variables.update(restore_variables(variables, job_env))
        return variables

    environment_class.get_env_vars = get_env_vars


_held_locks: list[int] = []  # Preparing one environment may prepare another, which must not wait for the lock.


def _lock_preparation_in(owner: Any, lock_path: str) -> None:
    original = getattr(owner, "prepare_environment", None)
    if original is None:
        return

    def prepare_environment(*args: object, **options: object) -> object:
        if _held_locks:
            return original(*args, **options)
        _held_locks.append(take_lock(lock_path))
        try:
            return original(*args, **options)
        finally:
            os.close(_held_locks.pop())

    owner.prepare_environment = prepare_environment
