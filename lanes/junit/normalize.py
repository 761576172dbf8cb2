"""Rewrites a JUnit file of any dialect into one that common readers count correctly, keeping all of its content."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from lanes.junit.dialect import case_status, is_expected_failure, is_reused, parse_count, parse_seconds, to_case
from lanes.junit.elements import Mask, mask_attributes, mask_tree, to_xml
from lanes.junit.failure_claims import FailureClaims
from lanes.junit.markup import NAMESPACE_MARK, format_seconds, labelled, legal_xml_text
from lanes.junit.stream_parser import Unreadable, stream_elements
from lanes.junit.writer import ROOT_NAME, JUnitWriter, Summary
from lanes.results import Case, Counts
from lanes.text import count

_RECOUNTED = ("tests", "failures", "errors", "skipped", "time")


class Normalizer:
    """Copies the suites of one JUnit file into a `JUnitWriter`, and records what it finds in a `Summary`."""

    def __init__(
        self,
        writer: JUnitWriter,
        summary: Summary,
        name: str,
        *,
        job: str,
        label: str = "",
        mask: Mask | None = None,
        earlier: dict[tuple[str, str], Case] | None = None,
    ) -> None:
        self._writer = writer
        self._summary = summary
        self._mask = mask
        self._name = legal_xml_text(mask(name) if mask else name)
        self._job = job
        self._label = label
        self._earlier_failures = earlier
        self._root = Element("testsuites")
        self._depth = 0  # How many of the file's suites are open, not counting a `testsuites` root.
        # Cases that stand directly under the file's root are put into a suite that the file does not have.
        self._in_implicit_suite = False
        self._claimed_tests = 0
        self._failure_claims = FailureClaims()
        self._found = Summary()  # The file's failed and flaky cases count only if all of it is readable.

    def copy(self, path: Path) -> None:
        """Copy the file. If it turns out to be unreadable, undo the copy and name the file in the summary."""
        counts_before = self._writer.counts
        try:
            with self._writer.all_or_nothing():
                self._copy_elements(path)
        except Unreadable as error:
            message = str(Unreadable(self._name, error.cause))
            self._summary.unreadable.append(self._mask(message) if self._mask else message)
        else:
            self._summary.add_cases_of(self._found)
            self._warn_of_missing_cases(counts_before)
            self._summary.unshown_failures += self._failure_claims.sentences(self._name)

    def _copy_elements(self, path: Path) -> None:
        for kind, element in stream_elements(path):
            if kind == "start":
                self._start(element)
            elif kind == "end":
                self._end(element)
            else:
                if not self._depth and not self._in_implicit_suite:
                    self._writer.start_suite(self._top_level_attributes({"name": self._root.get("name", "")}))
                    self._in_implicit_suite = True
                if self._mask:
                    mask_tree(element, self._mask)
                if kind == "case":
                    self._add_case(element)
                else:
                    self._failure_claims.add_other(element)
                    self._writer.add_other(to_xml(element) + "\n")

    def _start(self, suite: Element) -> None:
        """Begin a suite in the output. A `testsuites` root is not copied; only its attributes are kept."""
        if self._mask:
            mask_attributes(suite, self._mask)
        self._failure_claims.start_suite(suite)
        if not self._depth:
            self._end_implicit_suite()
            if suite.tag == "testsuites":
                self._root = suite
                return
            self._claimed_tests += parse_count(suite.get("tests")) or 0
        values = {name: value for name, value in suite.items() if name not in _RECOUNTED}
        if not self._depth:
            values = self._top_level_attributes(values)
        self._writer.start_suite(values, parse_seconds(suite.get("time")))
        self._depth += 1

    def _end(self, suite: Element) -> None:
        self._failure_claims.end_suite(suite)
        if self._depth:
            self._writer.end_suite()
            self._depth -= 1
        else:
            self._end_implicit_suite()
            self._claimed_tests = max(self._claimed_tests, parse_count(suite.get("tests")) or 0)

    def _end_implicit_suite(self) -> None:
        if self._in_implicit_suite:
            self._writer.end_suite()
            self._in_implicit_suite = False

    def _top_level_attributes(self, values: dict[str, str]) -> dict[str, str]:
        """Return a top-level suite's attributes, with the job's name and the source file added.

        The attributes of the file's root are added too, because the output has a root of its own.
        """
        name = ": ".join(part for part in (self._job, values.get("name")) if part) or self._name
        values["name"] = name
        values.setdefault("lanes-source", self._name)
        for key, value in self._root.items():
            if key not in _RECOUNTED and (key, value) != ("name", ROOT_NAME):
                moved_key = key if NAMESPACE_MARK in key else f"root-{key}"
                values.setdefault(moved_key, value)
        return values

    def _add_case(self, case: Element) -> None:
        """Copy one case: add the job's label to its name, normalize its `time`, and mark a pass on a retry as flaky."""
        values = case.attrib
        if self._label:
            values["name"] = labelled(values.get("name", ""), self._label)
        time = values.get("time")
        seconds = parse_seconds(time)
        if time is not None:
            if seconds is None:
                values["unreadable-time"] = values.pop("time")
            elif "," in time:
                values["time"] = format_seconds(seconds)
        status, flaky = case_status(case)
        self._failure_claims.add_case(case, status)
        if status == "passed":
            if self._earlier_failures:
                failure = self._earlier_failures.pop((case.get("classname", ""), case.get("name", "")), None)
                if failure:
                    SubElement(case, "flakyFailure", message=failure.message).text = failure.details
                    flaky = True
            if flaky:
                self._found.add_case(to_case(case))
        elif status != "skipped":
            self._found.add_case(to_case(case))
        elif case.find("skipped") is None:
            SubElement(case, "skipped")  # Most readers overlook a skip that is only an attribute.
        expected_failure = status == "skipped" and is_expected_failure(case)
        self._writer.add_case(to_xml(case) + "\n", status, flaky, seconds, expected_failure, is_reused(case))

    def _warn_of_missing_cases(self, before: Counts) -> None:
        """Add a warning if the file's `tests` attributes claim more cases than it holds."""
        held = self._writer.counts.total - before.total
        if self._claimed_tests > held:
            self._summary.warnings.append(
                f"{self._name} claims {count(self._claimed_tests, 'test')} but holds {held:,}."
            )
