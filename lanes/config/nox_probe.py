"""Runs as the noxfile of a `nox --list --json` that `nox_source` starts.

It loads the project's noxfile, writes down its `@lanes.job` notes, and has Nox list every session, even those that
are not default.
"""

import json
import os
import runpy
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import nox.registry

from lanes import job_decorator


def plain(value: object, key: str) -> object:
    """The value as lanes.yaml would hold it."""
    if isinstance(value, dict):
        return {str(name): plain(member, key) for name, member in value.items()}
    if isinstance(value, (list, tuple, range)):
        return [plain(item, key) for item in value]
    if isinstance(value, (set, frozenset)):
        return [plain(item, key) for item in sorted(value, key=str)]
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, float) and key != "timeout":
        raise ValueError(f"{key!r} holds the number {value}. Put quotes around it: Python reads 3.10 as 3.1.")
    if isinstance(value, (str, int, float, os.PathLike)):
        return str(value)
    if value is None:
        return None
    raise ValueError(f"{key!r} holds a {type(value).__name__}. Use text, lists and dicts.")


def describe(declaration: job_decorator.Declaration, sessions: dict[object, list[str]]) -> list[dict[str, object]]:
    note: dict[str, object] = {"file": declaration.file, "line": declaration.line}
    try:
        if declaration.decorated not in sessions:
            if hasattr(declaration.decorated, "venv_backend"):
                raise ValueError("a later session of the same name replaces this one. Rename one of them.")
            raise ValueError("@lanes.job stands on a function that is no Nox session. Add @nox.session below it.")
        if declaration.after_register:
            raise ValueError("@lanes.job comes after lanes.register(). Move that call to the end of the noxfile.")
        if not isinstance(declaration.lane, str):
            raise ValueError("@lanes.job takes one lane's name. For several lanes, repeat the decorator.")
        keys = {key: plain(value, key) for key, value in declaration.keys.items()}
    except ValueError as error:
        return [note | {"problem": str(error)}]
    return [
        note | {"lane": declaration.lane, "session": name, "keys": keys} for name in sessions[declaration.decorated]
    ]


def failure(error: BaseException, noxfile: str) -> dict[str, object]:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == noxfile]
    if isinstance(error, SyntaxError) and not lines:
        return {"file": noxfile, "line": error.lineno or 1, "problem": f"SyntaxError: {error.msg}"}
    problem = f"loading it raised {type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        problem += ". Install that beside Lanes."
    return {"file": noxfile, "line": lines[-1] if lines else 1, "problem": problem}


def probe(noxfile: str, answer: Path) -> None:
    os.chdir(os.path.dirname(noxfile))
    try:
        runpy.run_path(noxfile, run_name="user_nox_module")
    except (Exception, SystemExit) as error:
        answer.write_text(json.dumps([failure(error, noxfile)]))
        sys.exit(1)
    sessions: dict[object, list[str]] = {}  # one function may be registered under several names
    for name, session in nox.registry.get().items():
        sessions.setdefault(session.func, []).append(name)
        sessions.setdefault(session, []).append(name)
    answer.write_text(json.dumps([note for each in job_decorator.declared for note in describe(each, sessions)]))
    if not sessions:
        os._exit(0)  # Nox would call it an error
    nox.options.sessions = list(nox.registry.get())
    nox.options.keywords = nox.options.tags = None
    print(flush=True)  # the listing needs a line of its own, whatever the noxfile printed


if "LANES_PROBE_ANSWER" in os.environ:
    probe(os.environ["LANES_PROBE_NOXFILE"], Path(os.environ.pop("LANES_PROBE_ANSWER")))
