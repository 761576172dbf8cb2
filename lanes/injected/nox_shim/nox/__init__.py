"""Stands in for the package `nox`, and has `nox_hook` load and patch the real one.

The hook is imported by its location, because Lanes is not installed in a container or in a script's environment.
"""

import importlib
import os
import sys
from types import ModuleType

if __name__ == "nox":
    _package = ModuleType("_lanes_nox")
    _package.__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
    sys.modules[_package.__name__] = _package
    del sys.modules["nox"]
    importlib.import_module("_lanes_nox.nox_hook").activate()
