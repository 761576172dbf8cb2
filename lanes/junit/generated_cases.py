"""Red and flaky cases that Lanes itself makes, built on junitparser. It is slow to import, so a green run does not."""

from collections.abc import Mapping
from typing import Any

from junitparser import Attr, Error, Failure, SystemOut, TestCase
from junitparser.xunit2 import FlakyFailure

from lanes.junit.markup import legal_xml_text
from lanes.results import Case

_RESULTS = {"failed": Failure, "error": Error, "passed": FlakyFailure}


def troubled_case(case: Case, attributes: Mapping[str, str]) -> str:
    element: Any = TestCase()  # most of its methods have no types
    for name, value in attributes.items():
        Attr(name).__set__(element, legal_xml_text(value))
    result = _RESULTS[case.status](legal_xml_text(case.message))
    result.text = legal_xml_text(case.details)
    element.append(result)
    if case.output:
        element.append(SystemOut(legal_xml_text(case.output)))
    # Written as it is, a carriage return would be read back as a line feed.
    return str(element.tostring(), "utf-8").replace("\r", "&#13;")
