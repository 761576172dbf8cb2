"""Finds the tests that must share a process, from the markers of pytest-xdist, pytest-order and pytest-depends."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pytest

from .grouping import DeclaredGroups, class_of, file_of
from .pytest_dependencies import Dependencies

MarkedTests = dict[str, list[pytest.Mark]]


def marked_tests(tests: Mapping[str, pytest.Item]) -> MarkedTests:
    """Return the markers of each test that has any besides `parametrize`, closest first.

    This is `iter_markers` for a whole suite. It is far quicker, because it looks at each class and module only once.
    """
    inherited: dict[object, list[pytest.Mark]] = {}
    marked = {}
    for test, item in tests.items():
        parent: Any = item.parent
        if parent not in inherited:
            inherited[parent] = [mark for mark in parent.iter_markers() if mark.name != "parametrize"]
        marks = inherited[parent]
        if item.own_markers:
            marks = [mark for mark in item.own_markers if mark.name != "parametrize"] + marks
        if marks:
            marked[test] = marks
    return marked


def declared_groups(
    config: pytest.Config, tests: Mapping[str, pytest.Item], marked: MarkedTests, dependencies: Dependencies
) -> DeclaredGroups:
    """Return the groups and prerequisites that the tests declare, sorted so that every process gets the same."""
    groups: dict[tuple[str, str], set[str]] = defaultdict(set)
    prerequisites: dict[str, set[str]] = defaultdict(set, dependencies.prerequisites())
    labels = _Labels(tests)
    index_prefix = config.getoption("order_marker_prefix", None)
    for test, marks in marked.items():
        item = tests[test]
        for mark in marks:
            if mark.name == "xdist_group":
                groups["xdist", _xdist_group_name(mark)].add(test)
            elif mark.name == "depends":
                prerequisites[test].update(labels.find(mark.kwargs.get("on"), item))
            elif mark.name == "order":
                if mark.args or mark.kwargs.get("index") is not None:
                    groups["order", _order_scope(config, test)].add(test)
                prerequisites[test].update(labels.find(mark.kwargs.get("after"), item))
                for later in labels.find(mark.kwargs.get("before"), item):
                    prerequisites[later].add(test)
            elif index_prefix and re.fullmatch(rf"{re.escape(index_prefix)}\d+", mark.name):
                groups["order", _order_scope(config, test)].add(test)
    return DeclaredGroups(
        groups=sorted(sorted(group) for group in groups.values() if len(group) > 1),
        prerequisites={test: sorted(needed) for test, needed in sorted(prerequisites.items()) if needed},
    )


def _xdist_group_name(mark: pytest.Mark) -> str:
    if mark.args:
        return str(mark.args[0])
    return str(mark.kwargs.get("name", "default"))


def _order_scope(config: pytest.Config, test: str) -> str:
    """Return the name of the class, module or folder within which pytest-order sorts this test by its index.

    The name is empty if pytest-order sorts the whole session together.
    """
    scope = config.getoption("order_scope", None)
    if scope == "class":
        return class_of(test)
    if scope == "module":
        return file_of(test)
    level = config.getoption("order_scope_level", None) or 0
    return "/".join(file_of(test).split("/")[:level])


def _as_list(value: Any) -> list[str]:
    """Return the labels in a marker's argument, which may be one label, several or none."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, (list, tuple)):
        return list(map(str, value))
    return []


class _Labels:
    """Finds the tests that a marker names, such as `test_a`, `TestB` or `other.py::TestB::test_c[1]`."""

    def __init__(self, tests: Mapping[str, pytest.Item]) -> None:
        self._tests = tests
        self._by_name: dict[str, list[str]] = {}

    def find(self, labels: object, item: pytest.Item) -> Iterator[str]:
        """Yield the tests that the labels name. A label may be relative to the folder, file or class of `item`."""
        for label in _as_list(labels):
            if not self._by_name:  # Most suites have no label, and need no index.
                self._build_index()
            yield from self._by_name.get(label, ())
            for separator in re.finditer("/|::", item.nodeid):
                shared_start = item.nodeid[: separator.end()]
                yield from self._by_name.get(shared_start + label, ())

    def _build_index(self) -> None:
        """Index each test under its id with and without parameters, its parents' ids, and any name in its marker."""
        for test, item in self._tests.items():
            names = {node.nodeid for node in item.listchain()}
            names.add(item.nodeid.partition("[")[0])
            for mark in item.iter_markers("depends"):
                names.update(_as_list(mark.kwargs.get("name")))
            for name in names:
                self._by_name.setdefault(name, []).append(test)
