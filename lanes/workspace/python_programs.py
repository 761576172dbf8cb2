"""Writes the programs that make `python`, `pip` and `pytest` mean a job's own interpreter.

They are scripts and not links, because a link to a virtual environment's Python does not start in that environment.
"""

import os
import shlex
from pathlib import Path

from lanes.plan.job_python import Interpreter, JobPython
from lanes.system.filesystem import atomic_write
from lanes.text import checksum

# The results of these programs depend on the Python that they run on. Each name maps to the program's module.
_TOOLS = {"pip": "pip", "pip3": "pip", "pytest": "pytest", "py.test": "pytest", "coverage": "coverage"}

# This is both a shell script and a Python script, because a `#!` line cannot hold every path. Unlike `python -m`, it
# leaves the current folder off the import path, as the tool's own program does.
_TOOL_SCRIPT = """#!/bin/sh
"exec" "${{0%/*}}/python" "$0" "$@"
import runpy, sys
try:
    import {module}
except ImportError as error:
    sys.exit("{module} cannot run on this job's Python, %s: %s" % (sys.executable, error))
runpy.run_module("{module}", run_name="__main__", alter_sys=True)
"""


def python_path(python: JobPython, interpreter: Interpreter, parent: Path, path: str) -> str:
    """Write the job's programs to a folder below `parent`, and return `path`, a PATH, with that folder first.

    A Nox variant or tox environment with a Python of its own gets only the program that they look for.
    """
    launcher = f'#!/bin/sh\nexec {shlex.quote(interpreter.executable)} "$@"\n'
    version = interpreter.version
    names = {version.program, (python.version or version).program}
    scripts = {}
    folders = [path]
    if python.source == "key":
        names |= {"python", "python3"}
        scripts = {name: _TOOL_SCRIPT.format(module=module) for name, module in _TOOLS.items()}
        folders.insert(0, interpreter.scripts)
        if interpreter.is_virtual:  # uv makes new environments only from an installation that it finds on the PATH.
            folders.append(f"{interpreter.base_prefix}/bin")
    scripts |= dict.fromkeys(sorted(names), launcher)
    folder = parent / checksum(repr(scripts))
    _write_scripts(folder, scripts)
    return os.pathsep.join([str(folder), *folders])


def _write_scripts(folder: Path, scripts: dict[str, str]) -> None:
    """Write the scripts that the folder lacks. Other jobs may be doing the same, or running them."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in scripts.items():
        if not (folder / name).exists():
            with atomic_write(folder / name) as file:
                file.write(os.fsencode(text))
                os.fchmod(file.fileno(), 0o755)
