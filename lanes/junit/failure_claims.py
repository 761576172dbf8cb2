"""Finds signs of failure in a JUnit file that no case shows as a `failure` or an `error` element.

Such a sign, for example `failures="1"` on a suite or `status="failed"` on a case, is called a claim here.
"""

import re
from xml.etree.ElementTree import Element

from msgspec import Struct

from lanes.junit.dialect import FLAKY_TAGS
from lanes.junit.markup import ID, NAMESPACE_MARK
from lanes.results import Status

# All of these are compared in lower case, and without "-" and "_".
_FAILURE_WORDS = frozenset(
    {"fail", "failed", "failure", "error", "errored", "broken", "crashed", "aborted", "timedout", "unexpectedsuccess"}
)
_FAILURE_TAGS = _FAILURE_WORDS | {"rerunfailure", "rerunerror", "exception", "timeout"}
_COUNT_NAMES = frozenset({"failures", "errors", "fails", "failedtests", "testsfailed", "unexpectedsuccesses"})
_STATUS_NAMES = frozenset({"status", "result", "outcome", "state", "verdict"})
_SUCCESS_NAMES = frozenset({"success", "successful", "passed"})
_NOTHING = frozenset({"", "false", "no", "none", "null", "nil", "n/a"})

# These hold the tests' own data, where a word such as "error" claims nothing.
_DATA_TAGS = frozenset({"properties", "property", "system-out", "system-err", "skipped", *FLAKY_TAGS})
_PLAIN_ATTRIBUTES = frozenset({"classname", "name", "time", "file", "line", ID})


class _OpenSuite(Struct):
    """The stated and the actual failures so far of a `testsuite` element whose end tag has not been read yet."""

    claims: dict[str, int]  # Each attribute that claims failures, as it is written, with their number.
    failed_cases: int = 0
    flaky_attempts: int = 0
    reported: bool = False  # A claim below it has been reported already.


class FailureClaims:
    """Finds the failures that one JUnit file claims, but that no case in it shows.

    An example is `failures="1"` on a suite whose cases all passed. Give this object the file's suites and cases in
    order; `unshown` then describes each such claim.
    """

    def __init__(self) -> None:
        self.unshown: list[str] = []
        self._suites: list[_OpenSuite] = []

    def start_suite(self, suite: Element) -> None:
        """Record the failures that a suite's attributes claim."""
        self._suites.append(_OpenSuite(_claims_in_attributes(suite)))

    def end_suite(self, suite: Element) -> None:
        """Report a suite that states failures although none of its cases failed, and add its counts to its parent's."""
        ended = self._suites.pop()
        # Surefire may count the failed attempts of a flaky test, which its cases do show.
        if not (ended.failed_cases or ended.reported) and sum(ended.claims.values()) > ended.flaky_attempts:
            self.unshown.append(f"{' '.join(ended.claims)} on {_describe(suite)}")
            ended.reported = True
        if self._suites:
            parent = self._suites[-1]
            parent.failed_cases += ended.failed_cases
            parent.flaky_attempts += ended.flaky_attempts
            parent.reported |= ended.reported

    def add_case(self, case: Element, status: Status) -> None:
        """Count a failed case, or look for a claim of failure inside one that passed or was skipped."""
        if status in ("failed", "error"):
            self._suites[-1].failed_cases += 1
        elif len(case) or not _PLAIN_ATTRIBUTES.issuperset(case.attrib):
            self._suites[-1].flaky_attempts += sum(child.tag in FLAKY_TAGS for child in case)
            self.add_other(case)

    def add_other(self, element: Element) -> None:
        """Look for a claim of failure inside an element that is neither a suite nor a failed case."""
        if claim := _claim_within(element):
            self.unshown.append(f"{claim} in {_describe(element)}")
            self._suites[-1].reported = True

    def sentences(self, file_name: str) -> list[str]:
        """Return a list with one sentence about the file's first failure that no case shows, or an empty list."""
        if not self.unshown:
            return []
        return [f"{file_name} claims a failure that none of its test cases shows: {self.unshown[0]}"]


def _claim_within(element: Element) -> str:
    """Return the first tag or attribute in or below the element that indicates a failure, or an empty string.

    Examples are `<crashed>` and `status="failed"`.
    """
    if element.tag in _DATA_TAGS:
        return ""
    name = _normalized(element.tag)
    if name in _FAILURE_TAGS and (element.text or "").strip().lower() not in ("0", "false"):
        return f"<{_local(element.tag)}>"
    if _failures_claimed(name, element.text or ""):
        return f"<{_local(element.tag)}>"
    for claim in _claims_in_attributes(element):
        return claim
    for child in element:
        if claim := _claim_within(child):
            return claim
    return ""


def _claims_in_attributes(element: Element) -> dict[str, int]:
    """Return each attribute that claims failures, as it is written, with the number that it claims."""
    claims = {}
    for name, value in element.items():
        if name in _PLAIN_ATTRIBUTES:
            continue
        number = _failures_claimed(_normalized(name), value)
        if number:
            claims[f'{_local(name)}="{value[:40]}"'] = number
    return claims


def _failures_claimed(name: str, value: str) -> int:
    """Return how many failures an attribute or element indicates: 2 for `errors="2"`, and 1 for `status="failed"`."""
    if name in _STATUS_NAMES:
        return int(_normalized(value) in _FAILURE_TAGS)
    if name in _SUCCESS_NAMES:
        return int(_normalized(value) == "false")
    if name not in _COUNT_NAMES and name not in _FAILURE_WORDS:
        return 0
    if number := re.fullmatch(r"\s*(\d{1,9})(\.0*)?\s*", value):
        return int(number[1])
    return int(value.strip().lower() not in _NOTHING)


def _local(name: str) -> str:
    """Return the name without its namespace."""
    return name.split(NAMESPACE_MARK)[1] if NAMESPACE_MARK in name else name


def _normalized(word: str) -> str:
    """Return a name or value in lower case, without its namespace, hyphens and underscores."""
    return _local(word).strip().lower().replace("-", "").replace("_", "")


def _describe(element: Element) -> str:
    name = element.get("name")
    return f"{_local(element.tag)} {name!r}" if name else f"<{_local(element.tag)}>"
