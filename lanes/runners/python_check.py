"""Checks that a suite ran on its job's Python."""

import os
from collections.abc import Sequence
from pathlib import Path

from lanes.config.python_version import PythonVersion, is_path, parse_python
from lanes.plan.request import PlannedJob
from lanes.plan.sharing.job_commands import JobCommands
from lanes.plan.sharing.shell_words import Words, arguments_of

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
        _is_accepted_by_nox_and_tox(wanted, actual) or _chooses_interpreter(JobCommands(job, root), actual)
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


def _chooses_interpreter(commands: JobCommands, actual: PythonVersion) -> bool:
    """Return whether the job's commands ask for another interpreter than that of their environment, on purpose.

    A bare `pytest` or `uv run pytest` does not: if it ends up on another version, that is an accident.
    """
    for words in commands.all:
        if _names_version(words, actual):
            return True
        if any("pytest" in word for word in words) and _starts_chosen_program(words):
            return True
    return False


def _names_version(words: Words, actual: PythonVersion) -> bool:
    """Return whether the command has a word such as `python3.11` or `--python=3.11` for this version."""
    for word in words:
        named = parse_python(os.path.basename(word.rpartition("=")[2])) if "==" not in word else None
        if named and len(named.numbers) > 1 and named.has_numbers_of(actual):
            return True
    return False


def _starts_chosen_program(words: Words) -> bool:
    """Return whether the command's program is given by a path or a variable, or is uv with `--python`."""
    program = next((word for word in words if "=" not in word), "")
    if is_path(program) or program.startswith("$"):
        return True
    return any(word == "-p" or word.startswith("--python") for word in arguments_of("uv", words))
