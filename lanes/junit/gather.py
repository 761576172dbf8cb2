"""Turns JUnit files of any dialect into one job's `junit.xml`, dropping nothing."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from lanes.junit.dialect import seconds_of, to_case, verdict
from lanes.junit.document import Document, Summary, writing
from lanes.junit.markup import attributes, decimal, escape, labelled
from lanes.junit.reader import cases
from lanes.junit.stream import NAMESPACE_MARK, Unreadable, parts
from lanes.results import Case, Counts
from lanes.words import count

Mask = Callable[[str], str]

_RECOUNTED = ("tests", "failures", "errors", "skipped", "time")


def gather(
    sources: Mapping[str, Path],
    target: Path,
    *,
    job: str,
    label: str,
    mask: Mask | None,
    failed_before: Sequence[Path] = (),
) -> Summary:
    """`sources` are keyed by the names that users know them by. An unreadable one leaves no trace in `target`."""
    summary = Summary()
    earlier = _failures(failed_before)
    with writing(target) as document:
        for name, path in sources.items():
            Copier(document, summary, name, job=job, label=label, mask=mask, earlier=earlier).copy(path)
    summary.counts = document.counts
    return summary


def _failures(paths: Sequence[Path]) -> dict[tuple[str, str], Case]:
    failures = {}
    for path in paths:
        with suppress(Unreadable):  # that attempt wrote no report
            failures |= {(case.classname, case.name): case for case in cases(path) if case.status in _RED}
    return failures


_RED = ("failed", "error")


class Copier:
    """Copies one file into a document, as top-level suites."""

    def __init__(
        self,
        document: Document,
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
        self._name = mask(name) if mask else name
        self._job = job
        self._label = label
        self._earlier = earlier
        self._root = Element("testsuites")
        self._depth = 0  # of the file's suites, below a `testsuites` root
        self._in_stand_in = False  # the suite that holds what the file has directly under its root
        self._claimed = 0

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

    def _copy_parts(self, path: Path) -> None:
        stream = parts(path)
        for kind, element in stream:
            if kind == "start":
                self._start(element)
            elif kind == "end":
                self._end(element)
            else:
                if not self._depth and not self._in_stand_in:
                    self._document.start_suite(self._top_level({"name": self._root.get("name", "")}))
                    self._in_stand_in = True
                if self._mask:
                    _mask_tree(element, self._mask)
                if kind == "case":
                    self._add_case(element)
                else:
                    self._document.add_other(_markup(element) + "\n")

    def _start(self, suite: Element) -> None:
        if self._mask:
            _mask_attributes(suite, self._mask)
        if not self._depth:
            self._end_stand_in()
            if suite.tag == "testsuites":
                self._root = suite
                return
            self._claimed += _claim(suite)
        values = {name: value for name, value in suite.items() if name not in _RECOUNTED}
        values = _with_prefixes(values) if self._depth else self._top_level(values)
        self._document.start_suite(values, seconds_of(suite.get("time")))
        self._depth += 1

    def _end(self, suite: Element) -> None:
        if self._depth:
            self._document.end_suite()
            self._depth -= 1
        else:
            self._end_stand_in()
            self._claimed = max(self._claimed, _claim(suite))

    def _end_stand_in(self) -> None:
        if self._in_stand_in:
            self._document.end_suite()
            self._in_stand_in = False

    def _top_level(self, values: dict[str, str]) -> dict[str, str]:
        """The root does not survive a merge, so its attributes move to its suites."""
        name = ": ".join(part for part in (self._job, values.get("name")) if part) or self._name
        values = {"name": name, **values, "lanes-source": values.get("lanes-source", self._name)} | {"name": name}
        for key, value in self._root.items():
            if key not in _RECOUNTED:
                values.setdefault(key if NAMESPACE_MARK in key else f"root-{key}", value)
        return _with_prefixes(values)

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
        if status == "passed":
            if self._earlier and (
                failure := self._earlier.pop((case.get("classname", ""), case.get("name", "")), None)
            ):
                SubElement(case, "flakyFailure", message=failure.message).text = failure.details
                flaky = True
        elif status != "skipped":
            self._summary.remember(to_case(case))
        elif case.find("skipped") is None:
            SubElement(case, "skipped")  # most readers overlook a skip that is only an attribute
        self._document.add_case(_markup(case) + "\n", status, flaky, seconds)

    def _check_claim(self, before: Counts) -> None:
        held = self._document.counts.total - before.total
        if self._claimed > held:
            self._summary.warnings.append(f"{self._name} claims {count(self._claimed, 'test')} but holds {held:,}.")


def _claim(suite: Element) -> int:
    tests = suite.get("tests", "")
    return int(tests) if tests.isdecimal() and len(tests) < 10 else 0


def _mask_attributes(element: Element, mask: Mask) -> None:
    element.attrib = {name: mask(value) for name, value in element.items()}


def _mask_tree(tree: Element, mask: Mask) -> None:
    for element in tree.iter():
        _mask_attributes(element, mask)
        element.text = element.text and mask(element.text)
        element.tail = element.tail and mask(element.tail)


def _markup(element: Element) -> str:
    tag, values = element.tag, element.attrib
    if NAMESPACE_MARK in tag or NAMESPACE_MARK in "".join(values):
        values = _with_prefixes(values)
        tag = _prefixed(tag, values)
    if not len(element) and not element.text:
        return f"<{tag}{attributes(values)}/>"
    inner = "".join([_markup(child) + escape(child.tail or "") for child in element])
    return f"<{tag}{attributes(values)}>{escape(element.text or '')}{inner}</{tag}>"


def _with_prefixes(values: Mapping[str, str]) -> dict[str, str]:
    declared: dict[str, str] = {}
    return {_prefixed(name, declared): value for name, value in values.items()} | declared


def _prefixed(name: str, declared: dict[str, str]) -> str:
    """Each element declares the namespaces that it uses, because it may leave the element that declared them."""
    if NAMESPACE_MARK not in name:
        return name
    uri, name, prefix, *_ = (*name.split(NAMESPACE_MARK), "default")
    declared[f"xmlns:{prefix}"] = uri
    return f"{prefix}:{name}"
