"""Implements `lanes pipeline pythons`, the step that gives a CI machine the Pythons that its jobs need."""

import os
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from lanes.config.python_version import PythonVersion, parse_python
from lanes.errors import LanesError, UsageError
from lanes.plan.interpreters import InterpreterFinder
from lanes.plan.job_python import Interpreter
from lanes.system.subprocesses import CommandFailed, capture

_INSTALL_SECONDS = 15 * 60


def provide_pythons(versions: Sequence[str], bin_dir: Path) -> None:
    """Find or install each Python, and link it into `bin_dir` under its usual name, such as python3.12.

    If several versions have one name, as 3.12.1 and 3.12.4 do, the first gets it. Lanes finds the others without it.
    """
    wanted = list(dict.fromkeys(map(_parse, versions)))
    interpreters = _find(wanted)
    for version in wanted:
        if interpreters[version] is None:
            _install(version)
            interpreters |= _find([version])
    linked_names = set()
    for version, interpreter in interpreters.items():
        if interpreter is None:
            raise LanesError(f"uv has installed {version}, but it does not start here. Install it on the machine.")
        # The interpreter may have been found through the very link that is about to be replaced.
        executable = os.path.realpath(interpreter.executable)
        print(f"{version}: {executable}")
        if version.program not in linked_names:
            linked_names.add(version.program)
            _link(bin_dir / version.program, executable)


def _parse(text: str) -> PythonVersion:
    version = parse_python(text)
    if version is None:
        raise UsageError(f"{text!r} is no version of Python. Give one such as 3.12, 3.13t or pypy3.11.")
    return version


def _find(versions: Sequence[PythonVersion]) -> dict[PythonVersion, Interpreter | None]:
    found = InterpreterFinder(Path.cwd(), os.environ).find_all(version.request for version in versions)
    return {version: found[version.request] for version in versions}


def _install(version: PythonVersion) -> None:
    """Install the Python among those that uv manages. The machine's settings of uv, such as a mirror, apply."""
    print(f"Installing {version} with uv.", flush=True)
    request = f"cpython{version.request}" if version.implementation == "cpython" else version.request
    command = [find_uv_bin(), "python", "install", "--no-bin", "--color=never", request]
    try:
        # In the checkout, uv would read the project's own settings, which may demand another version of uv.
        capture(command, Path("/"), os.environ, _INSTALL_SECONDS)
    except CommandFailed as error:
        raise LanesError(
            f"This machine lacks {version}, and uv could not install it: {error}\n"
            "Install it on the machine, or set UV_PYTHON_INSTALL_MIRROR to a mirror that the machine can reach."
        ) from None


def _link(link: Path, executable: str) -> None:
    if os.path.realpath(link) == executable:  # This also spares an interpreter that is itself in the folder.
        return
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(executable)
    except OSError as error:
        raise LanesError(f"{link} cannot be made a link to {executable}: {error.strerror}.") from None
