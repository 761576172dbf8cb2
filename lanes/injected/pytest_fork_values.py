"""Notices when imports use a value that has to differ between workers, such as the worker's number or a `uuid4()`.

Each patch sits where Python looks it up at the time of the call. So `from os import getpid` and `from uuid import
uuid4` bind the real functions, and nothing remains once the watch has stopped. An audit hook could not be removed.
"""

from __future__ import annotations

import ast
import os
import random
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from types import FrameType, ModuleType
from typing import Any

import pytest

from .pytest_project_files import RUNNER_PACKAGES, is_project_code, project_path
from .python_calls import loaded_files

_WORKER_VARIABLES = frozenset(
    ("PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "PYTEST_XDIST_TESTRUNUID", "LANES_WORKER")
)
# A value that one of these modules fetches is meant for its caller.
_INTERMEDIARIES = frozenset(
    ("os", "collections.abc", "_collections_abc", "random", "secrets", "uuid", "xdist.plugin", __name__)
)


class _Forwarder:
    """Stands in for a module, with some attributes replaced."""

    def __init__(self, module: ModuleType, **replaced: object) -> None:
        vars(self).update(replaced, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _watched_attribute(
    name: str, on_get: Callable[[], None] = lambda: None, on_set: Callable[[Any], None] = lambda owner: None
) -> property:
    """Return a property that reports each use, and keeps its value where a plain attribute would be."""

    def get(owner: Any) -> Any:
        on_get()
        try:
            return vars(owner)[name]
        except KeyError:
            raise AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}") from None

    def set_(owner: Any, value: Any) -> None:
        vars(owner)[name] = value
        on_set(owner)

    def delete(owner: Any) -> None:
        vars(owner).pop(name, None)

    return property(get, set_, delete)


def _caller() -> FrameType:
    """Return the frame that wants the value which is being fetched."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in _INTERMEDIARIES and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _lines_of_parameters(file: str) -> set[int]:
    """Return the lines of a file that belong to a `parametrize` decorator."""
    try:
        with open(file, "rb") as source, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source.read())
    except (OSError, SyntaxError, ValueError):
        return set()
    lines: set[int] = set()
    for node in ast.walk(tree):
        for decorator in getattr(node, "decorator_list", ()):
            if isinstance(decorator, ast.Call) and getattr(decorator.func, "attr", "") == "parametrize":
                lines.update(range(decorator.lineno, (decorator.end_lineno or 0) + 1))
    return lines


class ValueWatch:
    """Watches from its construction until `stop`."""

    def __init__(self, root: str) -> None:
        self.is_random_seeded = False
        self._root = root
        self._finding: str | None = None
        self._random_lookup: str | None = None  # The project's code has looked up `random.random` or `getrandbits`.
        self._first_random_state = random.getstate()
        self._temporary_paths: list[str] = []
        self._listed_names: list[str] = []  # Code that goes through all variables has got these very strings.
        self._project_files: dict[str, bool] = {}
        self._lines_of_parameters = cache(_lines_of_parameters)
        self._patch = pytest.MonkeyPatch()
        self._watch_os()
        self._watch_random()
        self._patch.setattr(tempfile, "_sys", _Forwarder(sys, audit=self._audit_tempfile), raising=False)

    def stop(self) -> None:
        self._patch.undo()
        os.__class__ = random.__class__ = ModuleType
        for name in ("getrandbits", "random"):
            vars(random._inst).pop(name, None)

    def finding(self) -> str | None:
        """Return a clause about the first value that forked workers would wrongly share, or None."""
        if self._finding is None and (path := next(filter(os.path.lexists, self._temporary_paths), None)):
            return f"the temporary {'folder' if os.path.isdir(path) else 'file'} {path} was made at import"
        if self._finding is None and self._listed_names and (file := self._file_that_names_a_worker_variable()):
            return f"all variables were read at import, and {project_path(file, self._root) or file} names the worker's"
        if self._finding is None and random.getstate() != self._first_random_state:
            return self._random_lookup
        return self._finding

    def _file_that_names_a_worker_variable(self) -> str | None:
        """Return a loaded file of the project that may look a worker's variable up in a copy of the environment."""
        for module, file in loaded_files().items():
            if self._is_project_file(file, module):
                with suppress(OSError), open(file, "rb") as source:
                    text = source.read().upper()  # A settings class may spell its field in lower case.
                    if any(name.encode() in text for name in _WORKER_VARIABLES):
                        return file
        return None

    def note_unwatched(self, plugins: Iterable[object]) -> None:
        """Note the project's own plugins among those that pytest has imported before the watch began."""
        for plugin in plugins:
            file = getattr(getattr(plugin, "__spec__", None), "origin", None)
            if isinstance(plugin, ModuleType) and file and self._is_project_file(file, plugin.__name__):
                self._finding = f"the plugin {plugin.__name__} was imported before Lanes could watch it"

    def watch_worker_number(self, config_class: type) -> None:
        """Also watch the variables, and the attribute of pytest's config, that tell one worker from another."""
        encode_key, decode_key = os.environ.encodekey, os.environ.decodekey

        def decode_and_remember(encoded: Any) -> str:
            key = decode_key(encoded)
            if key in _WORKER_VARIABLES and _package_of(_caller()) not in RUNNER_PACKAGES:
                self._listed_names.append(key)
            return key

        def note_and_encode(key: str) -> Any:
            encoded = encode_key(key)
            # Libraries count too, because settings modules read variables through them. The test runner's own
            # packages only want to learn whether to report, or read the variables again in each worker.
            if key in _WORKER_VARIABLES and _package_of(frame := _caller()) not in RUNNER_PACKAGES:
                is_listing = any(key is name for name in self._listed_names)
                if not is_listing:
                    self._finding = self._finding or self._describe(frame, f"read {key}")
            return encoded

        self._patch.setattr(os.environ, "encodekey", note_and_encode)
        self._patch.setattr(os.environ, "decodekey", decode_and_remember)
        # Plugins do not count here. Most look for the attribute, to learn whether they have to write a report.
        attribute = _watched_attribute("workerinput", lambda: self._note_for_project("read config.workerinput"))
        self._patch.setattr(config_class, "workerinput", attribute, raising=False)

    def _watch_os(self) -> None:
        class WatchedModule(ModuleType):
            getpid = _watched_attribute("getpid", lambda: self._note_for_project("used the process id"))
            urandom = _watched_attribute("urandom", self._note_random_value)

        os.__class__ = WatchedModule

    def _watch_random(self) -> None:
        def noting(function: Callable[..., Any], is_seedable: bool) -> Callable[..., Any]:
            def note_and_call(*args: Any) -> Any:
                if not (is_seedable and self.is_random_seeded):
                    self._note_random_value()
                return function(*args)

            return note_and_call

        self._patch.setattr(random, "_urandom", noting(vars(random)["_urandom"], is_seedable=False))
        # Functions such as `random.randint` are methods of this object, and get their numbers from these two.
        for name in ("getrandbits", "random"):
            setattr(random._inst, name, noting(getattr(random._inst, name), is_seedable=True))

        # These two are bound already, and written in C. The generator's state later shows whether they were called.
        class WatchedModule(ModuleType):
            random = _watched_attribute("random", self._note_random_function)
            getrandbits = _watched_attribute("getrandbits", self._note_random_function)

        random.__class__ = WatchedModule
        # `random.seed` is bound already, so it cannot be wrapped. But it ends by resetting this attribute.
        attribute = _watched_attribute("gauss_next", on_set=self._after_seeding)
        self._patch.setattr(random.Random, "gauss_next", attribute, raising=False)

    def _after_seeding(self, generator: random.Random) -> None:
        frame = sys._getframe(2)
        if frame.f_code.co_name not in ("seed", "setstate"):
            return
        has_seed = frame.f_code.co_name == "setstate" or frame.f_locals.get("a") is not None
        if generator is not random._inst:
            if not has_seed:
                self._note_for_project("made a random.Random without a seed")
        elif frame.f_code.co_name == "seed":
            self.is_random_seeded = has_seed

    def _audit_tempfile(self, event: str, *args: Any) -> None:
        """Note the path that `tempfile` is about to create."""
        self._temporary_paths.append(os.path.abspath(os.fsdecode(args[0])))
        sys.audit(event, *args)

    def _note_random_value(self) -> None:
        self._note_for_project("made a random value", unless_parameter=True)

    def _note_random_function(self) -> None:
        if not self.is_random_seeded and self._random_lookup is None:
            self._random_lookup = self._describe_for_project("may have made a random value", unless_parameter=True)

    def _note_for_project(self, action: str, unless_parameter: bool = False) -> None:
        self._finding = self._finding or self._describe_for_project(action, unless_parameter)

    def _describe_for_project(self, action: str, unless_parameter: bool) -> str | None:
        """Describe an action if the project's code takes it. A parameter is for one test, so no workers share it."""
        frame = _caller()
        file = frame.f_code.co_filename
        if not self._is_project_file(file, _package_of(frame)):
            return None
        if unless_parameter and frame.f_lineno in self._lines_of_parameters(file):
            return None
        return self._describe(frame, action)

    def _describe(self, frame: FrameType, action: str) -> str:
        file = frame.f_code.co_filename
        return f"{project_path(file, self._root) or file}:{frame.f_lineno} {action} at import"

    def _is_project_file(self, file: str, module: str) -> bool:
        if file not in self._project_files:
            self._project_files[file] = is_project_code(file, module, self._root)
        return self._project_files[file]
