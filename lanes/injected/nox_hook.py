"""Stands in for the package `nox` in a Nox process, loads the real one, and makes its sessions fit for workers.

A session may replace `PYTHONPATH` or drop the whole environment, and with it the pytest plugin. Nox has no public
hook for that, so this wraps `nox.command.popen`. `$LANES_NOX_HOOK` says what every command must get.
"""

from __future__ import annotations

import fcntl
import functools
import importlib
import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

_SEPARATORS = {"PYTHONPATH": os.pathsep, "PYTEST_PLUGINS": ","}


def restored(env: Mapping[str, str], orders: Mapping[str, Any]) -> dict[str, str]:
    whole = {**orders["variables"], **env}
    for name, entries in orders["entries"].items():
        separator = _SEPARATORS[name]
        present = whole[name].split(separator) if whole.get(name) else []
        whole[name] = separator.join([*(entry for entry in entries if entry not in present), *present])
    if "COVERAGE_FILE" in whole and not whole["COVERAGE_FILE"].endswith(orders["coverage_suffix"]):
        whole["COVERAGE_FILE"] += orders["coverage_suffix"]
    return whole


def _restoring(popen: Callable[..., object], orders: Mapping[str, Any]) -> Callable[..., object]:
    @functools.wraps(popen)
    def wrapper(*args: object, env: Mapping[str, str] | None = None, **options: object) -> object:
        return popen(*args, env=restored(os.environ if env is None else env, orders), **options)

    return wrapper


def _in_turn(install: Callable[..., object]) -> Callable[..., object]:
    """Workers that build the project at the same moment ruin each other's `build/` folder."""

    @functools.wraps(install)
    def wrapper(*args: object, **options: object) -> object:
        with open(__file__, "rb") as shared:
            fcntl.flock(shared, fcntl.LOCK_EX)
            return install(*args, **options)

    return wrapper


def _become_nox() -> None:
    here = os.path.dirname(os.path.dirname(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    os.environ["PYTHONPATH"] = os.pathsep.join(
        entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry != here
    )
    del sys.modules["nox"]
    command: Any = importlib.import_module("nox.command")
    sessions: Any = importlib.import_module("nox.sessions")
    if orders := os.environ.pop("LANES_NOX_HOOK", None):
        command.popen = _restoring(command.popen, json.loads(orders))
        sessions.Session.install = _in_turn(sessions.Session.install)


if __name__ == "nox":
    _become_nox()
