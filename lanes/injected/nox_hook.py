"""Stands in for the package `nox` in a job's Nox process, loads the real one, and wraps two of its functions.

A session may replace `PYTHONPATH` or drop the whole environment, and with it the pytest plugin and the guard against
imports from the checkout. Nox has no public hook that could put them back. `$LANES_OWN_<NAME>` holds the entries
of such a variable that are the job's own, which a session is free to drop.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .build_lock import LOCK_VARIABLE, builds_in_place, take_lock

_PATH_ENTRY = os.path.dirname(os.path.dirname(__file__))
_OF_A_JOB = ("COVERAGE_FILE", "UV_PROJECT_ENVIRONMENT")
_OF_A_WORKER = ("LANES_WORKER", "LANES_PYTEST", "PYTHONHASHSEED")
_SEPARATORS = {"PYTHONPATH": os.pathsep, "PYTEST_PLUGINS": ","}


def _restored(env: Mapping[str, str], outer: Mapping[str, str]) -> dict[str, str]:
    whole = {name: outer[name] for name in _OF_A_JOB if name in outer} | dict(env)
    for name, separator in _SEPARATORS.items():
        present = env[name].split(separator) if env.get(name) else []
        dispensable = ["", *present, *outer.get(f"LANES_OWN_{name}", "").split(separator)]
        if lost := [entry for entry in outer.get(name, "").split(separator) if entry not in dispensable]:
            whole[name] = separator.join([*lost, *present])
    if "LANES_WORKER" in outer:
        whole = {name: outer[name] for name in _OF_A_WORKER if name in outer} | whole
        suffix = outer.get("LANES_COVERAGE_SUFFIX", "")
        if suffix and not whole["COVERAGE_FILE"].endswith(suffix):
            whole["COVERAGE_FILE"] += suffix
    return whole


def _guarded(popen: Callable[..., object]) -> Callable[..., object]:
    """Give each command the job's variables, and run those that build the project one at a time."""
    outer = dict(os.environ)
    lock_path = outer.get(LOCK_VARIABLE, __file__)  # a job in a copy shares its files only with its own workers

    @functools.wraps(popen)
    def wrapper(args: Sequence[str], *, env: Mapping[str, str] | None = None, **options: object) -> object:
        env = _restored(os.environ if env is None else env, outer)
        words = [word for argument in args for word in os.fspath(argument).split()]  # also those of `bash -c`
        if not builds_in_place(words, "."):
            return popen(args, env=env, **options)
        env.pop(LOCK_VARIABLE, None)  # the command must not wait for the lock that is held for it
        lock = take_lock(lock_path)
        try:
            return popen(args, env=env, **options)
        finally:
            os.close(lock)

    return wrapper


def _with_reason(serialize: Callable[[Any], dict[str, object]]) -> Callable[[Any], dict[str, object]]:
    """Before 2026.8.10, Nox's report does not tell a missing interpreter from a failure."""
    return lambda result: {**serialize(result), "reason": result.reason}


def _become_nox() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != _PATH_ENTRY]
    if others := [entry for entry in os.environ.pop("PYTHONPATH").split(os.pathsep) if entry != _PATH_ENTRY]:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)
    del sys.modules["nox"], sys.modules["nox.build_lock"]
    command: Any = importlib.import_module("nox.command")
    sessions: Any = importlib.import_module("nox.sessions")
    command.popen = _guarded(command.popen)
    sessions.Result.serialize = _with_reason(sessions.Result.serialize)


if __name__ == "nox":
    _become_nox()
