"""Finds the project's code that judges a whole run, and names the hook that has failed in a worker.

Such code may read what the tests have left in their process, which a pool's controller does not have.
"""

from __future__ import annotations

import dis
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from os.path import basename, dirname
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType, TracebackType
from typing import Any

import pytest

from .pytest_project_files import is_project_code, project_path

_NAMES_THAT_FAIL = frozenset({"exitstatus", "exit", "_exit", "quit", "abort", "fail"})
_RAISE = dis.opmap["RAISE_VARARGS"]
_REMEDY = (
    "Each worker calls the hooks for its own share of the tests. Guard a cleanup that must run only once with "
    '`not hasattr(config, "workerinput")`, or set `workers: 1` if a check needs all tests in one process.'
)
_REMEDY_FOR_UNITS = (
    "Under --changed, each test file is collected and run in a process of its own, which calls the hooks for that "
    "file alone. Make the hook accept that, or run without --changed."
)


def _is_own_frame(config: pytest.Config, frame: FrameType) -> bool:
    module = frame.f_globals.get("__package__") or frame.f_globals.get("__name__")
    return is_project_code(frame.f_code.co_filename, str(module), str(config.rootpath))


def _is_own_function(config: pytest.Config, function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and is_project_code(code.co_filename, str(function.__module__), str(config.rootpath))


def _file_name(config: pytest.Config, code: CodeType) -> str:
    return project_path(code.co_filename, str(config.rootpath)) or code.co_filename


def calling_script(config: pytest.Config) -> str | None:
    """Return the name of the project's script that has called pytest, and goes on once pytest returns, or None."""
    callee = sys._getframe()
    while frame := callee.f_back:
        file = frame.f_code.co_filename
        if file in ("<string>", "<stdin>") and frame.f_globals.get("__name__") == "__main__":
            return "the command's own Python code"
        # An installer writes such a script for each command of a package, as for `pytest` and `coverage`.
        is_command = basename(dirname(file)) == "bin" and not file.endswith(".py")
        is_launcher = is_command and callee.f_code is not pytest.main.__code__ and not _is_own_frame(config, callee)
        if not is_launcher and _is_own_frame(config, frame):
            return _file_name(config, frame.f_code)
        callee = frame
    return None


def wrapping_hook(config: pytest.Config) -> str | None:
    """Return the project's file that has a wrapper of `pytest_cmdline_main`, or None."""
    for hook in config.hook.pytest_cmdline_main.get_hookimpls():
        if (hook.hookwrapper or getattr(hook, "wrapper", False)) and _is_own_function(config, hook.function):
            return _file_name(config, hook.function.__code__)
    return None


def run_judging_summaries(session: pytest.Session) -> None:
    """Run, in a worker, each `pytest_terminal_summary` of the project whose code can fail the session.

    Such a hook may judge what the tests have left in this process. All other summaries are the controller's alone.
    """
    config = session.config
    terminal: Any = config.pluginmanager.get_plugin("terminalreporter")
    hooks = config.hook.pytest_terminal_summary.get_hookimpls()
    others = [
        hook.plugin for hook in hooks if not (_is_own_function(config, hook.function) and _can_fail(config, hook))
    ]
    if terminal is None or len(others) == len(hooks):
        return
    terminal.stats = defaultdict(list, terminal.stats)  # Only the controller's terminal has the reports.
    summarize = config.pluginmanager.subset_hook_caller("pytest_terminal_summary", others)
    summarize(terminalreporter=terminal, exitstatus=session.exitstatus, config=config)


def _can_fail(config: pytest.Config, hook: Any) -> bool:
    """Return whether a hook, or any of the project's code that it reaches by name, raises, exits or sets the status."""
    reached: dict[int, Any] = {id(hook.function): hook.function}
    names = {"__init__", "__call__", "__enter__", "__exit__"}
    size = None
    while size != (size := (len(reached), len(names))):
        for value in list(reached.values()):
            if type(value) is FunctionType and _is_own_function(config, value):
                for code in _nested_code(value.__code__):
                    if _NAMES_THAT_FAIL.intersection(code.co_names) or _RAISE in code.co_code[::2]:
                        return True
                    imports = [step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"]
                    if any(name not in sys.modules for name in imports):  # Its code is unknown.
                        return True
                    reached.update({id(sys.modules[name]): sys.modules[name] for name in imports})
                    names.update(code.co_names)
            reached.update({id(part): part for part in _parts(config, value, names)})
    return False


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _parts(config: pytest.Config, value: Any, names: set[str]) -> list[Any]:
    """Return the objects that code with these names can get from `value`, without running any of its code."""
    kind = type(value)
    if kind is MethodType:
        return [value.__func__, value.__self__]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is property:
        return [value.fget]
    if kind is partial:
        return [value.func, *value.args]
    if kind in (list, tuple, set, dict):  # It may hold checks to call.
        return [part for part in (value.values() if kind is dict else value) if callable(part)]
    if kind is FunctionType:
        parts = [vars(value).get("__wrapped__")]
        if _is_own_function(config, value):
            parts += [value.__globals__.get(name) for name in names]
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # The cell is empty.
                    parts.append(cell.cell_contents)
        return parts
    is_class = issubclass(kind, type)
    module = value if kind is ModuleType else sys.modules.get((value if is_class else kind).__module__)
    found = getattr(module, "__dict__", {})
    file = found.get("__file__")
    if not isinstance(file, str) or not is_project_code(file, found["__name__"], str(config.rootpath)):
        return []
    attributes = getattr(value, "__dict__", {})
    return [*(attributes.get(name) for name in names), *(value.__mro__ if is_class else [kind])]


def hook_frames(error: BaseException) -> TracebackType | None:
    """Return an exception's traceback from its innermost hook, or None if that is pytest's or Lanes' own."""
    found = None
    entry = error.__traceback__
    while entry:
        package = str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0]
        if entry.tb_frame.f_code.co_name.startswith("pytest_"):
            found = None if package in ("_pytest", __package__) else entry
        entry = entry.tb_next
    return found


def describe_failure(config: pytest.Config, error: BaseException | None, is_unit: bool) -> str:
    """Return sentences on what has failed a worker's session: `error`, or else a hook that has set the exit status."""
    remedy = _REMEDY_FOR_UNITS if is_unit else _REMEDY
    if error is None:
        suspects = [
            f"{hook.function.__name__} in {_file_name(config, hook.function.__code__)}"
            for caller in (config.hook.pytest_sessionfinish, config.hook.pytest_terminal_summary)
            for hook in caller.get_hookimpls()
            if _is_own_function(config, hook.function)
        ]
        return f"{' or '.join(suspects) or 'A hook'} set a failing exit status in a worker. {remedy}"
    exception = f"{type(error).__name__}: {error}".partition("\n")[0].removesuffix(": ")
    if entry := hook_frames(error):
        code = entry.tb_frame.f_code
        place = f"{code.co_name} in {_file_name(config, code)}:{entry.tb_lineno}"
        return f"{place} failed in a worker ({exception}). {remedy}"
    return f"The end of a worker's session failed ({exception}). The log has the traceback."
