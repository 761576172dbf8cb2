"""Keeps the hook active when Nox starts itself again in the environment of a noxfile's `# /// script` block.

See `run_script_mode` in https://github.com/wntrblm/nox/blob/main/nox/_cli.py
"""

from __future__ import annotations

import fcntl
import os
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any


def wrap_script_mode(
    run_script_mode: Callable[..., object],
    shim: str,
    variables: Callable[[], dict[str, str]],
    shared_envdir: str | None,
) -> Callable[..., object]:
    """Return a `run_script_mode` that starts the new Nox with `shim` on its path, and with the hook's `variables`.

    With `shared_envdir`, the script's environment is the one in that folder, which the run's listing has built.
    """

    def wrapper(noxfile: str, envdir: Path, **options: Any) -> object:
        if shared_envdir:
            envdir = Path(shared_envdir)
            options["reuse"] = True  # Other jobs are running in it.
        envdir.mkdir(parents=True, exist_ok=True)
        execle = os.execle

        def execle_with_hook(program: str, *arguments: Any) -> Any:
            *argv, env = arguments
            search_path = os.pathsep.join(filter(None, [shim, env.get("PYTHONPATH")]))
            return execle(program, *argv, env | variables() | {"PYTHONPATH": search_path})

        os.execle = execle_with_hook  # type: ignore[assignment]
        # Only one process may install at a time. Starting the new Nox closes the file, which frees the lock.
        with open(envdir / "_nox_script_mode.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                return run_script_mode(noxfile, envdir, **options)
            except CalledProcessError:  # The installer has printed the cause, which a traceback would only bury.
                sys.exit("The packages of the noxfile's `# /// script` block could not be installed.")

    return wrapper


def describe_lanes() -> dict[str, Any] | None:
    """Return what `borrow_lanes` needs to know about this interpreter, or None if it cannot import Lanes."""
    spec = find_spec("lanes")
    if spec is None or spec.origin is None:
        return None
    packages = [entry for entry in sys.path if os.path.basename(entry) in ("site-packages", "dist-packages")]
    return {"folder": os.path.dirname(os.path.dirname(spec.origin)), "packages": packages, "python": _python_tag()}


def borrow_lanes(description: dict[str, Any]) -> bool:
    """Import Lanes from the interpreter that started this one. Return whether its dependencies can be imported too.

    A noxfile needs only the top of the package, which runs on any Python. The dependencies have compiled modules, so
    they are offered only to the same version of Python, and after the script's own packages.
    """
    spec = PathFinder.find_spec("lanes", [description["folder"]])
    assert spec is not None
    assert spec.loader is not None
    sys.modules["lanes"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["lanes"])
    if description["python"] != _python_tag():
        return False
    sys.path += description["packages"]
    return True


def _python_tag() -> str:
    """Return a text such as `cpython-312`, which differs between interpreters that cannot share compiled modules."""
    return f"{sys.implementation.cache_tag}{sys.abiflags}"
