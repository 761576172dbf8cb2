"""Makes the programs that build a project in its source folder wait for each other.

Two builds at once ruin each other's `build/` and `*.egg-info` folders: https://github.com/pypa/setuptools/issues/3119

The Nox hook takes the lock around a command. In a job's script, this file becomes `sitecustomize`, and a builder such
as pip takes the lock itself until it exits. `$LANES_BUILD_LOCK` names the lock file.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Every Python process of the job loads this file, so it avoids importing `typing`.
if TYPE_CHECKING:
    from collections.abc import Sequence

LOCK_VARIABLE = "LANES_BUILD_LOCK"

# A requirement with one of these endings is a file, and not a source folder.
_FILE_SUFFIXES = (".whl", ".tar.gz", ".tgz", ".zip", ".txt")
# The path that follows one of these options of pip is not a project to build.
_OPTIONS_WITH_OTHER_PATHS = (
    "-c",
    "--constraint",
    "-t",
    "--target",
    "-f",
    "--find-links",
    "-p",
    "--python",
    "--prefix",
    "-w",
)
_BUILDING_SUBCOMMANDS = {
    "uv": ("build", "sync"),
    "poetry": ("build", "install", "sync"),
    "pdm": ("build", "install", "sync"),
    "hatch": ("build",),
    "flit": ("build", "install"),
    "maturin": ("build", "develop"),
}
_MAX_INCLUDE_DEPTH = 5  # Requirements files may include each other in a cycle.


def builds_in_place(argv: Sequence[str], folder: str) -> bool:
    """Return whether a command seems to build a project in its source folder, as `pip install .` and `uv build` do.

    `folder` is the command's working directory.
    """
    previous = ""
    for index, word in enumerate(argv):
        name = os.path.basename(word)
        arguments = argv[index + 1 :]
        if name == "pytest":
            return False  # pytest's `-m build` selects a marker.
        if name == "pyproject-build" or (name == "build" and previous == "-m"):
            return True
        if name == "setup.py" and (index == 0 or "python" in previous):
            return True
        if name in _BUILDING_SUBCOMMANDS and _subcommand(arguments) in _BUILDING_SUBCOMMANDS[name]:
            return True
        if name.rstrip("0123456789.") == "pip":
            for position, argument in enumerate(arguments):
                if argument in ("install", "wheel", "sync"):
                    requirements = arguments[position + 1 :]
                    return _names_a_source_folder(requirements, folder, argument == "sync", _MAX_INCLUDE_DEPTH)
        previous = word
    return False


def _subcommand(arguments: Sequence[str]) -> str:
    """Return the first argument that does not start with a dash."""
    for argument in arguments:
        if not argument.startswith("-"):
            return argument
    return ""


def _names_a_source_folder(arguments: Sequence[str], folder: str, are_files: bool, depth: int) -> bool:
    """Return whether pip's arguments name a source folder, directly or through `depth` levels of requirements files.

    With `are_files`, as for `uv pip sync`, each argument is a requirements file.
    """
    words = []
    for argument in arguments:
        if argument.startswith("--"):
            words += argument.split("=", 1)
        else:
            words.append(argument)
    for option, word in zip(["", *words], words):
        if option in _OPTIONS_WITH_OTHER_PATHS:
            continue
        if word.startswith(("-e", "-r")):  # The value may be attached, as in `-e.`.
            option = word[:2]
            word = word[2:]
        if are_files or option in ("-r", "--requirement", "--requirements"):
            if word and depth and _lists_a_source_folder(os.path.join(folder, word), depth - 1):
                return True
        elif _is_source_folder(word.partition("[")[0]) or ("file:" in word and not word.endswith(_FILE_SUFFIXES)):
            return True
    return False


def _is_source_folder(requirement: str) -> bool:
    """Return whether a pip requirement looks like the path of a folder. `$NAME` counts too, as it may hold one."""
    if requirement.endswith(_FILE_SUFFIXES) or "://" in requirement:
        return False
    return requirement.startswith((".", "$")) or "/" in requirement


def _lists_a_source_folder(path: str, depth: int) -> bool:
    """Return whether a requirements file names a source folder."""
    if not os.path.isfile(path):
        return False
    words = []
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            for line in file:
                words += line.partition("#")[0].split()
    except OSError:
        return False
    return _names_a_source_folder(words, os.path.dirname(path), False, depth)


def take_lock(path: str) -> int:
    """Wait for an exclusive lock on the file, and return a file descriptor. Closing the descriptor frees the lock."""
    import fcntl

    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("lanes: waiting for another build of the project", file=sys.stderr, flush=True)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _current_command() -> Sequence[str]:
    """Return the command line of this Python process.

    Before Python 3.10, the module that `-m` runs is not known this early. It is taken to be pip, the usual builder.
    """
    original = getattr(sys, "orig_argv", None)
    if original:
        return list(original)
    return ["pip" if word == "-m" else word for word in getattr(sys, "argv", [])]


if __name__ == "sitecustomize" and LOCK_VARIABLE in os.environ and builds_in_place(_current_command(), "."):
    # The variable is removed so that the builder's own children do not wait for the lock that it holds.
    take_lock(os.environ.pop(LOCK_VARIABLE))
