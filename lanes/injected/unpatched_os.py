"""Gives the code that runs in the middle of a test its own `os` and `os.path`, which the test's mocks do not reach."""

from __future__ import annotations

import os as _os
from importlib.util import find_spec, module_from_spec
from types import SimpleNamespace

__all__ = ["os"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
else:
    _spec = find_spec(_os.path.__name__)
    _path = module_from_spec(_spec)
    _spec.loader.exec_module(_path)
    os = _path.os = SimpleNamespace(**{**vars(_os), "path": _path})
