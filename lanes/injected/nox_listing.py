"""Makes `nox --list` describe a noxfile's sessions and `@lanes.job` declarations in a JSON file.

`lanes.config.noxfile_loader` reads that file.
"""

from __future__ import annotations

import json
import os
import re
import sys
import traceback
from datetime import timedelta
from typing import Any

from .nox_internals import UnsupportedNox, all_sessions, require
from .nox_notify_scan import ANY_NAME, notified_patterns
from .nox_queue import names_of, normalize_variant


class Listing:
    """Replaces two of Nox's tasks, so that Nox writes the file `answer` and ends."""

    def __init__(self, answer: str) -> None:
        self._answer = answer

    def load_nox_module(self, original: Any, global_config: Any) -> Any:
        """Load the noxfile with Nox's task of that name, and report the line at which it fails."""
        sys.dont_write_bytecode = True  # Planning leaves no `__pycache__` in the project.
        try:
            return original(global_config)
        except (Exception, SystemExit) as error:
            self._write({"declarations": [describe_load_error(error, global_config.noxfile)]})
            return 1

    def filter_manifest(self, original: Any, manifest: Any, global_config: Any) -> int:
        """Write the answer, and return Nox's exit code. `original` is the task that selects the default sessions."""
        try:
            declarations = _describe_declarations()
            sessions = all_sessions(manifest)
            defaults = []
            if sessions:  # lanes.yaml may define all the jobs, but Nox treats a noxfile without sessions as an error.
                manifest.add_dependencies = lambda: None
                if not isinstance(original(manifest, global_config), int):
                    defaults = list(require("nox.manifest:Manifest._queue", manifest))
        except UnsupportedNox as error:
            self._write({"lanes_error": str(error)})
            return 1
        variants = []
        for session in sessions:
            variants.append(_describe_variant(session, sessions, global_config) | {"is_default": session in defaults})
        self._write({"declarations": declarations, "variants": variants})
        return 0

    def _write(self, answer: dict[str, object]) -> None:
        with open(self._answer, "w", encoding="utf-8") as file:
            json.dump(answer, file)


def _describe_variant(session: Any, sessions: list[Any], config: Any) -> dict[str, object]:
    """Return the JSON object for one of the `sessions`."""
    try:
        requires = [other.friendly_name for other in session.get_direct_dependencies()] if session.func.requires else []
    except (KeyError, ValueError):  # Nox reports a wrong name in `requires` only when the session is about to run.
        requires = []
    patterns = notified_patterns(session)
    notifies = []
    for pattern in patterns - {ANY_NAME}:
        for other in sessions:
            if any(re.fullmatch(pattern, normalize_variant(name)) for name in names_of(other)):
                notifies.append(other.friendly_name)
    python = session.func.python
    backend = config.force_venv_backend or getattr(session.func, "venv_backend", None) or config.default_venv_backend
    return {
        "name": session.friendly_name,
        "session": session.name,
        "aliases": list(session.signatures),
        "python": python if isinstance(python, str) and backend != "none" else None,
        "is_offered": not config.pythons or python in config.pythons,
        "requires": requires,
        "notifies": sorted(set(notifies)),
        "notifies_any": ANY_NAME in patterns,
    }


def _describe_declarations() -> list[dict[str, object]]:
    """Return the noxfile's uses of `@lanes.job` as JSON objects."""
    decorator_module = sys.modules.get("lanes.job_decorator")
    if decorator_module is None:
        return []
    sessions: dict[object, list[str]] = {}  # One function may be registered under several names.
    for name, session in require("nox.registry:get")().items():
        require("nox._decorators:Func.venv_backend", session)  # `describe_declaration` recognises a session by it.
        sessions.setdefault(require("nox._decorators:Func.func", session), []).append(name)
        sessions.setdefault(session, []).append(name)
    entries = []
    for declaration in decorator_module.declared:
        entries += describe_declaration(declaration, sessions)
    return entries


def to_config_value(value: object, key: str) -> object:
    """Return the value as lanes.yaml would hold it: as text, lists and dicts. Raise `ValueError` if it cannot."""
    if isinstance(value, dict):
        return {str(name): to_config_value(member, key) for name, member in value.items()}
    if isinstance(value, (list, tuple, range)):
        return [to_config_value(item, key) for item in value]
    if isinstance(value, (set, frozenset)):
        return [to_config_value(item, key) for item in sorted(value, key=str)]
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, float) and key != "timeout":
        raise ValueError(f"{key!r} holds the number {value}. Put quotes around it: Python reads 3.10 as 3.1.")
    if isinstance(value, (str, int, float, os.PathLike)):
        return str(value)
    if value is None:
        return None
    raise ValueError(f"{key!r} holds a {type(value).__name__}. Use text, lists and dicts.")


def describe_declaration(declaration: Any, sessions: dict[object, list[str]]) -> list[dict[str, object]]:
    """Return one use of `@lanes.job` as JSON objects: one for each session that it decorates, or one with an error.

    `sessions` maps each session and each session's function to the names that it is registered under.
    """
    entry: dict[str, object] = {"file": declaration.file, "line": declaration.line}
    try:
        if declaration.decorated not in sessions:
            if hasattr(declaration.decorated, "venv_backend"):
                raise ValueError("a later session of the same name replaces this one. Rename one of them.")
            raise ValueError("@lanes.job stands on a function that is no Nox session. Add @nox.session below it.")
        if declaration.after_register:
            raise ValueError("@lanes.job comes after lanes.register(). Move that call to the end of the noxfile.")
        if not isinstance(declaration.lane, str):
            raise ValueError("@lanes.job takes one lane's name. For several lanes, repeat the decorator.")
        keys = {key: to_config_value(value, key) for key, value in declaration.keys.items()}
    except ValueError as error:
        return [entry | {"problem": str(error)}]
    return [
        entry | {"lane": declaration.lane, "session": name, "keys": keys} for name in sessions[declaration.decorated]
    ]


def describe_load_error(error: BaseException, noxfile: str) -> dict[str, object]:
    """Return a JSON object that describes an exception from the noxfile, with the noxfile's line that raised it."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == noxfile]
    if isinstance(error, SyntaxError) and not lines:
        return {"file": noxfile, "line": error.lineno or 1, "problem": f"SyntaxError: {error.msg}"}
    problem = f"loading it raised {type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        problem += ". List it in the noxfile's `# /// script` block, or install it beside Lanes (on CI: `ci.packages`)."
    return {"file": noxfile, "line": lines[-1] if lines else 1, "problem": problem}
