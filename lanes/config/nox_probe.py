"""Loads the project's noxfile inside Nox, and writes its `@lanes.job` declarations to a JSON file.

`noxfile_loader` runs this file as the noxfile of `nox --list --json`. It also makes Nox list every session, even those
that do not run by default.
"""

import json
import os
import runpy
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import nox

from lanes import job_decorator
from lanes.injected.nox_internals import UnsupportedNox, require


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


def describe_declaration(
    declaration: job_decorator.Declaration, sessions: dict[object, list[str]]
) -> list[dict[str, object]]:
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
        problem += ". Install that beside Lanes."
    return {"file": noxfile, "line": lines[-1] if lines else 1, "problem": problem}


def probe(noxfile: str, answer: Path) -> None:
    """Run the noxfile, write its `@lanes.job` declarations as JSON to `answer`, and make Nox list all its sessions."""
    os.chdir(os.path.dirname(noxfile))
    try:
        runpy.run_path(noxfile, run_name="user_nox_module")
    except (Exception, SystemExit) as error:
        answer.write_text(json.dumps([describe_load_error(error, noxfile)]))
        sys.exit(1)
    entries = []
    try:
        registry = require("nox.registry:get")()
        sessions: dict[object, list[str]] = {}  # One function may be registered under several names.
        for name, session in registry.items():
            require("nox._decorators:Func.venv_backend", session)  # `describe_declaration` recognises a session by it.
            sessions.setdefault(require("nox._decorators:Func.func", session), []).append(name)
            sessions.setdefault(session, []).append(name)
    except UnsupportedNox as error:
        answer.write_text(json.dumps([{"file": noxfile, "line": 1, "problem": str(error)}]))
        sys.exit(1)
    for declaration in job_decorator.declared:
        entries += describe_declaration(declaration, sessions)
    answer.write_text(json.dumps(entries))
    if not sessions:
        # lanes.yaml may define all the jobs, but Nox treats a noxfile without sessions as an error. See
        # `filter_manifest` in https://github.com/wntrblm/nox/blob/main/nox/tasks.py
        os._exit(0)
    nox.options.sessions = list(registry)
    nox.options.keywords = nox.options.tags = None
    print(flush=True)  # Nox's listing has to start on a new line, whatever the noxfile has printed.


if "LANES_PROBE_ANSWER" in os.environ:
    probe(os.environ["LANES_PROBE_NOXFILE"], Path(os.environ.pop("LANES_PROBE_ANSWER")))
