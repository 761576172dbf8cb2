"""Finds out which code objects have started to run, without changing them or slowing them down."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, Protocol

Listener = Callable[[CodeType], None]

_TOOL_NAME = "lanes"
_TOOL_IDS = (4, 3)  # The other ids are reserved for debuggers, coverage, profilers and optimizers. Hypothesis takes 3.
_PROBE_FILE = "<lanes probe>"


class Detector(Protocol):
    """Calls its listener with each watched code object that has started, at the latest during `flush`."""

    sees_callbacks: bool  # It also sees the code that a trace function, a profiler or an audit hook runs.

    def watch(self, module_code: CodeType) -> None:
        """Watch the code of a module that is about to run, and all the code inside it."""

    def flush(self) -> bool:
        """Report the remaining code objects, and return whether the detector still works."""


def start_detector(listener: Listener) -> Detector | None:
    """Return the detector for this interpreter, or None if there is none that works."""
    if sys.implementation.name != "cpython":
        return None
    try:
        return _StartEvents(listener) if hasattr(sys, "monitoring") else _EntryCounters(listener)
    except (ImportError, LookupError):
        return None


def _new_probe() -> FunctionType:
    """Return a function whose code has never run."""
    return FunctionType((lambda: None).__code__.replace(co_filename=_PROBE_FILE), {})


class _StartEvents:
    """Takes one `sys.monitoring` event from each code object, on Python 3.12 and later."""

    sees_callbacks = False

    def __init__(self, listener: Listener) -> None:
        self._monitoring: Any = vars(sys)["monitoring"]
        self._tool = [tool for tool in _TOOL_IDS if self._monitoring.get_tool(tool) is None][0]  # noqa: RUF015
        self._probes: list[CodeType] = []
        probes, probe_file, disable = self._probes, _PROBE_FILE, self._monitoring.DISABLE

        def started(code: CodeType, offset: int) -> object:  # It uses no globals, which are gone at shutdown.
            if code.co_filename == probe_file:
                probes.append(code)
            listener(code)
            return disable

        self._monitoring.use_tool_id(self._tool, _TOOL_NAME)
        self._monitoring.register_callback(self._tool, self._monitoring.events.PY_START, started)
        self._monitoring.set_events(self._tool, self._monitoring.events.PY_START)

    def watch(self, module_code: CodeType) -> None:
        """Do nothing, because all code gives events."""

    def flush(self) -> bool:
        self._probes.clear()
        _new_probe()()
        return bool(self._probes) and self._monitoring.get_tool(self._tool) == _TOOL_NAME


class _EntryCounters:
    """Reads the counter by which CPython 3.9 to 3.11 find the code that is worth optimizing.

    The counter is `co_warmup` in 3.11, and `co_opcache_flag` before. Each entry into the code raises it, up to a limit,
    and nothing resets it. See Include/cpython/code.h and Python/ceval.c. A trace function would double a test's time.
    """

    sees_callbacks = True

    def __init__(self, listener: Listener) -> None:
        import ctypes

        self._listener = listener
        # Indexing one pointer is much faster than making a ctypes object for each counter. `_memory[n]` is at 2n + 2.
        self._memory = ctypes.cast(2, ctypes.POINTER(ctypes.c_int16))
        self._offset, self._initial = self._find_counter()
        self._waiting: dict[int, CodeType] = {}  # This keeps the code alive, so that its counter can still be read.
        self._indices = array("q")  # Going through the dictionary instead would make a fork copy each code's page.

    def watch(self, module_code: CodeType) -> None:
        codes = [module_code]
        for code in codes:
            index = id(code) // 2 - 1 + self._offset
            self._waiting[index] = code
            self._indices.append(index)
            codes += [constant for constant in code.co_consts if type(constant) is CodeType]

    def flush(self) -> bool:
        memory, initial, waiting = self._memory, self._initial, self._waiting
        for index in self._indices:
            if memory[index] != initial:
                self._listener(waiting[index])
        try:
            return self._find_counter() == (self._offset, initial)  # A JIT compiler may have taken over since.
        except LookupError:
            return False

    def _find_counter(self) -> tuple[int, int]:
        """Return the position and the first value of the only field that counts the calls of a probe."""
        probe = _new_probe()
        start = id(probe.__code__) // 2 - 1
        states = []
        for _ in range(4):
            states.append(self._memory[start : start + CodeType.__basicsize__ // 2])
            probe()
        counters = []
        for offset, values in enumerate(zip(*states)):
            if values in ((0, 1, 2, 3), (-8, -7, -6, -5)):
                counters.append((offset, values[0]))
        if len(counters) != 1:
            raise LookupError("this interpreter's code objects have no entry counter")
        return counters[0]
