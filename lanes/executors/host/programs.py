"""Finds the program of a job's command on the host, and explains why one cannot start."""

import errno
from collections.abc import Mapping, Sequence
from pathlib import Path

from lanes.errors import JobError
from lanes.system.subprocesses import as_argv, which

_START_ERRORS: dict[int | None, str] = {
    errno.ENOEXEC: "it is no program. A script needs a first line such as #!/bin/sh",
    errno.ENOENT: "the interpreter on its #! line does not exist. Check that line, and that its line ends are LF",
    errno.E2BIG: "its arguments and environment are too long for this system",
}


def find_program(
    command: str | Sequence[str], env: Mapping[str, str], workspace: Path, job_cwd: str
) -> tuple[str, list[str]]:
    """Return the path of the program that runs a command, and its arguments. Raise `JobError` if there is none."""
    cwd = workspace / job_cwd
    if not cwd.is_dir():
        raise JobError(f"its cwd, {job_cwd}, is not a folder")
    argv = as_argv(command, env, cwd)
    program = which(argv[0], env, cwd)
    if program is None:
        raise JobError(_explain_missing_program(argv[0], cwd))
    return program, argv


def explain_start_error(program: str, error: OSError) -> str:
    """Return a message that says why the system has refused to start a program."""
    return f"{program!r} could not start: {_START_ERRORS.get(error.errno, error.strerror)}"


def _explain_missing_program(program: str, cwd: Path) -> str:
    """Return a message that says why a command's program cannot be run."""
    is_path = "/" in program
    if is_path and (cwd / program).is_file():
        return f"{program} is not executable. Run: chmod +x {program}"
    if " " in program:
        return f"there is no program {program!r}. A list is an argv: give each word an item, or write one string"
    if is_path:
        return f"the program {program!r} was not found"
    return f"the program {program!r} was not found on the PATH"
