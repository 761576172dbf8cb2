"""Runs the next `sitecustomize` module on the import path, after the one that Lanes has installed.

Python imports only the first `sitecustomize` that it finds, so Lanes' module would disable any other: that of the
user's environment, or a second one from Lanes. `install_as_sitecustomize` therefore appends this file to each
`sitecustomize` that it writes.
"""

import os
import sys


def _run_next_sitecustomize(folder: str) -> None:
    """Take `folder` off the import path, and run the `sitecustomize` that the rest of the path has, if any."""
    from importlib.machinery import PathFinder

    sys.path[:] = [entry for entry in sys.path if entry != folder]
    spec = PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        module = module_from_spec(spec)
        sys.modules["sitecustomize"] = module
        spec.loader.exec_module(module)


if __name__ == "sitecustomize" and os.path.dirname(__file__) in sys.path:
    _folder = os.path.dirname(__file__)
    __file__ = "<lanes>/sitecustomize.py"  # coverage.py skips such names, and would otherwise measure this file.
    _run_next_sitecustomize(_folder)
