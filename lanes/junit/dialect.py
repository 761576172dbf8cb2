"""What a `testcase` element means, whoever wrote it."""

from xml.etree.ElementTree import Element

from lanes.junit.markup import ID, uncoloured
from lanes.results import Case, Status

_RESULT_TAGS = {"error": "error", "failed": "failure", "skipped": "skipped"}
FLAKY_TAGS = ("flakyFailure", "flakyError")
_SKIPPED_STATUS = ("notrun", "disabled", "skipped")
_SKIPPED_RESULT = ("skipped", "suppressed")
_MAX_SECONDS = 1e9


def verdict(case: Element) -> tuple[Status, bool]:
    """Its status, and whether it is flaky."""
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
    """Whether a skipped case did execute: pytest and unittest-xml-reporting write an expected failure as a skip."""
    skipped = case.find("skipped")
    if skipped is None or "xfail" not in skipped.get("type", "").lower():
        return False
    return not skipped.get("message", "").startswith("[NOTRUN]")  # xfail(run=False)


def seconds_of(time: str | None) -> float | None:
    """Beside a dot, commas group thousands; a lone comma is a decimal point. None where the time is unknown."""
    if not time:
        return None
    if "," in time:
        time = time.replace(",", "" if "." in time else ".")
    try:
        seconds = float(time)
    except ValueError:
        return None
    return seconds if 0 <= seconds < _MAX_SECONDS else None


def whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 10 else None


def to_case(element: Element) -> Case:
    status, flaky = verdict(element)
    case = Case(
        classname=element.get("classname", ""),
        name=element.get("name", ""),
        status=status,
        flaky=flaky,
        expected_failure=status == "skipped" and is_expected_failure(element),
        seconds=seconds_of(element.get("time")),
        id=element.get(ID, ""),
    )
    located = element
    if len(element):
        wanted = FLAKY_TAGS if flaky else (_RESULT_TAGS.get(status),)
        results = [child for child in element if child.tag in wanted]
        case.details = _text(results)
        case.output = _text([child for child in element if child.tag in ("system-out", "system-err")])
        if results:
            case.message = uncoloured(results[0].get("message", ""))
            if "file" not in element.attrib and "file" in results[0].attrib:
                located = results[0]
    case.file = located.get("file", "")
    case.line = whole_number(located.get("line"))
    return case


def _text(elements: list[Element]) -> str:
    texts = ("".join(element.itertext()) for element in elements)
    return uncoloured("\n".join(text for text in texts if text.strip()))
