"""Rewrites one JUnit file of any dialect into the one that every reader counts right, dropping nothing."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from lanes.junit.dialect import is_expected_failure, seconds_of, to_case, verdict, whole_number
from lanes.junit.elements import Mask, markup, mask_attributes, mask_tree
from lanes.junit.failure_claims import FailureClaims
from lanes.junit.markup import NAMESPACE_MARK, decimal, labelled, legal_xml_text
from lanes.junit.stream_parser import Unreadable, parts
from lanes.junit.writer import MAX_FAILURES, ROOT_NAME, JUnitWriter, Summary
from lanes.results import Case, Counts
from lanes.text import count

_RECOUNTED = ("tests", "failures", "errors", "skipped", "time")


class Normalizer:
    """Copies one file into a document, as top-level suites."""

    def __init__(
        self,
        document: JUnitWriter,
        summary: Summary,
        name: str,
        *,
        job: str,
        label: str = "",
        mask: Mask | None = None,
        earlier: dict[tuple[str, str], Case] | None = None,
    ) -> None:
        self._document = document
        self._summary = summary
        self._mask = mask
        self._name = legal_xml_text(mask(name) if mask else name)
        self._job = job
        self._label = label
        self._earlier = earlier
        self._root = Element("testsuites")
        self._depth = 0  # of the file's suites, below a `testsuites` root
        self._in_stand_in = False  # the suite that holds what the file has directly under its root
        self._claimed = 0
        self._failure_claims = FailureClaims()

    def copy(self, path: Path) -> None:
        before, failures = self._document.counts, len(self._summary.failures)
        try:
            with self._document.all_or_nothing():
                self._copy_parts(path)
        except Unreadable as error:
            del self._summary.failures[failures:]
            message = str(Unreadable(self._name, error.cause))
            self._summary.unreadable.append(self._mask(message) if self._mask else message)
        else:
            self._check_claim(before)
            self._summary.unshown_failures += self._failure_claims.sentences(self._name)

    def _copy_parts(self, path: Path) -> None:
        for kind, element in parts(path):
            if kind == "start":
                self._start(element)
            elif kind == "end":
                self._end(element)
            else:
                if not self._depth and not self._in_stand_in:
                    self._document.start_suite(self._top_level({"name": self._root.get("name", "")}))
                    self._in_stand_in = True
                if self._mask:
                    mask_tree(element, self._mask)
                if kind == "case":
                    self._add_case(element)
                else:
                    self._failure_claims.add_other(element)
                    self._document.add_other(markup(element) + "\n")

    def _start(self, suite: Element) -> None:
        if self._mask:
            mask_attributes(suite, self._mask)
        self._failure_claims.start_suite(suite)
        if not self._depth:
            self._end_stand_in()
            if suite.tag == "testsuites":
                self._root = suite
                return
            self._claimed += whole_number(suite.get("tests")) or 0
        values = {name: value for name, value in suite.items() if name not in _RECOUNTED}
        self._document.start_suite(values if self._depth else self._top_level(values), seconds_of(suite.get("time")))
        self._depth += 1

    def _end(self, suite: Element) -> None:
        self._failure_claims.end_suite(suite)
        if self._depth:
            self._document.end_suite()
            self._depth -= 1
        else:
            self._end_stand_in()
            self._claimed = max(self._claimed, whole_number(suite.get("tests")) or 0)

    def _end_stand_in(self) -> None:
        if self._in_stand_in:
            self._document.end_suite()
            self._in_stand_in = False

    def _top_level(self, values: dict[str, str]) -> dict[str, str]:
        """The root does not survive a merge, so its attributes move to its suites."""
        name = ": ".join(part for part in (self._job, values.get("name")) if part) or self._name
        values["name"] = name
        values.setdefault("lanes-source", self._name)
        for key, value in self._root.items():
            if key not in _RECOUNTED and (key, value) != ("name", ROOT_NAME):
                values.setdefault(key if NAMESPACE_MARK in key else f"root-{key}", value)
        return values

    def _add_case(self, case: Element) -> None:
        values = case.attrib
        if self._label:
            values["name"] = labelled(values.get("name", ""), self._label)
        time = values.get("time")
        seconds = seconds_of(time)
        if time is not None:
            if seconds is None:
                values["unreadable-time"] = values.pop("time")
            elif "," in time:
                values["time"] = decimal(seconds)
        status, flaky = verdict(case)
        self._failure_claims.add_case(case, status)
        if status == "passed":
            if self._earlier and (
                failure := self._earlier.pop((case.get("classname", ""), case.get("name", "")), None)
            ):
                SubElement(case, "flakyFailure", message=failure.message).text = failure.details
                flaky = True
        elif status != "skipped":
            if len(self._summary.failures) < MAX_FAILURES:
                self._summary.remember(to_case(case))
        elif case.find("skipped") is None:
            SubElement(case, "skipped")  # most readers overlook a skip that is only an attribute
        expected_failure = status == "skipped" and is_expected_failure(case)
        self._document.add_case(markup(case) + "\n", status, flaky, seconds, expected_failure)

    def _check_claim(self, before: Counts) -> None:
        held = self._document.counts.total - before.total
        if self._claimed > held:
            self._summary.warnings.append(f"{self._name} claims {count(self._claimed, 'test')} but holds {held:,}.")
