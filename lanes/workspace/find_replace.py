"""`find` and `regex` on the bytes of one file. Every byte outside a match stays as it was."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping

from lanes.config.model.patch import ESCAPE, Patch, group_of
from lanes.config.placeholders import fill

_MARKED = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def edit(data: bytes, patch: Patch, cell: Mapping[str, str]) -> bytes | None:
    """None when nothing matches. Raises `UnicodeEncodeError` when the file's encoding cannot hold the new text."""
    mark, encoding, text = _decode(data)
    # The pattern sees LF alone, or `.*` would swallow a CR and `$` would miss the line's end.
    returns = [match.start() - index for index, match in enumerate(re.finditer("\r\n", text))]
    pieces, done = [], 0
    for match in _matches(patch.pattern(cell), text.replace("\r\n", "\n")):
        start, end = (position + bisect_left(returns, position) for position in match.span())
        new = _replacement(patch, match, cell).replace("\r\n", "\n")
        if new == match[0]:
            new = text[start:end]
        elif "\n" in new:
            new = new.replace("\n", _line_end(text, start))
        pieces += [text[done:start], new]
        done = end
    return mark + "".join([*pieces, text[done:]]).encode(encoding) if pieces else None


def _decode(data: bytes) -> tuple[bytes, str, str]:
    """The byte order mark, the encoding and the text. Latin-1 gives any other bytes back unchanged."""
    mark = next((mark for mark in _MARKED if data.startswith(mark)), b"")
    encoding = _MARKED.get(mark, "utf-8")
    try:
        return mark, encoding, data[len(mark) :].decode(encoding)
    except UnicodeDecodeError:
        return mark, "latin-1", data[len(mark) :].decode("latin-1")


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """As in sed, `.*` matches a line once, and not again at its end."""
    previous_end = -1
    for match in pattern.finditer(text):
        if match.end() != previous_end:
            yield match
        previous_end = match.end()


def _replacement(patch: Patch, match: re.Match[str], cell: Mapping[str, str]) -> str:
    """Matrix values go in after the escapes have been found, so that no value is read as a group."""
    to = patch.to or ""
    pieces, done = [], 0
    for escape in ESCAPE.finditer(to) if patch.regex else ():
        group = group_of(escape)
        pieces += [fill(to[done : escape.start()], cell), "\\" if group is None else match[group] or ""]
        done = escape.end()
    return "".join(pieces) + fill(to[done:], cell)


def _line_end(text: str, position: int) -> str:
    """Of the line at that position; for a last line without one, of the line before."""
    end = text.find("\n", position)
    end = text.rfind("\n") if end < 0 else end
    return "\r\n" if end > 0 and text[end - 1] == "\r" else "\n"
