"""Holds what the watchers of Python's own file calls share: the calls and modules that raise no audit event."""

from __future__ import annotations

import os
import re
import sys
from importlib.machinery import EXTENSION_SUFFIXES

TYPE_CHECKING = False  # Every build loads this file, so it avoids importing `typing`.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
PACKAGE_FOLDERS = ("site-packages", "dist-packages")
# This finds the folder of a standard library or of installed packages in a path, whichever Python it belongs to.
LIBRARY_FOLDER = re.compile(rf"(?:^|/)(?:{'|'.join(PACKAGE_FOLDERS)}|lib(?:64)?/(?:python|pypy)3[.\d]*t?)/")
STATUS_FUNCTIONS = ("stat", "lstat", "access", "readlink")  # These functions of `os` raise no audit event.

# The extension modules of these packages open no files of their own.
_PLAIN_EXTENSIONS = ("coverage", "tomli", "markupsafe", "yaml")


def replace_os_function(name: str, replacement: Callable[..., Any]) -> None:
    """Make a function of `os` call `replacement` instead, with the original function as the first argument."""
    original = getattr(os, name)

    # This is not a function, because `pathlib` keeps it in a class and would then bind it.
    class Watched:
        __name__ = name

        def __call__(self, *arguments: Any, **options: Any) -> Any:
            return replacement(original, *arguments, **options)

        def __reduce__(self) -> tuple[Any, ...]:
            return original.__reduce__()  # type: ignore[no-any-return]

    watched = Watched()
    watched.__module__ = "os"
    setattr(os, name, watched)
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if original in functions:
            functions.add(watched)
    # In some releases of Python, classes of these modules have kept the function since they were imported.
    for module in ("pathlib", "glob"):
        for holder in list(getattr(sys.modules.get(module), "__dict__", {}).values()):
            if isinstance(holder, type) and name in vars(holder) and getattr(holder, name) is original:
                setattr(holder, name, watched)


def module_globals(module: object) -> dict[str, Any]:
    """Return the globals of a module, without making a lazy module load itself."""
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


def loaded_files() -> dict[str, str]:
    """Return the file of each loaded module that has one, by the module's name."""
    files = {}
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), type(sys)):
            file = module_globals(module).get("__file__")
            if isinstance(file, str) and os.path.isabs(file):
                files[name] = file
    return files


def is_in_standard_library(path: str) -> bool:
    return path.startswith(STANDARD_LIBRARY) and not path.startswith(STANDARD_LIBRARY + "site-packages")


def third_party_extension() -> str | None:
    """Return the name of a loaded extension module that could use files without an audit event, if there is one."""
    for name, file in loaded_files().items():
        if file.endswith(tuple(EXTENSION_SUFFIXES)) and not is_in_standard_library(file):
            package = name.partition(".")[0]
            if package not in _PLAIN_EXTENSIONS and not package.endswith("__mypyc"):
                return name
    return None


def current_umask() -> int:
    umask = os.umask(0o077)
    os.umask(umask)
    return umask
