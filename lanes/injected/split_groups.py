"""Works out which tests a split has to keep together.

The pytest plugin selects by this, and Lanes audits by it. A result never depends on the order of the tests.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class DeclaredGroups(NamedTuple):
    """What the tests themselves say about running together."""

    groups: Sequence[Sequence[str]] = ()
    # For each test, those that have to run before it. An entry may also name a set of tests that is a key itself.
    prerequisites: Mapping[str, Sequence[str]] = {}


NO_GROUPS = DeclaredGroups()


def file_of(test: str) -> str:
    """Return the part of an id that all tests of its file share. Where the id names no file, that is its package."""
    if "::" in test:
        return test.partition("::")[0]
    if "/" in test:
        return re.split(r"[#\[:]", test, maxsplit=1)[0]
    package = re.match(r"(?:[a-z_]\w*\.)+", test)
    return package[0] if package else class_of(test)


def class_of(test: str) -> str:
    """Return the part of an id that all tests of its outermost class share. Without a class, that is its file."""
    if "::" in test:
        file, _, names = test.partition("::")
        outermost, is_in_class, _ = names.partition("[")[0].partition("::")
        return f"{file}::{outermost}" if is_in_class else file
    if "/" in test:
        return file_of(test)
    name = re.split(r"[\[( ]", test, maxsplit=1)[0]
    through_class = re.match(r"(?:[a-z_]\w*\.)*[A-Z]\w*", name)
    return through_class[0] if through_class else re.sub(r"[.#][^.#]*$", "", name)


_GROUP_BY = {"class": class_of, "file": file_of}


def find_groups(tests: Iterable[str], declared: DeclaredGroups, group_by: str) -> dict[str, str]:
    """Return a key for each test that may be bound to others. Tests with the same key stay together."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parents.setdefault(name, name)) != name:
            parents[name] = parents[parent]
            name = parents[parent]
        return name

    def join(first: str, others: Iterable[str]) -> None:
        for other in others:
            parents[root(other)] = root(first)

    for group in declared.groups:
        join(group[0], group)
    for test, prerequisites in declared.prerequisites.items():
        join(test, prerequisites)
    if key_of := _GROUP_BY.get(group_by):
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
    found: set[str] = set()
    pending = list(tests)
    while pending:
        new = set(declared.prerequisites.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found
