"""Interprets a `testcase` element, whichever tool wrote it."""

from xml.etree.ElementTree import Element

from lanes.junit.markup import ID, REUSED, uncoloured
from lanes.results import Case, Status

_RESULT_TAGS = {"error": "error", "failed": "failure", "skipped": "skipped"}
FLAKY_TAGS = ("flakyFailure", "flakyError")
_SKIPPED_STATUS = ("notrun", "disabled", "skipped")
_SKIPPED_RESULT = ("skipped", "suppressed")
_MAX_SECONDS = 1e9


def case_status(case: Element) -> tuple[Status, bool]:
    """Return the status of a `testcase` element, and whether the test passed only on a retry."""
    flaky = False
    if len(case):
        tags = {child.tag for child in case}
        if "error" in tags:
            return "error", False
        if "failure" in tags:
            return "failed", False
        if "skipped" in tags:
            return "skipped", False
        flaky = not tags.isdisjoint(FLAKY_TAGS)
    if case.get("status") in _SKIPPED_STATUS or case.get("result") in _SKIPPED_RESULT:
        return "skipped", False
    return "passed", flaky


def is_expected_failure(case: Element) -> bool:
    """Return whether a case that is written as skipped really ran, and failed as expected.

    pytest and unittest-xml-reporting both write an expected failure as a skip.
    """
    skipped = case.find("skipped")
    if skipped is None or "xfail" not in skipped.get("type", "").lower():
        return False
    return not skipped.get("message", "").startswith("[NOTRUN]")  # pytest writes this for `xfail(run=False)`.


def is_reused(case: Element) -> bool:
    """Return whether `--changed` took the case's result from an earlier run."""
    return case.get(REUSED) == "true"


def parse_seconds(time: str | None) -> float | None:
    """Return a `time` attribute in seconds, or None if it is missing or is no plausible number.

    Tools write it in their locale: `1,234.5` has a thousands separator, and `1,5` a decimal comma.
    """
    if not time:
        return None
    if "," in time:
        comma_stands_for = "" if "." in time else "."
        time = time.replace(",", comma_stands_for)
    try:
        seconds = float(time)
    except ValueError:
        return None
    return seconds if 0 <= seconds < _MAX_SECONDS else None


def parse_count(text: str | None) -> int | None:
    """Return an attribute's value as an integer, or None unless it consists of one to nine digits."""
    if text and text.isdecimal() and len(text) < 10:
        return int(text)
    return None


def to_case(element: Element) -> Case:
    """Convert a `testcase` element to a `Case`."""
    status, flaky = case_status(element)
    case = Case(
        classname=element.get("classname", ""),
        name=element.get("name", ""),
        status=status,
        flaky=flaky,
        expected_failure=status == "skipped" and is_expected_failure(element),
        reused=is_reused(element),
        seconds=parse_seconds(element.get("time")),
        id=element.get(ID, ""),
    )
    located = element
    if len(element):
        result_tags = FLAKY_TAGS if flaky else (_RESULT_TAGS.get(status),)
        results = [child for child in element if child.tag in result_tags]
        case.details = _joined_text(results)
        case.output = _joined_text([child for child in element if child.tag in ("system-out", "system-err")])
        if results:
            case.message = uncoloured(results[0].get("message", ""))
            # Some tools put the file and line on the `failure` element, and not on the case.
            if "file" not in element.attrib and "file" in results[0].attrib:
                located = results[0]
    case.file = located.get("file", "")
    case.line = parse_count(located.get("line"))
    return case


def _joined_text(elements: list[Element]) -> str:
    """Return the text of all the elements, one after another, without colour codes."""
    texts = ("".join(element.itertext()) for element in elements)
    return uncoloured("\n".join(text for text in texts if text.strip()))
