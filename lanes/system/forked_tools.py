"""Runs a Python tool such as Nox in a fork of a process that has imported it, which saves the import for each job.

The fork stands in for `python -P -m TOOL`, so it is used only where the tool could not tell the difference. Anywhere
else, `can_fork` says no, and the caller starts a new interpreter.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from lanes.injected.reuse_early_start import EARLY_START
from lanes.system.inherited_variables import matches_any

# This prefix runs a module with Lanes' own Python. `-P` keeps a project's `docker` or `nox` folder from shadowing it.
PYTHON_TOOLS = (sys.executable, "-P", "-m")

# The interpreter, the C library or a `.pth` file reads these at start-up.
_START_UP_VARIABLES = ("PYTHON*", "LD_*", "LC_*", "LANG", "HOME", "MALLOC_*", "GLIBC_*", "COVERAGE_PROCESS_*")
# `forked_interpreter` applies these itself.
_APPLIED_VARIABLES = ("PYTHONPATH", "PYTHONUNBUFFERED", "PYTHONFAULTHANDLER")
_START_UP_MODULES = ("sitecustomize", "usercustomize")


class Tool(NamedTuple):
    """A tool that this process has imported."""

    prepare: Callable[[], None] = lambda: None  # The fork calls this just before it runs the tool.
    import_variables: tuple[str, ...] = ()  # Globs for the variables that the tool reads when it is imported.
    replaced_entry: str = ""  # An entry of `PYTHONPATH` whose work `prepare` does.


class _Baseline(NamedTuple):
    """The state of this interpreter that a new one has to share, for a fork to take its place."""

    env: dict[str, str]
    import_path: list[str]  # This is `sys.path` without the script's folder and the entries of `PYTHONPATH`.
    package_times: list[int]


_baseline: _Baseline | None = None  # This is None while forks are not allowed.
_tools: dict[str, Tool] = {}


def allow_forks() -> None:
    """Allow forks of this process. Call this only if no code but that of Lanes and its dependencies has changed it."""
    global _baseline
    flags = sys.flags
    has_options = sys.warnoptions or sys._xoptions or flags.optimize or flags.ignore_environment or flags.no_site
    if sys.platform != "linux" or has_options:  # The system libraries of macOS may crash in a fork.
        return
    from_variable = {os.path.abspath(entry) for entry in pythonpath_entries(os.environ)}
    import_path = [entry for entry in sys.path[0 if flags.safe_path else 1 :] if entry not in from_variable]
    _baseline = _Baseline(dict(os.environ), import_path, _package_times(import_path))


def forbid_forks() -> None:
    """Undo `allow_forks`."""
    global _baseline
    _baseline = None
    _tools.clear()


def preload(module: str, load: Callable[[], Tool]) -> None:
    """Call `load` to import the tool `module`, if forks are allowed and that has not been done yet."""
    if _baseline and module not in _tools:
        _tools[module] = load()


def is_preloaded(module: str) -> bool:
    """Return whether `preload` has imported the tool."""
    return module in _tools


def can_fork(argv: Sequence[str], env: Mapping[str, str], unimportant: Sequence[str] = ()) -> bool:
    """Return whether a fork can take the place of this command. The variables in `unimportant` may have any value."""
    prefix = len(PYTHON_TOOLS)
    if not _baseline or tuple(argv[:prefix]) != PYTHON_TOOLS or argv[prefix] not in _tools:
        return False
    from lanes.system import forked_interpreter

    tool = _tools[argv[prefix]]
    changed = {name for name, _ in env.items() ^ _baseline.env.items()}.difference(_APPLIED_VARIABLES, unimportant)
    return (
        not any(matches_any(name, (*_START_UP_VARIABLES, *tool.import_variables)) for name in changed)
        and _imports_the_same(pythonpath_entries(env), pythonpath_entries(_baseline.env), tool)
        and _package_times(_baseline.import_path) == _baseline.package_times
        and forked_interpreter.is_possible(env)
    )


def import_path_of_fork(env: Mapping[str, str]) -> list[str]:
    """Return the `sys.path` of a fork that has these variables."""
    assert _baseline
    return [*pythonpath_entries(env), *_baseline.import_path]


def fork(
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: os.PathLike[str],
    stdout: int,
    stderr: int,
    before_tool: Callable[[], None] | None = None,
) -> int:
    """Start a command for which `can_fork` is true in a session of its own, and return its process id.

    The caller has to reap it. If `stdout` is a terminal, that becomes its standard input and controlling terminal.
    The fork calls `before_tool` before it runs any of the tool's code.
    """
    from lanes.system import forked_interpreter

    module, *arguments = argv[len(PYTHON_TOOLS) :]
    tool = _tools[module]

    def prepare() -> None:
        if before_tool:
            before_tool()
        forbid_forks()
        sys.orig_argv = list(argv)
        tool.prepare()

    return forked_interpreter.start(module, arguments, env, cwd, (stdout, stderr), import_path_of_fork(env), prepare)


def pythonpath_entries(env: Mapping[str, str]) -> list[str]:
    """Return the entries of `PYTHONPATH`. An empty one stands for the current folder."""
    return env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []


def _imports_the_same(entries: list[str], own_entries: list[str], tool: Tool) -> bool:
    """Return whether an interpreter with these entries in `PYTHONPATH` would find the modules that this one has."""
    if not all(map(os.path.isabs, entries)) or [entry for entry in entries if entry in own_entries] != own_entries:
        return False
    for entry in set(entries).difference(own_entries, [tool.replaced_entry]):
        if os.path.basename(entry) == EARLY_START:  # Its `sitecustomize` does something only in pytest.
            continue
        if not os.path.isdir(entry):
            return False
        for name in os.listdir(entry):
            module = name.partition(".")[0]
            if module in sys.modules or module in _START_UP_MODULES:
                return False
    return True


def _package_times(import_path: list[str]) -> list[int]:
    """Return values that change when a package is installed beside Lanes, as a job's `setup` may do."""
    return [os.stat(entry).st_mtime_ns for entry in import_path if entry.endswith("-packages") and os.path.isdir(entry)]
