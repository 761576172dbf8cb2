"""Patches Nox in each process that Lanes starts it in: a job's, or the one that lists the sessions.

`$LANES_NOX` holds the hook's settings as JSON. `nox_shim` activates the hook in a new interpreter.

A session may replace `PYTHONPATH` or drop the whole environment, and with it the pytest plugin and the guard against
imports from the checkout. Nox has no public hook that could put them back, so this module wraps the `popen` that starts
every command: https://github.com/wntrblm/nox/blob/6d565ddd1ac6fa4c72d617c19007104070bc0b23/nox/command.py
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
from .job_variables import restore_variables
from .nox_internals import UnsupportedNox, require
from .nox_queue import JobQueue
from .nox_script_mode import borrow_lanes, describe_lanes, wrap_script_mode

SETTINGS_VARIABLE = "LANES_NOX"
SHIM = os.path.join(os.path.dirname(__file__), "nox_shim")
_ENVIRONMENTS_VARIABLE = "LANES_ENVIRONMENTS"


def _wrap_popen(popen: Callable[..., object]) -> Callable[..., object]:
    """Return a `popen` that restores Lanes' variables, and runs the commands that build the project one at a time."""
    job_env = dict(os.environ)
    if "NOX_OUTER_PYTHONPATH" in job_env:  # In a script's environment, Nox puts this value back after it has started.
        job_env["PYTHONPATH"] = job_env["NOX_OUTER_PYTHONPATH"]
    # A job in a copy gets no lock file, because only its own workers can collide. They lock this module's file instead.
    lock_path = job_env.get(LOCK_VARIABLE, __file__)

    @functools.wraps(popen)
    def wrapper(args: Sequence[str], *, env: Mapping[str, str] | None = None, **options: object) -> object:
        env = restore_variables(os.environ if env is None else env, job_env)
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


def _wrap_serialize(
    serialize: Callable[[Any], dict[str, object]], queue: JobQueue, report: str
) -> Callable[..., object]:
    """Return a `Result.serialize` that adds the notified sessions, and the reason, which Nox omits before 2026.8.10."""

    def wrapper(result: object) -> dict[str, object]:
        try:
            reason = require("nox.sessions:Result.reason", result)
        except UnsupportedNox as error:
            _exit_with_report(error, report)
        return {**serialize(result), "reason": reason, "notified": queue.notified}

    return wrapper


def _exit_with_report(error: UnsupportedNox, report: str) -> NoReturn:
    """Write the error to Nox's report file and end the process. Lanes shows it as the reason why the job is red."""
    with open(report, "w", encoding="utf-8") as file:
        json.dump({"sessions": [], "lanes_error": str(error)}, file)
    sys.exit(f"lanes: {error}")


def _replace_task(name: str, replacement: Callable[..., object], report: str) -> None:
    """Replace a function of `nox.tasks`. The replacement gets the original as its first argument."""
    original = require(f"nox.tasks:{name}")

    def task(*args: object, **kwargs: object) -> object:
        try:
            return replacement(original, *args, **kwargs)
        except UnsupportedNox as error:
            _exit_with_report(error, report)

    setattr(sys.modules["nox.tasks"], name, task)


def _patch_for_job(settings: dict[str, Any]) -> None:
    report = settings["report"]
    queue = JobQueue(settings["session"], settings["done"], settings["requirements_only"], settings.get("python"))
    popen = require("nox.command:popen")
    serialize = require("nox.sessions:Result.serialize")
    modules: dict[str, Any] = sys.modules
    modules["nox.command"].popen = _wrap_popen(popen)
    modules["nox.sessions"].Result.serialize = _wrap_serialize(serialize, queue, report)
    _replace_task("filter_manifest", queue.filter_manifest, report)


def _patch_for_listing(report: str) -> None:
    from .nox_listing import Listing

    listing = Listing(report)
    _replace_task("load_nox_module", listing.load_nox_module, report)
    _replace_task("filter_manifest", listing.filter_manifest, report)


def _patch_script_mode(settings: dict[str, Any], environments: str | None) -> None:
    """Make Nox hand the hook's variables on if it starts itself again in a script's environment."""

    def variables() -> dict[str, str]:
        handed_on = {SETTINGS_VARIABLE: json.dumps(settings | {"lanes": describe_lanes()})}
        if environments is not None:
            handed_on[_ENVIRONMENTS_VARIABLE] = environments
        return handed_on

    original = require("nox._cli:run_script_mode")
    modules: dict[str, Any] = sys.modules
    modules["nox._cli"].run_script_mode = wrap_script_mode(original, SHIM, variables, settings.get("script_envdir"))


def _keep_environments(environments: str) -> None:
    require("nox.sessions:SessionRunner._create_venv")
    require("nox.sessions:Session._run")
    importlib.import_module("lanes.environments.nox_patch").install(environments)


def _remove_shim_from_path() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != SHIM]
    other_entries = [entry for entry in os.environ.pop("PYTHONPATH").split(os.pathsep) if entry != SHIM]
    if other_entries:
        os.environ["PYTHONPATH"] = os.pathsep.join(other_entries)


def activate() -> None:
    """Take the shim off the import path, import the real Nox unless that has happened already, and patch it."""
    settings = json.loads(os.environ.pop(SETTINGS_VARIABLE))
    environments = os.environ.pop(_ENVIRONMENTS_VARIABLE, None)
    if python := os.environ.pop("LANES_NOX_PYTHON", None):
        settings["python"] = python
    _remove_shim_from_path()
    importlib.import_module("nox")
    if settings.get("lanes") and not borrow_lanes(settings["lanes"]):
        environments = None
    try:
        _patch_script_mode(settings, environments)
        if "session" in settings:
            _patch_for_job(settings)
        else:
            _patch_for_listing(settings["report"])
        if environments is not None:
            _keep_environments(environments)
    except UnsupportedNox as error:
        _exit_with_report(error, settings["report"])
