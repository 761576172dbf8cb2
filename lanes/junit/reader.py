"""The cases of a JUnit file."""

from collections.abc import Callable, Iterator
from pathlib import Path

from lanes.junit.dialect import to_case
from lanes.junit.stream import Unreadable, parts
from lanes.results import Case

__all__ = ["Unreadable", "cases"]


def cases(path: Path, sieve: Callable[[str], str] = str) -> Iterator[Case]:
    """In the file's order. `Unreadable` may come after the first cases, where the fault is further on."""
    files = [""]  # Cypress and others name the file on the suite alone
    for kind, element in parts(path, sieve):
        if kind == "case":
            case = to_case(element)
            case.file = case.file or files[-1]
            yield case
        elif kind == "start":
            files.append(element.get("file", files[-1]))
        elif kind == "end":
            files.pop()
