"""Reads a file's text for the XML parser, replacing the characters that XML forbids but test tools write."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path

from lanes.junit.markup import FORBIDDEN, legal_xml_text

_CHUNK_SIZE = 1 << 16
# A declaration that can be read as ASCII is not really in UTF-16, although files from .NET's StringWriter say so.
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["'](?!utf-16)([\w.-]+)""", re.IGNORECASE)
_REFERENCE = re.compile(r"&#(?:x([0-9a-fA-F]{1,8})|([0-9]{1,8}));")
_MAX_REFERENCE_LENGTH = 12


def read_chunks(path: Path) -> Iterator[str]:
    """Yield the file's text in chunks, with a stand-in for each forbidden character or character reference."""
    with path.open("rb") as file, io.TextIOWrapper(file, _encoding(file.peek()), "replace", newline="") as stream:
        text = stream.read(_CHUNK_SIZE).lstrip()
        while text:
            # Before version 2.6, expat parses an unfinished tag again with each chunk, so read more inside a long
            # one: https://github.com/libexpat/libexpat/pull/789.
            size = _CHUNK_SIZE if "<" in text else 16 * _CHUNK_SIZE
            following = stream.read(size)
            # A character reference at the end may be incomplete, so it moves to the next chunk.
            cut = text.rfind("&", -_MAX_REFERENCE_LENGTH)
            if following and cut >= 0:
                following = text[cut:] + following
                text = text[:cut]
            yield _REFERENCE.sub(_legal_reference, legal_xml_text(text))
            text = following


def _encoding(start: bytes) -> str:
    """Return the encoding of a file that starts with these bytes.

    As XML prescribes, the byte order mark decides first, then the declaration, and the default is UTF-8.
    """
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    declared = _DECLARED.match(start)
    return declared[1].decode() if declared else "utf-8-sig"


def _legal_reference(reference: re.Match[str]) -> str:
    """Return a character reference unchanged if XML allows its character, and otherwise a stand-in."""
    code = int(reference[1], 16) if reference[1] else int(reference[2])
    if code in FORBIDDEN:
        return chr(FORBIDDEN[code])
    if 0xD800 <= code <= 0xDFFF or code > 0x10FFFF:
        return "\ufffd"
    return reference[0]
