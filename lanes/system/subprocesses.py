"""Commands as users write them, and the short ones whose output Lanes needs."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lanes import text
from lanes.errors import LanesError

# -P: a project's own `docker` or `nox` folder must not shadow the package.
PYTHON_TOOLS = (sys.executable, "-P", "-m")


class CommandFailed(LanesError):
    pass


def which(program: str, env: Mapping[str, str], cwd: Path) -> str | None:
    """Looks on the job's PATH, from the job's folder."""
    for folder in [""] if "/" in program else env.get("PATH", os.defpath).split(os.pathsep):
        candidate = os.path.join(cwd, folder, program)
        if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
            return candidate
    return None


def as_argv(command: str | Sequence[str], env: Mapping[str, str], cwd: Path) -> list[str]:
    if not isinstance(command, str):
        return list(command)
    # A job's own PATH may lack the system's folders. dash refuses pipefail.
    bash = which("bash", env, cwd) or which("bash", os.environ, cwd)
    return [bash, "-e", "-o", "pipefail", "-c", command] if bash else ["/bin/sh", "-e", "-c", command]


def capture(command: str | Sequence[str], cwd: Path, env: Mapping[str, str], seconds: float = 120) -> str:
    """Its standard output. Whatever it started in its process group is ended."""
    import subprocess
    import tempfile

    argv = as_argv(command, env, cwd)
    # Files, not pipes: a background child would keep a pipe open.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            raise CommandFailed(f"{argv[0]!r} could not start: {error.strerror}.") from None
        try:
            code = process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise CommandFailed(f"it did not end within {text.duration(seconds)}.") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if code:
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - 2000))
            raise CommandFailed(f"it exited with {code}.\n{stderr.read().decode(errors='replace')}".rstrip())
        stdout.seek(0)
        return stdout.read().decode("utf-8-sig", errors="replace")
