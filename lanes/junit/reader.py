"""Reads the test cases of a JUnit file."""

from collections.abc import Callable, Iterator
from pathlib import Path

from lanes.junit.dialect import to_case
from lanes.junit.failure_claims import FailureClaims
from lanes.junit.stream_parser import Unreadable, stream_elements
from lanes.results import Case

__all__ = ["Unreadable", "read_cases"]


def read_cases(
    path: Path, text_filter: Callable[[str], str] = str, claims: FailureClaims | None = None
) -> Iterator[Case]:
    """Yield the cases of a JUnit file in their order.

    Each chunk of the file's text passes through `text_filter` before it is parsed. Every element is also passed to
    `claims`, which looks for failures that no case shows. The file is read as a stream, so `Unreadable` may be raised
    after some cases have been yielded.
    """
    claims = claims or FailureClaims()
    files = [""]  # The `file` of each open suite. Cypress and others name a case's file only on its suite.
    for kind, element in stream_elements(path, text_filter):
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
