"""Decides whether a wheel that one Python has built can stand in for the wheel that another would build."""

import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from lanes.environments.build_inputs import Used

# Code that uses one of these names may find out which Python runs it, or may write that Python's bytecode.
_REVEALING_NAMES = frozenset(
    {".version_info", ".hexversion", ".api_version", ".implementation", ".abiflags", ".executable", ".PyZipFile"}
    | {".prefix", ".base_prefix", ".exec_prefix", ".stdlib_module_names", ".builtin_module_names", ".__file__"}
    | {".python_version", ".python_version_tuple", ".python_implementation", ".python_build", ".python_compiler"}
    | {".get_python_version", ".get_config_var", ".get_config_vars", ".markers", ".sys_tags", "__import__"}
    | {"hasattr", "getattr", "vars", "dir", "ImportError", "ModuleNotFoundError", "AttributeError", "NameError"}
)
# These modules exist in every Python that uv supports, and tell nothing else about it.
_NEUTRAL_MODULES = frozenset(
    {"__future__", "ast", "base64", "codecs", "collections", "configparser", "contextlib", "csv", "dataclasses"}
    | {"datetime", "email", "errno", "fcntl", "fnmatch", "functools", "glob", "hashlib", "io", "itertools", "json"}
    | {"logging", "os", "pathlib", "platform", "re", "shlex", "shutil", "stat", "string", "subprocess", "sys"}
    | {"tarfile", "tempfile", "textwrap", "time", "typing", "warnings", "zipfile"}
    | {"flit_core", "hatchling", "poetry", "setuptools", "setuptools_scm", "wheel"}
)
_PURE_PROGRAMS = {"uv-build", "uv", "git"}  # What these programs produce does not depend on the Python.

_DESCRIBE_PYTHON = (
    "import sys, sysconfig; "
    "print(sys.version_info[1], sys.implementation.name, sysconfig.get_platform(), sys.abiflags or '-')"
)


def obstacle_to_sharing(wheel_name: str, used: Used) -> str | None:
    """Return why a wheel is only for the Python that has built it, or None if others may share it."""
    python_tag, abi, platform = wheel_name.removesuffix(".whl").split("-")[-3:]
    is_pure = "py3" in python_tag.split(".") and (abi, platform) == ("none", "any")
    if not is_pure and abi != "abi3":
        return "its wheel is for one Python only"
    if is_pure and (used.unobservable or not _PURE_PROGRAMS.issuperset(used.programs)):
        return f"its build {used.blind_spot}"
    if is_pure and used.compiler_answers:
        return "its build runs a compiler"
    if name := _revealing_name(used):
        return f"the code that builds it uses `{name}`, and may depend on the Python"
    return None


def _revealing_name(used: Used) -> str | None:
    names = set(used.code_names)
    if {"import sys", ".version"} <= names:
        return "sys.version"
    own_modules: set[str] = set()
    for path, content in used.contents.items():
        if content and path.endswith(".py"):
            own_modules.update(Path(path.removesuffix(".py")).parts[-2:])
    harmless_modules = _NEUTRAL_MODULES | (own_modules - sys.stdlib_module_names) | {""}  # The last is `from . import`.
    for name in sorted(names):
        if name in _REVEALING_NAMES:
            return name.removeprefix(".")
        if name.startswith("import ") and name.removeprefix("import ") not in harmless_modules:
            return name
    return None


def fits(wheel_name: str, builder: Path, python: Path) -> bool:
    """Return whether a wheel that may be shared, and that `builder` has built, can be installed in `python`."""
    python_tag, abi, _ = wheel_name.removesuffix(".whl").split("-")[-3:]
    if abi != "abi3":
        return True
    oldest = re.fullmatch(r"cp3(\d+)", python_tag)
    own, other = _describe(python), _describe(builder)
    return bool(oldest and own and own[1:] == other[1:] and int(own[0]) >= int(oldest[1]))


def _describe(python: Path) -> Sequence[str]:
    """Return a Python's minor version, implementation, platform and ABI flags, or nothing if it does not run."""
    try:
        return subprocess.run(
            [python, "-I", "-S", "-c", _DESCRIBE_PYTHON], capture_output=True, text=True
        ).stdout.split()
    except OSError:
        return ()
