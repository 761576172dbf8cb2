"""Applies a `find` or `regex` patch to the bytes of one file. Every byte outside a match stays as it was."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping

from lanes.config.model.patch import ESCAPE, Patch, group_of
from lanes.config.placeholders import fill

_ENCODING_BY_BOM = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def edit(data: bytes, patch: Patch, cell: Mapping[str, str]) -> bytes | None:
    """Return the file's content with every match replaced, or None if nothing matches.

    Raises `UnicodeEncodeError` if the file's encoding cannot hold the new text.
    """
    bom, encoding, text = _decode(data)
    # The pattern is matched against text with LF line ends, or `.*` would swallow a CR and `$` would miss a line's end.
    # The positions of the CRLFs in that text map each match back to the original.
    crlf_positions = [match.start() - index for index, match in enumerate(re.finditer("\r\n", text))]
    chunks = []
    copied_until = 0
    for match in _matches(patch.pattern(cell), text.replace("\r\n", "\n")):
        start = match.start() + bisect_left(crlf_positions, match.start())
        end = match.end() + bisect_left(crlf_positions, match.end())
        new = _replacement(patch, match, cell).replace("\r\n", "\n")
        if new == match[0]:
            new = text[start:end]
        elif "\n" in new:
            new = new.replace("\n", _line_end(text, start))
        chunks += [text[copied_until:start], new]
        copied_until = end
    if not chunks:
        return None
    return bom + "".join([*chunks, text[copied_until:]]).encode(encoding)


def _decode(data: bytes) -> tuple[bytes, str, str]:
    """Return the byte order mark, the encoding and the text of a file.

    A file that cannot be decoded is read as Latin-1, which writes any bytes back unchanged.
    """
    bom = next((bom for bom in _ENCODING_BY_BOM if data.startswith(bom)), b"")
    encoding = _ENCODING_BY_BOM.get(bom, "utf-8")
    try:
        return bom, encoding, data[len(bom) :].decode(encoding)
    except UnicodeDecodeError:
        return bom, "latin-1", data[len(bom) :].decode("latin-1")


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Yield the matches, except for an empty one right after another. As in sed, `.*` then matches each line once."""
    previous_end = -1
    for match in pattern.finditer(text):
        if match.end() != previous_end:
            yield match
        previous_end = match.end()


def _replacement(patch: Patch, match: re.Match[str], cell: Mapping[str, str]) -> str:
    """Return the text that replaces one match.

    Matrix values are filled in after the escapes have been found, so that no value is read as a group reference.
    """
    template = patch.to or ""
    if not patch.regex:
        return fill(template, cell)
    chunks = []
    copied_until = 0
    for escape in ESCAPE.finditer(template):
        chunks.append(fill(template[copied_until : escape.start()], cell))
        group = group_of(escape)
        if group is None:
            chunks.append("\\")
        else:
            chunks.append(match[group] or "")
        copied_until = escape.end()
    return "".join(chunks) + fill(template[copied_until:], cell)


def _line_end(text: str, position: int) -> str:
    """Return the line ending of the line at `position`, or of the line before it if this last line has none."""
    end = text.find("\n", position)
    if end < 0:
        end = text.rfind("\n")
    return "\r\n" if end > 0 and text[end - 1] == "\r" else "\n"
