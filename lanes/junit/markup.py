"""Turns text and cases into XML, in the dialect of JUnit that Lanes writes.

Every run imports this module, so it must not import an XML parser.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from lanes.results import Case

ID = "lanes-id"  # This attribute holds `Case.id`.
REUSED = "lanes-reused"  # This attribute is "true" if `Case.reused` is, and is absent otherwise.
NAMESPACE_MARK = "}"  # The parser gives a name in a namespace as `uri}name` or `uri}name}prefix`.

# The stand-in for each character that XML forbids. A control character becomes its Unicode picture (ESC becomes ␛),
# so that two test names which differ only in such a character stay different.
FORBIDDEN = {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n\r"} | {
    0xFFFE: 0xFFFD,
    0xFFFF: 0xFFFD,
}
_RESULT_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped", "passed": "flakyFailure"}
_CONTROLS = bytes(code for code in FORBIDDEN if code < 0x20)


def legal_xml_text(text: str) -> str:
    """Return the text with a stand-in for each character that XML 1.0 does not allow."""
    if text.isprintable():
        return text
    data = text.encode(errors="replace")  # A lone surrogate becomes "?".
    text = data.decode()
    if len(data.translate(None, _CONTROLS)) != len(data) or "\ufffe" in text or "\uffff" in text:
        return text.translate(FORBIDDEN)
    return text


def uncoloured(text: str) -> str:
    """Remove the colour codes from text that has been through `legal_xml_text`, where ESC has become ␛."""
    return re.sub(r"␛\[[0-9;]*[mK]", "", text) if "␛" in text else text


def labelled(name: str, label: str) -> str:
    """Return a case's name with its job's label added, as in `test_sum [python=3.12]`. An empty label adds nothing."""
    return legal_xml_text(f"{name} [{label}]" if label else name)


def escape(text: str) -> str:
    """Escape text for use between tags. A carriage return is escaped too, or it would be read as a line feed."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")


def start_tag(tag: str, values: Mapping[str, str]) -> str:
    """Return a start tag with these attributes, without the closing `>`."""
    texts = tuple(values.values())
    if _needs_escapes("".join(texts)):
        texts = tuple(map(_escape_value, texts))
    return _template(tag, *values) % texts


def _needs_escapes(value: str) -> bool:
    return "&" in value or "<" in value or '"' in value or not value.isprintable()


@lru_cache(maxsize=1024)
def _template(*names: str) -> str:
    """Return a `%` format string for a start tag, given the tag's name and then its attributes' names.

    The tag declares every namespace that it uses, because the ancestor that declared it may not be copied.
    """
    written = []
    declared = {}
    for name in names:
        if NAMESPACE_MARK in name:
            uri, name, prefix, *_ = (*name.split(NAMESPACE_MARK), "default")
            declared[prefix] = f' xmlns:{prefix}="{_escape_value(uri).replace("%", "%%")}"'
            name = f"{prefix}:{name}"
        written.append(name)
    tag, *attribute_names = written
    attributes = "".join(f' {name}="%s"' for name in attribute_names)
    return f"<{tag}{attributes}{''.join(declared.values())}"


def _escape_value(text: str) -> str:
    return escape(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")


def format_seconds(seconds: float) -> str:
    """Return seconds as a decimal number without trailing zeros."""
    return f"{seconds:.6f}".rstrip("0").rstrip(".")


def case_markup(case: Case) -> str:
    """Return a case as a `testcase` element, followed by a line break."""
    if plain_pass := _plain_pass_markup(case):
        return plain_pass
    known = {
        "classname": case.classname,
        "name": case.name,
        "time": "" if case.seconds is None else format_seconds(case.seconds),
        "file": case.file,
        "line": "" if case.line is None else str(case.line),
        ID: case.id,
        REUSED: "true" if case.reused else "",
    }
    attributes = {name: value for name, value in known.items() if value}
    body = _result_markup(case)
    if case.output:
        body += f"<system-out>{escape(case.output)}</system-out>"
    start = start_tag("testcase", attributes)
    return legal_xml_text(f"{start}>{body}</testcase>\n" if body else f"{start}/>\n")


def _plain_pass_markup(case: Case) -> str:
    """Return the markup of a passed case that has every attribute and needs no escapes, or "" for any other case.

    Nearly every case of a pytest suite is one, and this takes a third of the time of the general way.
    """
    if case.status != "passed" or case.flaky or case.output or case.seconds is None or case.line is None:
        return ""
    texts = (case.classname, case.name, case.file, case.id)
    if not all(texts) or _needs_escapes("".join(texts)):
        return ""
    reused = f' {REUSED}="true"' if case.reused else ""
    return (
        f'<testcase classname="{case.classname}" name="{case.name}" time="{format_seconds(case.seconds)}" '
        f'file="{case.file}" line="{case.line}" {ID}="{case.id}"{reused}/>\n'
    )


def _result_markup(case: Case) -> str:
    """Return the element that says how the case ended. A case that passed at its first attempt has none."""
    if case.status == "passed" and not case.flaky:
        return ""
    tag = _RESULT_TAGS[case.status]
    attributes = {"message": case.message}
    if case.status == "skipped" and case.expected_failure:
        attributes = {"type": "pytest.xfail", **attributes}
    return f"{start_tag(tag, attributes)}>{escape(case.details)}</{tag}>"
