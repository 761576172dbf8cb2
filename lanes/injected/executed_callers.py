"""Judges, from the frame that has raised an audit event, what that code does with a function or with the stack.

Code that is not known to be harmless is taken to use everything that it can reach.
"""

from __future__ import annotations

import enum
import sys
from types import FrameType
from typing import Any

IMPORT_SYSTEM = frozenset(
    {"importlib._bootstrap", "importlib._bootstrap_external", "_frozen_importlib", "_frozen_importlib_external"}
)
PYTEST_IMPORT_HOOK = "_pytest.assertion.rewrite"

_OWN_PACKAGE = __name__.rpartition(".")[0]
# These use line numbers and source only for their reports.
_TEST_TOOLS = frozenset({"_pytest", "pluggy", "coverage"})
# These use only a function's name, flags and parameters, or the globals of the calling frame.
_SIGNATURE_READERS = frozenset(
    {"abc", "collections", "dataclasses", "doctest", "enum", "functools", "typing", "typing_extensions"}
    | {"unittest.mock", "mock"}
)
# These are the public functions of `inspect` that look beyond the signature.
_SOURCE_GETTERS = frozenset({"findsource", "getcomments", "getsource", "getsourcelines"})
_CODE_GETTERS = frozenset(
    {"getclosurevars", "getframeinfo", "getinnerframes", "getmembers", "getouterframes", "stack", "trace"}
)


class Use(enum.Enum):
    SIGNATURE = enum.auto()  # Only code that runs at import decides this.
    CODE = enum.auto()  # This is the function's bytecode, constants and line numbers.
    SOURCE = enum.auto()  # This includes comments.


def is_lanes(frame: FrameType) -> bool:
    return _module(frame).rpartition(".")[0] == _OWN_PACKAGE


def _is_test_tool(frame: FrameType) -> bool:
    return _module(frame).partition(".")[0] in _TEST_TOOLS or is_lanes(frame)


def import_in_progress(caller: FrameType) -> tuple[object, Any]:
    """Return the loader and the module for which `caller` calls `exec`, or twice None if this is not an import."""
    frame: FrameType | None = caller
    if _module(caller) in IMPORT_SYSTEM:
        frame = caller.f_back  # The caller is `_call_with_frames_removed`.
    elif _module(caller) != PYTEST_IMPORT_HOOK:
        return None, None
    if frame is None or frame.f_code.co_name != "exec_module":
        return None, None
    return frame.f_locals.get("self"), frame.f_locals.get("module")


def use_of_code(caller: FrameType) -> Use:
    """Return what `caller` may learn from a code object that it has just got."""
    caller, inspect_function = _outside_inspect(caller)
    if _is_test_tool(caller):
        return Use.SIGNATURE
    if inspect_function in _SOURCE_GETTERS:
        return Use.SOURCE
    if inspect_function is not None:
        return Use.CODE if inspect_function in _CODE_GETTERS else Use.SIGNATURE
    return Use.SIGNATURE if _reads_only_signatures(caller) else Use.CODE


def may_read_line_numbers(caller: FrameType) -> bool:
    """Return whether `caller`, which has asked for a frame, may read the line of any frame on the stack unnoticed."""
    if _module(caller) == "logging":
        return False  # It reads `f_code` of each frame whose line it reports, and that raises an event of its own.
    caller, _ = _outside_inspect(caller)
    return not (_is_test_tool(caller) or _reads_only_signatures(caller))


def installs_known_trace_function(caller: FrameType) -> bool:
    """Return whether `caller` sets a trace function that runs none of the project's code, or restores an old one."""
    if _module(caller) == "threading":
        hooks = [vars(sys.modules["threading"]).get(name) for name in ("_trace_hook", "_profile_hook")]
        return all(hook is None or str(getattr(hook, "__module__", "")).startswith("coverage.") for hook in hooks)
    return _is_test_tool(caller) or _module(caller) == "doctest"


def _module(frame: FrameType) -> str:
    name = frame.f_globals.get("__name__")
    return name if type(name) is str else ""


def _reads_only_signatures(frame: FrameType) -> bool:
    module = _module(frame)
    return module in _SIGNATURE_READERS or module.partition(".")[0] in _SIGNATURE_READERS


def _outside_inspect(frame: FrameType) -> tuple[FrameType, str | None]:
    """Return the nearest frame outside the `inspect` module, and the function of `inspect` that it has called."""
    entry = None
    while _module(frame) == "inspect" and frame.f_back is not None:
        entry, frame = frame, frame.f_back
    return frame, None if entry is None else entry.f_code.co_name
