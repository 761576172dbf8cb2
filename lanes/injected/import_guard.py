"""Becomes `sitecustomize` in a job that works in a copy, and stops Python from importing the checkout's code.

An editable install points at the checkout, so the job would test the unpatched project and could pass.
Beside this file, `places` names the checkout and the copy, and `imported` gets the files that were refused.
"""

import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader

HERE = os.path.dirname(__file__)


def guard(checkout, copy):
    get_code = SourceFileLoader.get_code

    def guarded_get_code(loader, name):
        path = os.path.realpath(loader.path)
        if path.startswith(checkout) and is_of_the_project(name, path[len(checkout) :], copy):
            with open(os.path.join(HERE, "imported"), "ab") as record:
                record.write(os.fsencode(path) + b"\0")
            raise ImportError(path + " is in the checkout, but this job must test its copy in " + copy, name=name)
        return get_code(loader, name)

    SourceFileLoader.get_code = guarded_get_code


def is_of_the_project(name, relative, copy):
    """Not so a virtual environment in the checkout, nor Lanes itself where a noxfile or tasks.py imports it."""
    if (name or "").partition(".")[0] == "lanes" and ("nox" in sys.modules or "invoke" in sys.modules):
        return False
    return "site-packages" not in relative and os.path.exists(os.path.join(copy, relative))


def run_the_hidden_sitecustomize():
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    spec = PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    with open(os.path.join(HERE, "places"), "rb") as places:
        guard(*os.fsdecode(places.read()).split("\0"))
    run_the_hidden_sitecustomize()
