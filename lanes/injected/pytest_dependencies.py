"""Follows pytest-dependency and pytest-depends, which skip a test unless its prerequisites passed in the same process.

A split must not cause such a skip: the job would be green without having run the test. See
https://github.com/RKrahl/pytest-dependency/issues/8.
"""

from __future__ import annotations

import inspect
import sys
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import pytest

from .pytest_results import Stream

_SCOPES: dict[str, Any] = {
    "session": pytest.Session,
    "package": pytest.Package,
    "module": pytest.Module,
    "class": pytest.Class,
}


class Dependencies:
    """The tests that pytest-dependency knows by name. Without that plugin, there are none."""

    def __init__(self, config: pytest.Config, tests: Mapping[str, pytest.Item]) -> None:
        self.config = config
        self._tests = tests
        self._plugin: Any = sys.modules.get("pytest_dependency")
        # For each session, package, module and class, the tests that each name stands for.
        self._names: dict[object, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        if self._plugin is not None:
            self._register_names()

    def _register_names(self) -> None:
        marks_all = getattr(self._plugin, "_automark", False)
        for test, item in self._tests.items():
            mark = item.get_closest_marker("dependency")
            if mark is None and not marks_all:
                continue
            own_name = mark.kwargs.get("name") if mark else None
            for scope, node_type in _SCOPES.items():
                if (node := item.getparent(node_type)) is not None:
                    self._names[node][own_name or _default_name(item, scope)].append(test)

    def __bool__(self) -> bool:
        return bool(self._names)

    def named(self, names: Iterable[str], item: pytest.Item, scope: str) -> list[str]:
        """Return the tests that have one of these names in that scope around `item`."""
        node = item.getparent(_SCOPES[scope]) if scope in _SCOPES else None
        by_name = self._names.get(node, {})
        return [test for name in names for test in by_name.get(name, ())]

    def prerequisites(self) -> dict[str, set[str]]:
        """Return what each test names in its marker, and what it may name in a call of `depends()`."""
        found: dict[str, set[str]] = defaultdict(set)
        if not self._names:
            return found
        for test, item in self._tests.items():
            if mark := item.get_closest_marker("dependency"):
                names = mark.kwargs.get("depends") or ()
                found[test].update(self.named(names, item, mark.kwargs.get("scope", "module")))
        for test, node in self._possible_callers():
            # One entry stands for all named tests of the scope, so that the result grows linearly with the suite.
            every_named_test = f"{node.nodeid}::<named tests>"
            found[test].add(every_named_test)
            if every_named_test not in found:
                found[every_named_test] = {named for tests in self._names[node].values() for named in tests}
        return found

    def _possible_callers(self) -> Iterator[tuple[str, Any]]:
        """Yield each test that may call `depends()`, with the scope that it is likely to search."""
        importers = self._importers()
        test_modules = {getattr(item, "module", None) for item in self._tests.values()}
        is_in_shared_code = bool(importers - test_modules)
        for test, item in self._tests.items():
            has_request = "request" in getattr(item, "fixturenames", ())
            if has_request and (is_in_shared_code or getattr(item, "module", None) in importers):
                node = item.getparent(_SCOPES[_likely_scope(item)])
                if node in self._names:
                    yield test, node

    def _importers(self) -> set[ModuleType]:
        """Return the modules that have imported pytest-dependency or its function `depends`."""
        imports = {id(self._plugin), id(self._plugin.depends)}
        # Only plain modules are inspected, because a look into a lazy one would load it.
        modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
        return {
            module
            for module in modules
            if module is not self._plugin and not imports.isdisjoint(map(id, vars(module).values()))
        }


class DependencyWatch:
    """Reports each test's prerequisites when pytest-dependency checks them, and any skip that a split has caused."""

    def __init__(self, known: Dependencies, tests: Mapping[str, pytest.Item], stream: Stream) -> None:
        self._known = known
        self._stream = stream
        self._ids = {item: test for test, item in tests.items()}
        self._positions = {test: position for position, test in enumerate(tests)}
        self._running: str | None = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Generator[None, None, None]:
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
        """Write the record for one check. In a fixture that tests share, `item` is their module or class."""
        if self._running is None or item.config is not self._known.config:  # A test has started a pytest of its own.
            return
        position = self._positions[self._running]
        earlier = {}
        for name in names:
            named = self._known.named([name], item, manager.scope)
            earlier[name] = [test for test in named if self._positions[test] < position]
        unknown = [name for name in names if name not in manager.results]
        # Plain pytest skips the test too if a prerequisite did not pass, comes later or does not exist.
        others_passed = all(manager.results[name].isSuccess() for name in names if name in manager.results)
        absent = []
        if skipped and others_passed and all(earlier[name] for name in unknown):
            absent = [test for name in unknown for test in earlier[name]]
        prerequisites = [test for tests in earlier.values() for test in tests]
        self._stream.write("depends", id=self._running, prerequisites=prerequisites, absent=absent)


class DependsMarkerWatch:
    """Reports a test with pytest-depends' marker that skipped although an earlier prerequisite did not run here."""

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
        if (test := self._ids.get(item)) is None:
            return
        self._started.add(test)
        skipped = call.when == "call" and call.excinfo and call.excinfo.errisinstance(pytest.skip.Exception)
        if not skipped or item.get_closest_marker("depends") is None:
            return
        position = self._positions[test]
        earlier = [each for each in self._prerequisites.get(test, ()) if self._positions.get(each, position) < position]
        if absent := [each for each in earlier if each not in self._started]:
            self._stream.write("depends", id=test, prerequisites=earlier, absent=absent)


def _default_name(item: pytest.Item, scope: str) -> str:
    parts_left_out = {"module": 1, "class": 2}.get(scope, 0)
    return item.nodeid.split("::", parts_left_out)[-1]


def _likely_scope(item: pytest.Item) -> str:
    """Return the widest scope that the test's own code mentions."""
    function: Any = getattr(item, "function", None)
    code = getattr(inspect.unwrap(function), "__code__", None)
    constants = code.co_consts if code else ()
    return next((scope for scope in ("session", "package") if scope in constants), "module")
