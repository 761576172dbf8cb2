"""Turns a command from the config into an argument list, and runs short commands whose output Lanes needs."""

import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lanes import text
from lanes.errors import LanesError
from lanes.system import forked_tools
from lanes.system.forked_tools import PYTHON_TOOLS as PYTHON_TOOLS

_MAX_STDERR_BYTES = 2000


class CommandFailed(LanesError):
    """A command could not start, timed out, or exited with a code other than 0."""


class _ForkedProcess:
    """A forked tool, with the methods of `subprocess.Popen` that `capture` uses."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._code: int | None = None

    def kill(self) -> None:
        if self._code is None:
            os.kill(self.pid, signal.SIGKILL)

    def wait(self, seconds: float = float("inf")) -> int:
        deadline = time.monotonic() + seconds
        while self._code is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self._code = os.waitstatus_to_exitcode(status)
            elif time.monotonic() > deadline:
                raise TimeoutError
            else:
                time.sleep(0.001)
        return self._code


def which(program: str, env: Mapping[str, str], cwd: Path) -> str | None:
    """Return the path of a program as a job would find it: on the PATH in `env`, starting from `cwd`."""
    folders = env.get("PATH", os.defpath).split(os.pathsep)
    if "/" in program:  # A name with a slash is a path, and is not looked up on the PATH.
        folders = [""]
    for folder in folders:
        candidate = os.path.join(cwd, folder, program)
        if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
            return candidate
    return None


def as_argv(command: str | Sequence[str], env: Mapping[str, str], cwd: Path) -> list[str]:
    """Return the arguments that run a command. A list runs as it is.

    A string runs in bash with `-e -o pipefail`. Without bash it runs in `sh -e`, because dash rejects `pipefail`.
    """
    if not isinstance(command, str):
        return list(command)
    # A job's own PATH may lack the system's folders, so Lanes' PATH is searched too.
    bash = which("bash", env, cwd) or which("bash", os.environ, cwd)
    if bash:
        return [bash, "-e", "-o", "pipefail", "-c", command]
    return ["/bin/sh", "-e", "-c", command]


def capture(command: str | Sequence[str], cwd: Path, env: Mapping[str, str], seconds: float = 120) -> str:
    """Run a command and return its standard output. Raise `CommandFailed` if it fails or exceeds `seconds`.

    Any process that the command leaves in its process group is killed.
    """
    import subprocess
    import tempfile

    argv = as_argv(command, env, cwd)
    # The output goes to files, because a background child would keep a pipe open after the command has exited.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process: subprocess.Popen[bytes] | _ForkedProcess
        try:
            if forked_tools.can_fork(argv, env):
                process = _ForkedProcess(forked_tools.fork(argv, env, cwd, stdout.fileno(), stderr.fileno()))
            else:
                process = subprocess.Popen(
                    argv,
                    cwd=cwd,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
        except OSError as error:
            raise CommandFailed(f"{argv[0]!r} could not start: {error.strerror}.") from None
        try:
            code = process.wait(seconds)
        except (subprocess.TimeoutExpired, TimeoutError):
            raise CommandFailed(f"it did not end within {text.duration(seconds)}.") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()  # A fork may not have its own group yet.
            process.wait()
        if code:
            size = stderr.seek(0, os.SEEK_END)
            stderr.seek(max(0, size - _MAX_STDERR_BYTES))
            raise CommandFailed(f"it exited with {code}.\n{stderr.read().decode(errors='replace')}".rstrip())
        stdout.seek(0)
        return stdout.read().decode("utf-8-sig", errors="replace")
