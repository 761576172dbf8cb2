"""Patches Nox in a job's Nox process. It is imported in place of the package `nox`, and then loads the real one.

A session may replace `PYTHONPATH` or drop the whole environment, and with it the pytest plugin and the guard against
imports from the checkout. Nox has no public hook that could put them back, so this module wraps the `popen` that starts
every command: https://github.com/wntrblm/nox/blob/6d565ddd1ac6fa4c72d617c19007104070bc0b23/nox/command.py

`$LANES_OWN_PYTHONPATH` and `$LANES_OWN_PYTEST_PLUGINS` hold the entries that come from the job and not from Lanes. A
session is free to drop those.
"""

from __future__ import annotations

import functools
import importlib
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from .build_lock import LOCK_VARIABLE, builds_in_place, take_lock
from .nox_internals import UnsupportedNox, require

_PATH_ENTRY = os.path.dirname(os.path.dirname(__file__))
_JOB_VARIABLES = ("COVERAGE_FILE", "UV_PROJECT_ENVIRONMENT")
_WORKER_VARIABLES = ("LANES_WORKER", "LANES_PYTEST", "PYTHONHASHSEED")
_LIST_SEPARATORS = {"PYTHONPATH": os.pathsep, "PYTEST_PLUGINS": ","}


def _restore_variables(command_env: Mapping[str, str], job_env: Mapping[str, str]) -> dict[str, str]:
    """Return a command's environment, with the settings from Lanes put back that the Nox session dropped.

    Those are variables such as `COVERAGE_FILE`, and Lanes' entries in `PYTHONPATH` and `PYTEST_PLUGINS`.
    """
    env = dict(command_env)
    is_worker = "LANES_WORKER" in job_env
    names = list(_JOB_VARIABLES)
    if is_worker:
        names += _WORKER_VARIABLES
    for name in names:
        if name in job_env:
            env.setdefault(name, job_env[name])
    for name, separator in _LIST_SEPARATORS.items():
        present = env[name].split(separator) if env.get(name) else []
        not_needed = ["", *present, *job_env.get(f"LANES_OWN_{name}", "").split(separator)]
        dropped = [entry for entry in job_env.get(name, "").split(separator) if entry not in not_needed]
        if dropped:
            env[name] = separator.join([*dropped, *present])
    suffix = job_env.get("LANES_COVERAGE_SUFFIX", "")
    if is_worker and suffix and not env["COVERAGE_FILE"].endswith(suffix):
        env["COVERAGE_FILE"] += suffix
    return env


def _wrap_popen(popen: Callable[..., object]) -> Callable[..., object]:
    """Return a `popen` that restores Lanes' variables, and runs the commands that build the project one at a time."""
    job_env = dict(os.environ)
    # A job in a copy gets no lock file, because only its own workers can collide. They lock this module's file instead.
    lock_path = job_env.get(LOCK_VARIABLE, __file__)

    @functools.wraps(popen)
    def wrapper(args: Sequence[str], *, env: Mapping[str, str] | None = None, **options: object) -> object:
        env = _restore_variables(os.environ if env is None else env, job_env)
        words = " ".join(map(os.fspath, args)).split()  # This also reveals the words of a `bash -c` script.
        if not builds_in_place(words, "."):
            return popen(args, env=env, **options)
        env.pop(LOCK_VARIABLE, None)  # The command must not wait for the lock that is held on its behalf.
        lock = take_lock(lock_path)
        try:
            return popen(args, env=env, **options)
        finally:
            os.close(lock)

    return wrapper


def _wrap_serialize(serialize: Callable[[Any], dict[str, object]], report: str) -> Callable[[Any], dict[str, object]]:
    """Return a `Result.serialize` that includes the result's reason, which Nox leaves out before 2026.8.10."""

    def wrapper(result: object) -> dict[str, object]:
        try:
            reason = require("nox.sessions:Result.reason", result)
        except UnsupportedNox as error:
            _exit_with_report(error, report)
        return {**serialize(result), "reason": reason}

    return wrapper


def _exit_with_report(error: UnsupportedNox, report: str) -> NoReturn:
    """Write the error to Nox's report file and end the process. Lanes shows it as the reason why the job is red."""
    with open(report, "w", encoding="utf-8") as file:
        json.dump({"sessions": [], "lanes_error": str(error)}, file)
    sys.exit(f"lanes: {error}")


def _load_and_patch_nox() -> None:
    """Take this hook off the import path, import the real Nox in its place, and patch it."""
    report = os.environ.pop("LANES_NOX_REPORT")
    environment_settings = os.environ.pop("LANES_ENVIRONMENTS", None)
    sys.path[:] = [entry for entry in sys.path if entry != _PATH_ENTRY]
    other_entries = [entry for entry in os.environ.pop("PYTHONPATH").split(os.pathsep) if entry != _PATH_ENTRY]
    if other_entries:
        os.environ["PYTHONPATH"] = os.pathsep.join(other_entries)
    for name in ("nox", "nox.build_lock", "nox.nox_internals"):
        del sys.modules[name]
    try:
        popen = require("nox.command:popen")
        serialize = require("nox.sessions:Result.serialize")
    except UnsupportedNox as error:
        _exit_with_report(error, report)
    modules: dict[str, Any] = sys.modules
    modules["nox.command"].popen = _wrap_popen(popen)
    modules["nox.sessions"].Result.serialize = _wrap_serialize(serialize, report)
    if environment_settings is not None:
        importlib.import_module("lanes.environments.nox_patch").install(environment_settings)


if __name__ == "nox":
    _load_and_patch_nox()
