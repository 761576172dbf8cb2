"""Supports pytest-dependency and pytest-depends, which skip a test unless its prerequisites passed in its process.

Dividing tests among lanes, shards or workers must not cause such a skip: the job would be green without having run the
test. See https://github.com/RKrahl/pytest-dependency/issues/8.
"""

from __future__ import annotations

import inspect
import sys
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from types import ModuleType
from typing import Any

import pytest

from .pytest_stream import Stream

_SCOPES: dict[str, Any] = {
    "session": pytest.Session,
    "package": pytest.Package,
    "module": pytest.Module,
    "class": pytest.Class,
}


class Dependencies:
    """An index of the names under which pytest-dependency knows the tests. Without that plugin, it is empty."""

    def __init__(self, config: pytest.Config, tests: Mapping[str, pytest.Item]) -> None:
        self.config = config
        self._tests = tests
        self._plugin: Any = sys.modules.get("pytest_dependency")
        # Each session, package, module and class maps to its names, and each name to the tests that have it.
        self._names: dict[object, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        if self._plugin is not None:
            self._register_names()

    def _register_names(self) -> None:
        """Index each marked test in every scope around it, as pytest-dependency does when the test has run."""
        marks_all = getattr(self._plugin, "_automark", False)
        for test, item in self._tests.items():
            mark = item.get_closest_marker("dependency")
            if mark is None and not marks_all:
                continue
            own_name = mark.kwargs.get("name") if mark else None
            for scope, node_type in _SCOPES.items():
                node = item.getparent(node_type)
                if node is not None:
                    name = own_name or _default_name(item, scope)
                    self._names[node][name].append(test)

    def __bool__(self) -> bool:
        return bool(self._names)

    def named(self, names: Iterable[str], item: pytest.Item, scope: str) -> list[str]:
        """Return the tests that pytest-dependency knows by one of these names, within the `scope` of `item`.

        `scope` is "session", "package", "module" or "class".
        """
        if scope not in _SCOPES:
            return []
        by_name = self._names.get(item.getparent(_SCOPES[scope]), {})
        tests: list[str] = []
        for name in names:
            tests += by_name.get(name, ())
        return tests

    def prerequisites(self) -> dict[str, set[str]]:
        """Return each test's prerequisites: those in its marker, and those that it may pass to `depends()`."""
        prerequisites: dict[str, set[str]] = defaultdict(set)
        if not self._names:
            return prerequisites
        for test, item in self._tests.items():
            mark = item.get_closest_marker("dependency")
            if mark:
                names = mark.kwargs.get("depends") or ()
                prerequisites[test].update(self.named(names, item, mark.kwargs.get("scope", "module")))
        for test, scope in self._possible_callers():
            node: Any = self._tests[test].getparent(_SCOPES[scope])
            if node not in self._names:
                continue
            # One entry stands for all named tests of the scope, so that the result grows linearly with the suite.
            every_named_test = f"{node.nodeid}::<named tests>"
            prerequisites[test].add(every_named_test)
            if every_named_test not in prerequisites:
                prerequisites[every_named_test] = set(chain.from_iterable(self._names[node].values()))
        return prerequisites

    def tests_that_look_beyond_their_file(self) -> set[str]:
        """Return the tests that may have a prerequisite in another file, even if that file was not collected."""
        tests: set[str] = set()
        if self._plugin is None:
            return tests
        for test, item in self._tests.items():
            mark = item.get_closest_marker("dependency")
            if mark and mark.kwargs.get("scope") in ("session", "package"):
                tests.add(test)
        tests.update(test for test, scope in self._possible_callers() if scope != "module")
        return tests

    def _possible_callers(self) -> Iterator[tuple[str, str]]:
        """Yield each test that may call pytest-dependency's `depends()` as it runs.

        Each test comes with the scope in which that call is likely to look for prerequisites.
        """
        importers = self._importers()
        test_modules = {getattr(item, "module", None) for item in self._tests.values()}
        is_in_shared_code = bool(importers - test_modules)
        for test, item in self._tests.items():
            has_request = "request" in getattr(item, "fixturenames", ())
            if has_request and (is_in_shared_code or getattr(item, "module", None) in importers):
                yield test, _likely_scope(item)

    def _importers(self) -> set[ModuleType]:
        """Return the modules that have imported pytest-dependency or its function `depends`."""
        imports = {id(self._plugin), id(self._plugin.depends)}
        importers = set()
        for module in list(sys.modules.values()):
            # Only plain modules are inspected, because a look into a lazy one would load it.
            if type(module) is not ModuleType or module is self._plugin:
                continue
            if not imports.isdisjoint(map(id, vars(module).values())):
                importers.add(module)
        return importers


class DependencyWatch:
    """A pytest plugin that reports to Lanes each time that pytest-dependency checks a test's prerequisites.

    The report says whether the test was skipped only because a prerequisite did not run in this process.
    """

    def __init__(self, dependencies: Dependencies, tests: Mapping[str, pytest.Item], stream: Stream) -> None:
        self._dependencies = dependencies
        self._stream = stream
        self._ids = {item: test for test, item in tests.items()}
        self._positions = {test: position for position, test in enumerate(tests)}
        self._running: str | None = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Generator[None, None, None]:
        """Wrap the method that checks prerequisites while the tests run, because pytest-dependency has no hook."""
        manager_class = sys.modules["pytest_dependency"].DependencyManager
        check = manager_class.checkDepend

        def check_and_report(manager: Any, depends: Iterable[str], item: pytest.Item) -> None:
            names = list(depends)
            try:
                check(manager, names, item)
            except pytest.skip.Exception:
                self._report(manager, names, item, skipped=True)
                raise
            self._report(manager, names, item, skipped=False)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(manager_class, "checkDepend", check_and_report)
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, None, None]:
        self._running = self._ids.get(item)
        yield

    def _report(self, manager: Any, names: list[str], item: pytest.Item, skipped: bool) -> None:
        """Report one check of the running test's prerequisites. In a shared fixture, `item` is a module or class."""
        if self._running is None:
            return
        if item.config is not self._dependencies.config:  # A test has started a pytest of its own.
            return
        position = self._positions[self._running]
        prerequisites: list[str] = []
        absent: list[str] = []
        # Without Lanes, the test would skip too if a prerequisite did not pass, comes later or does not exist.
        is_caused_by_division = skipped
        for name in names:
            named = self._dependencies.named([name], item, manager.scope)
            earlier = [test for test in named if self._positions[test] < position]
            prerequisites += earlier
            if name in manager.results:
                is_caused_by_division &= bool(manager.results[name].isSuccess())
            else:
                is_caused_by_division &= bool(earlier)
                absent += earlier
        if not is_caused_by_division:
            absent = []
        self._stream.write("depends", id=self._running, prerequisites=prerequisites, absent=absent)


class DependsMarkerWatch:
    """A pytest plugin that reports tests that pytest-depends skipped because a prerequisite ran in another process.

    A prerequisite that Lanes left out altogether counts too.
    """

    def __init__(
        self, prerequisites: Mapping[str, Sequence[str]], tests: Mapping[str, pytest.Item], stream: Stream
    ) -> None:
        self._prerequisites = prerequisites
        self._stream = stream
        self._ids = {item: test for test, item in tests.items()}
        self._positions = {test: position for position, test in enumerate(tests)}
        self._started: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        test = self._ids.get(item)
        if test is None:
            return
        self._started.add(test)
        if call.when != "call" or call.excinfo is None or not call.excinfo.errisinstance(pytest.skip.Exception):
            return
        if item.get_closest_marker("depends") is None:
            return
        position = self._positions[test]
        earlier = []
        for prerequisite in self._prerequisites.get(test, ()):
            if prerequisite in self._positions and self._positions[prerequisite] < position:
                earlier.append(prerequisite)
        absent = [prerequisite for prerequisite in earlier if prerequisite not in self._started]
        if absent:
            self._stream.write("depends", id=test, prerequisites=earlier, absent=absent)


def _default_name(item: pytest.Item, scope: str) -> str:
    """Return the name that pytest-dependency gives a test: its id, without the part that the whole scope shares."""
    parts_left_out = {"module": 1, "class": 2}.get(scope, 0)
    return item.nodeid.split("::", parts_left_out)[-1]


def _likely_scope(item: pytest.Item) -> str:
    """Guess the `scope` that a test passes to `depends()`, from the string constants in the test function.

    The answer is "session" or "package" if the function holds that string, and otherwise "module".
    """
    function: Any = getattr(item, "function", None)
    code = getattr(inspect.unwrap(function), "__code__", None)
    constants = code.co_consts if code else ()
    for scope in ("session", "package"):
        if scope in constants:
            return scope
    return "module"
