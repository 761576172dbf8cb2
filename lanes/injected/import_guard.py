"""Stops Python from importing the checkout's code in a job that works in a copy. It is installed as `sitecustomize`.

An editable install points at the checkout, so the job would test the checkout instead of its copy, and could pass.
Three files lie beside the installed module: `checkout` holds the checkout's path, `copied` lists the Python files that
were copied from it, and the guard appends to `imported` each of those files that the job tried to import.
"""

import atexit
import os
import sys
from importlib.machinery import SourceFileLoader

_FOLDER = os.path.dirname(__file__)


def is_guard_folder(folder: str) -> bool:
    """Return whether the guard is installed in this entry of `PYTHONPATH`."""
    return os.path.isfile(os.path.join(folder, "copied"))


def _read(name: str) -> str:
    with open(os.path.join(_FOLDER, name), "rb") as file:
        return os.fsdecode(file.read())


def _activate(checkout: str) -> None:
    """Make Python raise `ImportError` when it imports a file from the checkout that the job has its own copy of."""
    get_code = SourceFileLoader.get_code

    def guarded_get_code(loader: SourceFileLoader, name: str) -> object:
        if _record_if_forbidden(name or "", loader.path, checkout):
            raise ImportError(loader.path + " is in the checkout, but this job must test its copy", name=name)
        return get_code(loader, name)

    guarded_get_code.lanes_wraps = get_code  # type: ignore[attr-defined]  # `executed_functions` looks for this mark.
    SourceFileLoader.get_code = guarded_get_code  # type: ignore[assignment]
    SourceFileLoader.lanes_import_guard = True  # type: ignore[attr-defined]  # The pytest plugin looks for this mark.
    atexit.register(_check_other_loaders, checkout)


def _check_other_loaders(checkout: str) -> None:
    """Record the forbidden modules that were imported without Python's standard loader, and so passed the guard.

    This runs at exit. pytest, for example, imports plugins with its own loader, and the project may be such a plugin.
    """
    for name, module in list(sys.modules.items()):
        if type(module) is not type(sys):  # Looking into a lazy module would load it.
            continue
        spec = vars(module).get("__spec__")
        if spec is not None and spec.has_location and not isinstance(spec.loader, SourceFileLoader):
            _record_if_forbidden(name, spec.origin, checkout)


def _record_if_forbidden(name: str, path: str, checkout: str) -> bool:
    """Return whether the file is in the checkout although the job has a copy of it. If so, append it to `imported`.

    A virtual environment inside the checkout is allowed. So is Lanes itself, when a noxfile or tasks.py imports it.
    """
    path = os.path.realpath(path)
    if not path.startswith(checkout) or "site-packages" in path[len(checkout) :]:
        return False
    if name.partition(".")[0] == "lanes" and ("nox" in sys.modules or "invoke" in sys.modules):
        return False
    if path not in _read("copied").split("\0"):
        return False
    with open(os.path.join(_FOLDER, "imported"), "ab") as record:
        record.write(os.fsencode(path) + b"\0")
    return True


if __name__ == "sitecustomize":
    _activate(_read("checkout"))
