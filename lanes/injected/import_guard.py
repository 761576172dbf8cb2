"""Becomes `sitecustomize` in a job that works in a copy, and stops Python from importing the checkout's code.

An editable install points at the checkout, so the job would test the unpatched project and could pass. Beside this
file, `checkout` names that folder, `copied` lists its Python files, and `imported` gets those that were imported.
"""

import atexit
import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader

HERE = os.path.dirname(__file__)


def read(name: str) -> str:
    with open(os.path.join(HERE, name), "rb") as file:
        return os.fsdecode(file.read())


def guard(checkout: str) -> None:
    get_code = SourceFileLoader.get_code

    def guarded_get_code(loader: SourceFileLoader, name: str) -> object:
        if is_caught(name or "", loader.path, checkout):
            raise ImportError(loader.path + " is in the checkout, but this job must test its copy", name=name)
        return get_code(loader, name)

    SourceFileLoader.get_code = guarded_get_code  # type: ignore[assignment]
    atexit.register(check_other_loaders, checkout)


def check_other_loaders(checkout: str) -> None:
    """Such as pytest's, which loads a project that is a pytest plugin."""
    for name, module in list(sys.modules.items()):
        spec = vars(module).get("__spec__") if type(module) is type(sys) else None  # a lazy module stays unloaded
        if spec is not None and spec.has_location and not isinstance(spec.loader, SourceFileLoader):
            is_caught(name, spec.origin, checkout)


def is_caught(name: str, path: str, checkout: str) -> bool:
    """Not so a virtual environment in the checkout, nor Lanes itself where a noxfile or tasks.py imports it."""
    path = os.path.realpath(path)
    if not path.startswith(checkout) or "site-packages" in path[len(checkout) :]:
        return False
    if name.partition(".")[0] == "lanes" and ("nox" in sys.modules or "invoke" in sys.modules):
        return False
    if path not in read("copied").split("\0"):
        return False
    with open(os.path.join(HERE, "imported"), "ab") as record:
        record.write(os.fsencode(path) + b"\0")
    return True


def run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    spec = PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    __file__ = "<lanes>/sitecustomize.py"  # coverage.py skips such names, and would otherwise measure this file
    guard(read("checkout"))
    run_the_hidden_sitecustomize()
