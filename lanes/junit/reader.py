"""The cases of a JUnit file."""

from collections.abc import Callable, Iterator
from pathlib import Path

from lanes.junit.dialect import to_case
from lanes.junit.failure_claims import FailureClaims
from lanes.junit.stream_parser import Unreadable, parts
from lanes.results import Case

__all__ = ["Unreadable", "read_cases"]


def read_cases(path: Path, sieve: Callable[[str], str] = str, claims: FailureClaims | None = None) -> Iterator[Case]:
    """Yield the cases in the file's order, and show the file to `claims`.

    `Unreadable` may come after the first cases, where the fault is further on.
    """
    claims = claims or FailureClaims()
    files = [""]  # Cypress and others name the file on the suite alone
    for kind, element in parts(path, sieve):
        if kind == "case":
            case = to_case(element)
            case.file = case.file or files[-1]
            claims.add_case(element, case.status)
            yield case
        elif kind == "start":
            files.append(element.get("file", files[-1]))
            claims.start_suite(element)
        elif kind == "end":
            files.pop()
            claims.end_suite(element)
        else:
            claims.add_other(element)
