"""Parses a JUnit file as a stream of suites and cases.

Only one chunk of the file and its largest case are in memory at a time.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from lanes.errors import LanesError
from lanes.junit.markup import NAMESPACE_MARK
from lanes.junit.xml_input import read_chunks

MAX_DEPTH = 200

# "start" and "end" come before and after the content of each suite, and of the root. A "case" or "other" element is
# complete, and has no suite or case inside it.
ParseEvent = tuple[Literal["start", "end", "case", "other"], Element]

_SUITES = ("testsuite", "testsuites")
_CUT_SHORT = {
    expat.errors.codes[message]
    for message in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}


class Unreadable(LanesError):
    """A file could not be read as JUnit XML. `cause` says why, without the file's name."""

    def __init__(self, name: Path | str, cause: str) -> None:
        super().__init__(f"{name} is not a readable JUnit file: {cause}.")
        self.cause = cause


class _UnsupportedFile(Exception):
    """The file is empty, is not JUnit, declares an entity, or is nested too deeply. The message says which."""


def stream_elements(path: Path, text_filter: Callable[[str], str] = str) -> Iterator[ParseEvent]:
    """Yield the suites, cases and other elements of a JUnit file in order, or raise `Unreadable`.

    Each chunk of text passes through `text_filter` before it is parsed, so a caller can drop what it does not need.
    """
    try:
        yield from _parse(map(text_filter, read_chunks(path)))
    except expat.ExpatError as error:
        hint = "it is not valid XML"
        if error.code in _CUT_SHORT:
            hint = "it is cut short, so its writer may have crashed"
        raise Unreadable(path, f"{hint} ({error})") from None
    except OSError as error:
        raise Unreadable(path, error.strerror or str(error)) from None
    except (_UnsupportedFile, LookupError, UnicodeError) as error:  # A bad encoding causes the last two.
        raise Unreadable(path, str(error)) from None


def _parse(text: Iterator[str]) -> Iterator[ParseEvent]:
    """Parse the chunks, and yield the elements that each one completes.

    The tree is built by C code, which is much faster than a Python call for each element. Complete elements are removed
    from it after each chunk.
    """
    builder = TreeBuilder()
    top = builder.start("", {})
    parser = expat.ParserCreate(namespace_separator=NAMESPACE_MARK)
    parser.buffer_text = True
    parser.namespace_prefixes = True
    parser.specified_attributes = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = _refuse_entity
    started: set[Element] = set()
    empty = True
    for chunk in text:
        empty = False
        parser.Parse(chunk, False)
        _check_root(top)
        yield from _yield_complete_children(top, started, 1, is_open=True)
    if empty:
        raise _UnsupportedFile("it is empty")
    parser.Parse("", True)
    _check_root(top)
    yield from _yield_complete_children(top, started, 1, is_open=False)


def _refuse_entity(name: str, *_: object) -> NoReturn:
    raise _UnsupportedFile(f"it declares the entity {name!r}, and entities are never expanded")


def _check_root(top: Element) -> None:
    """Refuse a file whose root element is neither `testsuites` nor `testsuite`."""
    if len(top) and top[0].tag not in _SUITES:
        namespace, _, name = top[0].tag.partition(NAMESPACE_MARK)
        root = f"in the namespace {namespace}" if name else f"<{namespace}>"
        raise _UnsupportedFile(f"its root is {root}, not a plain <testsuites> or <testsuite>")


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _UnsupportedFile(f"its elements are nested more than {MAX_DEPTH} deep")


def _yield_complete_children(
    parent: Element, started: set[Element], depth: int, *, is_open: bool
) -> Iterator[ParseEvent]:
    """Yield the children of `parent` that are fully parsed, and remove them from the tree.

    If `is_open`, the parser may still be inside `parent`, so its last child stays. `started` holds the suites whose
    "start" has been yielded already.
    """
    children = parent[:]
    if not children:
        return
    _check_depth(depth)
    last = None
    if is_open:
        last = children[-1]
        del parent[:-1]
    else:
        del parent[:]
    for child in children:
        tag = child.tag
        if tag in _SUITES:
            if child not in started:
                started.add(child)
                yield "start", child
            yield from _yield_complete_children(child, started, depth + 1, is_open=child is last)
            if child is not last:
                started.remove(child)
                yield "end", child
        elif child is last:
            _check_open_depth(child, depth)
        else:
            inner = _extract_nested_tests(child, depth, Element("")) if len(child) else None
            if tag == "testcase":
                yield "case", child
            elif tag in ("error", "failure"):
                yield "case", _case_for_suite_failure(child, parent)
            else:
                yield "other", child
            if inner is not None:
                yield from _yield_complete_children(inner, started, depth + 1, is_open=False)


def _check_open_depth(element: Element, depth: int) -> None:
    """Refuse an unfinished element that is already nested too deeply, before it grows further."""
    while len(element):
        element = element[-1]
        depth += 1
        _check_depth(depth)


def _extract_nested_tests(element: Element, depth: int, taken: Element) -> Element:
    """Move the suites and cases that are nested inside `element` to `taken`, and return `taken`.

    Few readers look for tests inside a case or an unknown element, so the caller yields them after `element`.
    """
    kept = []
    for child in element:
        _check_depth(depth + 1)
        if child.tag == "testcase" or child.tag in _SUITES:
            taken.append(child)
        else:
            kept.append(child)
            _extract_nested_tests(child, depth + 1, taken)
    element[:] = kept
    return taken


def _case_for_suite_failure(failure: Element, suite: Element) -> Element:
    """Return a new `testcase` around an `error` or `failure` that is a direct child of a suite, so that it is counted.

    Tools write these when, for example, a test class does not load.
    """
    case = Element("testcase", classname=suite.get("name", ""), name=f"(suite {failure.tag})")
    failure.tail = None
    case.append(failure)
    return case
