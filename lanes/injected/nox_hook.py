"""Stands in for the package `nox` in a job's Nox process, loads the real one, and wraps three of its functions.

A session may replace `PYTHONPATH` or drop the whole environment, and with it the pytest plugin and the guard against
imports from the checkout. Nox has no public hook that could put them back. `$LANES_OWN_<NAME>` holds the entries
of such a variable that are the job's own, which a session is free to drop.
"""

from __future__ import annotations

import fcntl
import functools
import importlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

_PATH_ENTRY = os.path.dirname(os.path.dirname(__file__))
_OF_A_WORKER = ("LANES_WORKER", "LANES_PYTEST", "PYTHONHASHSEED", "COVERAGE_FILE")
_SEPARATORS = {"PYTHONPATH": os.pathsep, "PYTEST_PLUGINS": ","}


def _restored(env: Mapping[str, str], outer: Mapping[str, str]) -> dict[str, str]:
    whole = dict(env)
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


def _restoring(popen: Callable[..., object]) -> Callable[..., object]:
    outer = dict(os.environ)

    @functools.wraps(popen)
    def wrapper(*args: object, env: Mapping[str, str] | None = None, **options: object) -> object:
        return popen(*args, env=_restored(os.environ if env is None else env, outer), **options)

    return wrapper


def _in_turn(install: Callable[..., object]) -> Callable[..., object]:
    """Workers that build the project at the same moment ruin each other's `build/` folder."""

    @functools.wraps(install)
    def wrapper(*args: object, **options: object) -> object:
        with open(__file__, "rb") as shared:
            fcntl.flock(shared, fcntl.LOCK_EX)
            return install(*args, **options)

    return wrapper


def _with_reason(serialize: Callable[[Any], dict[str, object]]) -> Callable[[Any], dict[str, object]]:
    """Before 2026.8.10, Nox's report does not tell a missing interpreter from a failure."""
    return lambda result: {**serialize(result), "reason": result.reason}


def _become_nox() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != _PATH_ENTRY]
    if others := [entry for entry in os.environ.pop("PYTHONPATH").split(os.pathsep) if entry != _PATH_ENTRY]:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)
    del sys.modules["nox"]
    command: Any = importlib.import_module("nox.command")
    sessions: Any = importlib.import_module("nox.sessions")
    command.popen = _restoring(command.popen)
    sessions.Session.install = _in_turn(sessions.Session.install)
    sessions.Result.serialize = _with_reason(sessions.Result.serialize)


if __name__ == "nox":
    _become_nox()
