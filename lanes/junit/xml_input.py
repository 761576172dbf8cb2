"""A file's text in pieces, made fit for an XML parser: producers write characters that XML forbids."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path

from lanes.junit.markup import FORBIDDEN, legal_xml_text

_PIECE = 1 << 16
# A declaration that can be read as ASCII is not in UTF-16, though .NET's StringWriter makes it say so.
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["'](?!utf-16)([\w.-]+)""", re.IGNORECASE)
_REFERENCE = re.compile(r"&#(?:x([0-9a-fA-F]{1,8})|([0-9]{1,8}));")
_MAX_REFERENCE_LENGTH = 12


def pieces(path: Path) -> Iterator[str]:
    with path.open("rb") as file, io.TextIOWrapper(file, _encoding(file.peek()), "replace", newline="") as stream:
        text = stream.read(_PIECE).lstrip()
        while text:
            # Before 2.6, expat reads a long attribute again from its start with each piece.
            following = stream.read(_PIECE if "<" in text else 16 * _PIECE)
            # A reference must not be cut in two.
            if following and (cut := text.rfind("&", -_MAX_REFERENCE_LENGTH)) >= 0:
                text, following = text[:cut], text[cut:] + following
            yield _REFERENCE.sub(_legal_reference, legal_xml_text(text))
            text = following


def _encoding(start: bytes) -> str:
    """By XML's own rule: the byte order mark, else the declaration, else UTF-8."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    declared = _DECLARED.match(start)
    return declared[1].decode() if declared else "utf-8-sig"


def _legal_reference(reference: re.Match[str]) -> str:
    code = int(reference[1], 16) if reference[1] else int(reference[2])
    if code in FORBIDDEN:
        return chr(FORBIDDEN[code])
    return "\ufffd" if 0xD800 <= code <= 0xDFFF or code > 0x10FFFF else reference[0]
