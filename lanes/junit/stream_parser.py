"""A JUnit file as a stream of suites and cases. Memory holds one piece of the file and its largest case."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from lanes.errors import LanesError
from lanes.junit.markup import NAMESPACE_MARK
from lanes.junit.xml_input import pieces

DEEPEST = 200

# "start" and "end" enclose a suite, the root too. Any other element is complete and holds no suite or case.
Part = tuple[Literal["start", "end", "case", "other"], Element]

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
    def __init__(self, name: Path | str, cause: str) -> None:
        super().__init__(f"{name} is not a readable JUnit file: {cause}.")
        self.cause = cause


class _Refused(Exception):
    pass


def parts(path: Path, sieve: Callable[[str], str] = str) -> Iterator[Part]:
    """`sieve` gets each piece of the text, and returns what is left of it to parse."""
    try:
        yield from _parse(map(sieve, pieces(path)))
    except expat.ExpatError as error:
        hint = "it is cut short, so its writer may have crashed" if error.code in _CUT_SHORT else "it is not valid XML"
        raise Unreadable(path, f"{hint} ({error})") from None
    except OSError as error:
        raise Unreadable(path, error.strerror or str(error)) from None
    except (_Refused, LookupError, UnicodeError) as error:  # the last two come from a declared encoding
        raise Unreadable(path, str(error)) from None


def _parse(text: Iterator[str]) -> Iterator[Part]:
    # The tree grows in C, with no Python call for each element, and is pruned after each piece.
    builder = TreeBuilder()
    top = builder.start("", {})
    parser = expat.ParserCreate(namespace_separator=NAMESPACE_MARK)
    parser.buffer_text = parser.namespace_prefixes = parser.specified_attributes = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = _refuse_entity
    started: set[Element] = set()
    empty = True
    for piece in text:
        empty = False
        parser.Parse(piece, False)
        _check_root(top)
        yield from _prune(top, started, 1, growing=True)
    if empty:
        raise _Refused("it is empty")
    parser.Parse("", True)
    _check_root(top)
    yield from _prune(top, started, 1, growing=False)


def _refuse_entity(name: str, *_: object) -> NoReturn:
    raise _Refused(f"it declares the entity {name!r}, and entities are never expanded")


def _check_root(top: Element) -> None:
    if len(top) and top[0].tag not in _SUITES:
        namespace, _, name = top[0].tag.partition(NAMESPACE_MARK)
        root = f"in the namespace {namespace}" if name else f"<{namespace}>"
        raise _Refused(f"its root is {root}, not a plain <testsuites> or <testsuite>")


def _check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise _Refused(f"its elements are nested more than {DEEPEST} deep")


def _prune(parent: Element, started: set[Element], depth: int, *, growing: bool) -> Iterator[Part]:
    """Hand over and forget what is complete: all but the last child of a growing element."""
    children = parent[:]
    if not children:
        return
    _check_depth(depth)
    last = children[-1] if growing else None
    del parent[: -1 if growing else None]
    for child in children:
        tag = child.tag
        if tag in _SUITES:
            if child not in started:
                started.add(child)
                yield "start", child
            yield from _prune(child, started, depth + 1, growing=child is last)
            if child is not last:
                started.remove(child)
                yield "end", child
        elif child is last:
            _check_growth(child, depth)
        else:
            inner = _take_out_tests(child, depth, Element("")) if len(child) else None
            if tag == "testcase":
                yield "case", child
            elif tag in ("error", "failure"):
                yield "case", _case_for(child, parent)
            else:
                yield "other", child
            if inner is not None:
                yield from _prune(inner, started, depth + 1, growing=False)


def _check_growth(element: Element, depth: int) -> None:
    while len(element):
        element, depth = element[-1], depth + 1
        _check_depth(depth)


def _take_out_tests(element: Element, depth: int, taken: Element) -> Element:
    """Few readers look for tests inside a case or an unknown element, so they move out to follow it."""
    kept = []
    for child in element:
        _check_depth(depth + 1)
        if child.tag == "testcase" or child.tag in _SUITES:
            taken.append(child)
        else:
            kept.append(child)
            _take_out_tests(child, depth + 1, taken)
    element[:] = kept
    return taken


def _case_for(fault: Element, suite: Element) -> Element:
    """A fault of the suite itself, such as a class that did not load, is a case of its own."""
    case = Element("testcase", classname=suite.get("name", ""), name=f"(suite {fault.tag})")
    fault.tail = None
    case.append(fault)
    return case
