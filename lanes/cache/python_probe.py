"""Asks a Python interpreter for its version and for the folders that it imports from."""

import os
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

# This script runs on any Python version. Its first NUL separates the answer from what a sitecustomize module prints.
_PROBE_SCRIPT = (
    r"import os, sys; sys.stdout.write('\0'.join(['', sys.version, os.path.dirname(os.__file__)] + sys.path))"
)


class PythonFacts(NamedTuple):
    """An interpreter's version and import path. Both are empty if it cannot start, or gives no answer."""

    version: str = ""
    import_path: tuple[str, ...] = ()  # Its `sys.path` without the standard library, as absolute paths.


@contextmanager
def probe_python(python: str, cwd: Path, job_env: Mapping[str, str]) -> Iterator[Callable[[], PythonFacts]]:
    """Start `python` as the job would, and yield a function that waits for its answer.

    The process is killed when the block ends.
    """
    # With these variables, coverage.py would measure the probe and leave a data file in the project.
    env = {name: value for name, value in job_env.items() if not name.startswith(("COVERAGE_", "COV_CORE_"))}
    try:
        process = subprocess.Popen(
            [python, "-c", _PROBE_SCRIPT],
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except (OSError, ValueError):
        process = None
    if process is None:
        yield PythonFacts
        return
    with process:
        try:
            yield lambda: _read_answer(process, cwd)
        finally:
            process.kill()


def _read_answer(process: subprocess.Popen[bytes], cwd: Path) -> PythonFacts:
    output, _ = process.communicate()
    try:
        _, version, library, *sys_path = os.fsdecode(output).split("\0")
    except ValueError:
        return PythonFacts()
    standard_entries = ("", library, f"{library}/lib-dynload")
    import_path = [os.path.join(cwd, entry) for entry in sys_path if entry not in standard_entries]
    return PythonFacts(version, tuple(import_path))
