"""Makes the programs that build a project in its source folder wait for each other.

Two builds at once ruin each other's `build/` and `*.egg-info` folders: https://github.com/pypa/setuptools/issues/3119

The Nox hook takes the lock around a command. In a job's script, this file becomes `sitecustomize`, and a builder such
as pip takes the lock itself until it exits. `$LANES_BUILD_LOCK` names the lock file.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # every Python process of the job loads this file, so it imports little
if TYPE_CHECKING:
    from collections.abc import Sequence

LOCK_VARIABLE = "LANES_BUILD_LOCK"

_HERE = os.path.dirname(__file__)
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip", ".txt")
_NOT_REQUIREMENTS = ("-c", "--constraint", "-t", "--target", "-f", "--find-links", "-p", "--python", "--prefix", "-w")
_BUILDING_ACTIONS = {
    "uv": ("build", "sync"),
    "poetry": ("build", "install", "sync"),
    "pdm": ("build", "install", "sync"),
    "hatch": ("build",),
    "flit": ("build", "install"),
    "maturin": ("build", "develop"),
}
_MAX_INCLUDES = 5  # requirements files that name each other


def builds_in_place(argv: Sequence[str], folder: str) -> bool:
    """Return whether a command that starts in `folder` builds a project from a source folder."""
    for index, word in enumerate(argv):
        name, previous, rest = os.path.basename(word), argv[index - 1] if index else "", argv[index + 1 :]
        action = next((each for each in rest if not each.startswith("-")), "")
        if name == "pytest":
            return False  # its `-m build` is a marker
        if name == "pyproject-build" or (name == "build" and previous == "-m"):
            return True
        if name == "setup.py" and (not index or "python" in previous):
            return True
        if action in _BUILDING_ACTIONS.get(name, ()):
            return True
        if name.rstrip("0123456789.") == "pip":
            for place, each in enumerate(rest):
                if each in ("install", "wheel", "sync"):
                    return _names_a_source_folder(rest[place + 1 :], folder, each == "sync", _MAX_INCLUDES)
    return False


def _names_a_source_folder(arguments: Sequence[str], folder: str, are_files: bool, includes: int) -> bool:
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for index, word in enumerate(words):
        previous = words[index - 1] if index else ""
        if previous in _NOT_REQUIREMENTS:
            continue
        if word.startswith(("-e", "-r")):
            previous, word = word[:2], word[2:]
        if are_files or previous in ("-r", "--requirement", "--requirements"):
            if word and includes and _lists_a_source_folder(os.path.join(folder, word), includes - 1):
                return True
        elif _is_source_folder(word.partition("[")[0]) or ("file:" in word and not word.endswith(_ARCHIVES)):
            return True
    return False


def _is_source_folder(requirement: str) -> bool:
    if requirement.endswith(_ARCHIVES) or "://" in requirement:
        return False
    return requirement.startswith((".", "$")) or "/" in requirement


def _lists_a_source_folder(path: str, includes: int) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            words = [word for line in file for word in line.partition("#")[0].split()]
    except OSError:
        return False
    return _names_a_source_folder(words, os.path.dirname(path), False, includes)


def take_lock(path: str) -> int:
    """Wait for the lock, and return the descriptor that holds it."""
    import fcntl

    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("lanes: waiting for another build of the project", file=sys.stderr, flush=True)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _own_command() -> Sequence[str]:
    """Before Python 3.10, the module that `-m` runs cannot be seen this early. pip is the one that matters."""
    argv = getattr(sys, "argv", [])
    return getattr(sys, "orig_argv", None) or ["pip" if word == "-m" else word for word in argv]


def _run_the_hidden_sitecustomize() -> None:
    from importlib.machinery import PathFinder

    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    spec = PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    __file__ = "<lanes>/sitecustomize.py"  # coverage.py skips such names, and would otherwise measure this file
    if LOCK_VARIABLE in os.environ and builds_in_place(_own_command(), "."):
        # The builder's own children must not wait for the lock that it holds.
        take_lock(os.environ.pop(LOCK_VARIABLE))
    _run_the_hidden_sitecustomize()
