"""Checks that a suite ran on its job's Python."""

import os
from collections.abc import Sequence
from pathlib import Path

from lanes.config.python_version import PythonVersion, is_path, parse_python
from lanes.plan.request import PlannedJob
from lanes.plan.sharing.job_commands import JobCommands
from lanes.plan.sharing.shell_words import Words, arguments_of, assigned_values
from lanes.plan.sharing.uv_options import environment_options

_PREFIXES = ("env", "exec", "bash", "sh", "-c")  # These words may stand before a command's program.
_REMEDIES = {
    "key": "Start the tests with `python -m pytest` or `uv run pytest`",
    "nox": "Install pytest in the session's environment, and run it from there",
    "tox": "Install pytest in the tox environment, and run it from there",
}


def wrong_python(
    job: PlannedJob, root: Path, *, version: Sequence[int], implementation: str, free_threaded: bool, executable: str
) -> str | None:
    """Return why the job is an error if its suite ran on this interpreter, or None if that is in order.

    `version` is the start of `sys.version_info`, `implementation` is `sys.implementation.name`, and `root` is the
    project's folder.
    """
    wanted = job.python.version if job.python else None
    if job.python is None or wanted is None:
        return None
    actual = PythonVersion(tuple(version[:3]), implementation, free_threaded)
    if wanted.agrees_with(actual):
        return None
    if job.python.source != "key" and (
        _is_accepted_by_nox_and_tox(wanted, actual) or any(map(_chooses_interpreter, JobCommands(job, root).all))
    ):
        return None
    remedy = _REMEDIES[job.python.source]
    return f"its tests ran on {actual} ({executable}), but the job is for {wanted}. {remedy}"


def _is_accepted_by_nox_and_tox(wanted: PythonVersion, actual: PythonVersion) -> bool:
    """Return whether `actual` may be what Nox or tox finds for `wanted`.

    They look for a program such as `python3.13`, which may be any build and any patch release.
    """
    if wanted.implementation not in ("cpython", actual.implementation):
        return False
    if wanted.free_threaded and not actual.free_threaded:
        return False
    return PythonVersion(wanted.numbers[:2]).has_numbers_of(actual)


def _chooses_interpreter(words: Words) -> bool:
    """Return whether a command of a session or a tox environment may run the tests on another Python on purpose.

    A bare `pytest` or `uv run pytest` does not: if it ends up on another version, that is an accident. A bare `python`
    counts, because that is how `sys.executable` is read, and the environment's own `python` is never the wrong one.
    """
    command = [word for word in words if "=" not in word and word not in _PREFIXES]
    if not command or "install" in command:
        return False
    program, *arguments = command
    if not any("pytest" in word for word in command):
        # A list of versions, as in a session's decorator, also starts with the name of an interpreter.
        return program.startswith("python3.") and not all(map(parse_python, arguments))
    if os.path.basename(program) == "uv":
        options = environment_options(tuple(word for word in arguments_of("uv", words) if word != "run"))
        return "--python" in options or bool(assigned_values("UV_PYTHON", words))
    return is_path(program) or program.startswith(("$", "python", "pypy"))
