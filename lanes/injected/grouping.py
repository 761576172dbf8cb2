"""Works out which tests must stay in one process when a suite is divided among shards and workers.

Like `partition`, this module serves both the pytest plugin and Lanes' audit. Which tests stay together never depends on
the order of the tests.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class DeclaredGroups(NamedTuple):
    """The tests that have to run in one process, according to their own markers."""

    groups: Sequence[Sequence[str]] = ()
    # Each test maps to those that have to run before it. A prerequisite may also be the name of a set of tests, which
    # is then a key that maps to the members of that set.
    prerequisites: Mapping[str, Sequence[str]] = {}


NO_GROUPS = DeclaredGroups()


def file_of(test: str) -> str:
    """Return the part of a test id that names its file, such as `tests/test_a.py`.

    For an id without a file, such as `com.example.CartTest.adds`, return its package, or else its class.
    """
    if "::" in test:
        return test.partition("::")[0]
    if "/" in test:
        return re.split(r"[#\[:]", test, maxsplit=1)[0]
    package = re.match(r"(?:[a-z_]\w*\.)+", test)
    if package:
        return package[0]
    return class_of(test)


def class_of(test: str) -> str:
    """Return the part of an id that all tests of its outermost class share. Without a class, that is its file."""
    if "::" in test:
        file, _, names = test.partition("::")
        outermost, is_in_class, _ = names.partition("[")[0].partition("::")
        return f"{file}::{outermost}" if is_in_class else file
    if "/" in test:
        return file_of(test)
    name = re.split(r"[\[( ]", test, maxsplit=1)[0]
    qualified_class = re.match(r"(?:[a-z_]\w*\.)*[A-Z]\w*", name)  # This matches `com.example.CartTest`.
    if qualified_class:
        return qualified_class[0]
    return re.sub(r"[.#][^.#]*$", "", name)  # Without a capitalised name, only the last component is dropped.


_GROUP_BY = {"class": class_of, "file": file_of}


def find_groups(tests: Iterable[str], declared: DeclaredGroups, group_by: str) -> dict[str, str]:
    """Map each test that is in a group to the group's key. Tests with the same key must run in one process.

    Groups come from the tests' markers, their prerequisites and `group_by`.

    Groups that overlap are merged, by the union-find algorithm.
    """
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        parents.setdefault(name, name)
        while parents[name] != name:
            grandparent = parents[parents[name]]
            parents[name] = grandparent  # Shortening the path keeps later look-ups quick.
            name = grandparent
        return name

    def join(first: str, others: Iterable[str]) -> None:
        for other in others:
            parents[root(other)] = root(first)

    for group in declared.groups:
        join(group[0], group)
    for test, prerequisites in declared.prerequisites.items():
        join(test, prerequisites)
    if group_by in _GROUP_BY:
        key_of = _GROUP_BY[group_by]
        first_with_key: dict[str, str] = {}
        for test in tests:
            join(first_with_key.setdefault(key_of(test), test), [test])
    return {name: root(name) for name in parents}


def with_their_groups(tests: Iterable[str], candidates: Iterable[str], group_of: Mapping[str, str]) -> list[str]:
    """Return the candidates that are among `tests`, or in a group with one of them."""
    wanted = {group_of.get(test, test) for test in tests}
    return [test for test in candidates if group_of.get(test, test) in wanted]


def prerequisites_of(tests: Iterable[str], declared: DeclaredGroups) -> set[str]:
    """Return everything that the tests need, directly or through other tests."""
    needed: set[str] = set()
    pending = list(tests)
    while pending:
        for prerequisite in declared.prerequisites.get(pending.pop(), ()):
            if prerequisite not in needed:
                needed.add(prerequisite)
                pending.append(prerequisite)
    return needed
