"""Finds the Python interpreters of this machine: on the PATH, through uv, and behind shims."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from glob import escape, glob
from pathlib import Path

import msgspec

from lanes.config.python_version import PythonVersion, parse_python
from lanes.plan.job_python import Interpreter
from lanes.system.subprocesses import CommandFailed, capture, which

# This script runs on any Python. It first takes the current folder off the import path.
_DESCRIBE_ITSELF = """
import sys
sys.path = [entry for entry in sys.path if entry]
import json, sysconfig
print("\\n" + json.dumps({
    "executable": sys.executable,
    "prefix": sys.prefix,
    "base_prefix": getattr(sys, "base_prefix", sys.prefix),
    "scripts": sysconfig.get_path("scripts"),
    "version": {
        "numbers": sys.version_info[:3],
        "implementation": sys.implementation.name if hasattr(sys, "implementation") else sys.subversion[0].lower(),
        "free_threaded": "t" in getattr(sys, "abiflags", ""),
    },
}))
"""
# pyenv, asdf and mise keep their Pythons in these folders, beside their folder of shims.
_BESIDE_SHIMS = ("versions/*/bin", "installs/python/*/bin")


class InterpreterFinder:
    """Finds interpreters as a command in the folder `root` with the variables `environ` would see them."""

    def __init__(self, root: Path, environ: Mapping[str, str]) -> None:
        self._root = root
        # With these variables, coverage.py would measure each interpreter and leave a data file in the project.
        self._env = {name: value for name, value in environ.items() if not name.startswith(("COVERAGE_", "COV_CORE_"))}
        self._describe = cache(self._ask_interpreter)

    def find_all(self, texts: Iterable[str]) -> dict[str, Interpreter | None]:
        """Return the interpreter for each version or path, or None for one that this machine lacks."""
        distinct = list(dict.fromkeys(texts))
        if len(distinct) < 2:
            return {text: self._find(text) for text in distinct}
        import sysconfig
        from concurrent.futures import ThreadPoolExecutor

        sysconfig.get_config_vars()  # `find_uv_bin` reads these, and Python 3.11 cannot load them in several threads.
        with ThreadPoolExecutor() as pool:
            # Every search starts with these two, which are asked only once in this way.
            list(pool.map(self._describe, self._on_path("python", "python3")))
            return dict(zip(distinct, pool.map(self._find, distinct), strict=True))

    def _find(self, text: str) -> Interpreter | None:
        wanted = parse_python(text)
        if wanted is None:
            return self._describe(os.path.join(self._root, os.path.expanduser(text)))
        for path in self._candidates(wanted):
            interpreter = self._describe(path)
            if interpreter and wanted.agrees_with(interpreter.version):
                return interpreter
        return None

    def _candidates(self, wanted: PythonVersion) -> Iterator[str]:
        """Yield the programs that may be the wanted Python, the most fitting first.

        The PATH comes before uv, because the Python that the user would get in a shell has the user's packages, and
        uv passes over virtual environments.
        """
        yield from self._on_path("python", "python3", wanted.program)
        yield from self._ask_uv(wanted)
        for folder in _folders_behind_shims(self._env):
            if path := which(f"{folder}/{wanted.program}", self._env, self._root):
                yield path

    def _on_path(self, *names: str) -> list[str]:
        return [path for name in names if (path := which(name, self._env, self._root))]

    def _ask_uv(self, wanted: PythonVersion) -> list[str]:
        """Return the path at which uv finds the Python, as a list with at most one item."""
        from uv import find_uv_bin

        # uv would start every shim, each of which takes about 100 ms. The Pythons behind them are searched afterwards.
        folders = [folder for folder in os.get_exec_path(self._env) if not _is_shim_folder(folder)]
        env = self._env | {"PATH": os.pathsep.join(folders)}
        request = f"cpython{wanted.request}" if wanted.implementation == "cpython" else wanted.request
        options = ("--system", "--no-project", "--no-config", "--no-python-downloads", "--offline", "--color=never")
        try:
            return capture([find_uv_bin(), "python", "find", *options, request], self._root, env).splitlines()[:1]
        except CommandFailed:
            return []

    def _ask_interpreter(self, path: str) -> Interpreter | None:
        """Return what the program says about itself, or None if it is no working Python, as with a dead shim."""
        try:
            output = capture([path, "-E", "-c", _DESCRIBE_ITSELF], self._root, self._env, seconds=30)
            return msgspec.json.decode(output.strip().rpartition("\n")[2], type=Interpreter)
        except (CommandFailed, msgspec.DecodeError):
            return None


def _is_shim_folder(folder: str) -> bool:
    return Path(folder).name == "shims"


def _folders_behind_shims(env: Mapping[str, str]) -> list[str]:
    """Return the program folders of all Pythons of a version manager whose shims are on the PATH, newest first.

    A shim fails for a version that is installed but not activated.
    """
    folders = []
    for shims in filter(_is_shim_folder, os.get_exec_path(env)):
        for pattern in _BESIDE_SHIMS:
            folders += glob(f"{escape(str(Path(shims).parent))}/{pattern}")
    installations = [folder for folder in dict.fromkeys(folders) if not Path(folder).with_name("pyvenv.cfg").exists()]
    return sorted(installations, key=_version_in_path, reverse=True)


def _version_in_path(program_folder: str) -> tuple[int, ...]:
    version = parse_python(Path(program_folder).parent.name)
    return version.numbers if version else ()
