"""Imports Nox once for a run, so that the listing and each job on the host can be a fork of Lanes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import Thread
from types import FunctionType, ModuleType
from typing import Any

from lanes import job_decorator
from lanes.system import forked_tools

_NOXFILE_MODULE = "user_nox_module"  # Nox loads the noxfile under this name.
# Nox and `lanes.register()` import these after the noxfile has begun to load.
_LATE_DEPENDENCIES = {"lanes", "yaml", "msgspec", "typing_extensions", "uv", "python_discovery", "platformdirs"}
_LATE_DEPENDENCIES |= {"argcomplete", "attr", "attrs", "colorlog", "humanize", "packaging"}  # From Python 3.15 on.
# Releases of Nox that look for uv while they are imported also read these variables then.
_EAGER_VARIABLES = ("PATH", "UV", "CI", "NO_COLOR", "FORCE_COLOR", "NOX*")


def preload_nox() -> None:
    """Import Nox and the hook, unless this process cannot be forked."""
    forked_tools.preload("nox", _load)


@contextmanager
def warming_up_nox() -> Iterator[None]:
    """Have Nox look for uv while the block runs. Each fork would otherwise start uv to learn its version."""
    find_uv = getattr(sys.modules["nox.virtualenv"], "find_uv", None)
    # Only a release of Nox that keeps the answer gains by this.
    thread = Thread(target=find_uv if hasattr(find_uv, "cache_clear") else None)
    thread.start()
    try:
        yield
    finally:
        thread.join()


@contextmanager
def forking_from_nox() -> Iterator[None]:
    """Allow forks in the block, in a Nox process that runs a lane, unless the noxfile has changed that process.

    Each fork loads the noxfile again, with its own variables. It could not do the same for a module that the noxfile
    has imported, nor take back a patch that the noxfile has applied to Nox.
    """
    if _NOXFILE_MODULE in sys.modules and not _has_imported_more() and not _has_patched_nox():
        forked_tools.allow_forks()
    try:
        yield
    finally:
        forked_tools.forbid_forks()


def _load() -> forked_tools.Tool:
    from lanes.injected import nox_hook

    for module in ("nox", "nox._options", "nox.virtualenv", "nox.tasks"):  # From Python 3.15, Nox imports lazily.
        import_module(module)
    import_module("lanes.injected.nox_listing")
    if _NOXFILE_MODULE in sys.modules:
        _clear_caches()
    is_eager = "HAS_UV" in vars(sys.modules["nox.virtualenv"])
    uv_search = _uv_search()

    def prepare() -> None:
        if _uv_search() != uv_search:
            _clear_caches()
        if _NOXFILE_MODULE in sys.modules:
            _forget_noxfile()
        nox_hook.activate()

    return forked_tools.Tool(prepare, _EAGER_VARIABLES if is_eager else (), replaced_entry=nox_hook.SHIM)


def _forget_noxfile() -> None:
    """Undo what loading the noxfile and running its sessions have done to Nox and to Lanes."""
    del sys.modules[_NOXFILE_MODULE]
    job_decorator.declared.clear()
    job_decorator.registered = False
    nox: Any = sys.modules["nox"]
    nox.needs_version = None
    nox.options = sys.modules["nox._options"].noxfile_options = _new_options()  # type: ignore[attr-defined]


def _uv_search() -> tuple[str | None, ...]:
    """Return the variables by which Nox finds uv."""
    return os.environ.get("PATH"), os.environ.get("UV")


def _clear_caches() -> None:
    """Make Nox forget the answers that it has kept, such as the place of uv."""
    for value in _nox_attributes():
        if hasattr(type(value), "cache_clear"):
            value.cache_clear()


def _new_options() -> object:
    """Return a `nox.options` with the defaults. Older releases of Nox make it from their command-line options."""
    module: Any = sys.modules["nox._options"]
    if hasattr(module.options, "noxfile_namespace"):
        return module.options.noxfile_namespace()
    return type(module.noxfile_options)()


def _has_imported_more() -> bool:
    """Return whether a package has been imported since Nox began to load the noxfile, other than a known one."""
    packages = [name.partition(".")[0] for name in sys.modules]
    position = packages.index(_NOXFILE_MODULE) + 1
    new = set(packages[position:]).difference(packages[:position], sys.stdlib_module_names, _LATE_DEPENDENCIES)
    return any(
        getattr(sys.modules.get(name), "__file__", None) and not name.startswith("_sysconfigdata") for name in new
    )


def _has_patched_nox() -> bool:
    """Return whether a module or a class of Nox holds a function or a class from the noxfile."""
    noxfile = vars(sys.modules[_NOXFILE_MODULE])
    for value in _nox_attributes():
        if isinstance(value, FunctionType) and value.__globals__ is noxfile:
            return True
        if isinstance(value, type) and value.__module__ == _NOXFILE_MODULE:
            return True
    return False


def _nox_attributes() -> Iterator[Any]:
    """Yield the attributes of Nox's modules, and of the classes among them."""
    modules: list[ModuleType] = [module for name, module in sys.modules.items() if name.partition(".")[0] == "nox"]
    for module in modules:
        for value in vars(module).values():
            yield value
            if isinstance(value, type):
                yield from vars(value).values()
