"""Calls a project's build backend in its build environment, and reports the wheel and what the build has used.

`main` runs in the source folder, and its argument is a folder that holds `request.json`. It writes
`report.json` and the wheel there. The hooks are those of https://peps.python.org/pep-0517/ and
https://peps.python.org/pep-0660/.
"""

from __future__ import annotations

import gc
import json
import os
import sys
from importlib import import_module
from importlib.util import find_spec

from .build_observer import Observer

TYPE_CHECKING = False  # Every build loads this file, so it avoids importing `typing`.
if TYPE_CHECKING:
    from typing import Any

# These backends list their requirements without running code that a second call in the same process would trip over.
_REPEATABLE_BACKENDS = ("flit_core.buildapi", "hatchling.build", "poetry.core.masonry.api", "uv_build")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main(folder: str) -> None:
    """Build the wheel, unless the backend asks for other requirements than those that the request expects."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    with open(os.path.join(folder, "request.json"), encoding="utf-8") as file:
        request = json.load(file)
    observer = Observer(request["tool_folders"], work=folder + os.sep)
    observer.start()
    backend = _load_backend(request["backend"], request["backend_path"])
    kind = request["kind"]
    if not hasattr(backend, f"build_{kind}"):
        sys.exit(f"The build backend {request['backend']} has no build_{kind} hook.")

    requires = []
    if _must_ask_for_requirements(backend, request["backend"], kind):
        if request["backend"] in _REPEATABLE_BACKENDS and not request["backend_path"]:
            requires = getattr(backend, f"get_requires_for_build_{kind}")({})
        else:
            requires = _ask_in_child_process(backend, kind, observer, os.path.join(folder, "requires.json"))
    report: dict[str, Any] = {"requires": requires}
    if set(requires) == set(request["requires"]):
        source = os.getcwd()
        report["wheel"] = getattr(backend, f"build_{kind}")(os.path.join(folder, "dist"), {})
        os.chdir(source)
        report["used"] = observer.finish()
    _write(report, os.path.join(folder, "report.json"))
    gc.freeze()  # This spares the collection at exit.


def _load_backend(name: str, backend_path: list[str]) -> Any:
    sys.path[:0] = [os.path.abspath(folder) for folder in backend_path]
    module, _, attributes = name.partition(":")
    backend = import_module(module)
    for attribute in filter(None, attributes.split(".")):
        backend = getattr(backend, attribute)
    return backend


def _must_ask_for_requirements(backend: Any, name: str, kind: str) -> bool:
    """Return whether the backend may need more than `build-system.requires`.

    Asking setuptools takes half as long as a build. Since it has its own `bdist_wheel`, it answers only with the
    `setup_requires` of `setup.py` or `setup.cfg`.
    """
    if name.startswith("setuptools.build_meta") and not os.path.exists("setup.py") and not os.path.exists("setup.cfg"):
        return find_spec("setuptools.command.bdist_wheel") is None
    return hasattr(backend, f"get_requires_for_build_{kind}")


def _ask_in_child_process(backend: Any, kind: str, observer: Observer, report_file: str) -> Any:
    """Return the backend's further requirements. Each hook is entitled to a process of its own."""
    sys.stdout.flush()
    child = observer.fork()
    if child == 0:
        source = os.getcwd()
        requires = getattr(backend, f"get_requires_for_build_{kind}")({})
        os.chdir(source)
        _write({"requires": requires, "used": observer.finish()}, report_file)
        gc.freeze()
        sys.exit()
    if os.waitpid(child, 0)[1]:
        sys.exit(1)
    with open(report_file, encoding="utf-8") as file:
        report = json.load(file)
    observer.adopt(report["used"])
    return report["requires"]


def _write(report: dict[str, Any], path: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(json.dumps(report))
