"""Removes the comments from Python source, several times faster than `tokenize`, and alike on every Python version."""

from __future__ import annotations

import re

# Source cannot contain this character. It keeps a line that is blank, but not meaningless, from looking empty.
_KEEP = "\0"
_STRING = "|".join(
    (
        r"'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''",
        r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""',
        r"'[^'\\\n]*(?:\\.[^'\\\n]*)*'",
        r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"',
    )
)
_TOKEN = re.compile(rf"""#[^\n]*|{_STRING}|\\\n|'|\"""", re.DOTALL)
_FORMAT_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_FIELD = r"""\{(?!\{)(?:[^{}'"#]|'[^'{}\\]*'|"[^"{}\\]*"|\{[^{}'"#]*\})*\}"""
_CLOSED_FIELDS = re.compile(rf"(?:[^{{]|\{{\{{|{_FIELD})*")


class _UnclearString(Exception):
    """The end of a string is uncertain. From Python 3.12, a field of an f-string may hold the string's own quotes."""


def code_lines(text: str) -> list[str]:
    """Return the lines of valid source without comments and trailing blanks. A line without code is empty.

    If comments cannot be told from strings, all lines count as code.
    """
    try:
        text = _TOKEN.sub(_without_comment, text)
    except _UnclearString:
        return [line + _KEEP for line in text.split("\n")]
    return [line.rstrip(" \t\f") for line in text.split("\n")]


def _without_comment(match: re.Match[str]) -> str:
    token = match.group()
    if token[0] == "#":
        return ""
    if len(token) == 1:
        raise _UnclearString
    if "{" in token:
        is_formatted = _FORMAT_PREFIX.search(match.string, max(match.start() - 2, 0), match.start())
        if is_formatted and not _CLOSED_FIELDS.fullmatch(token):
            raise _UnclearString
    return token.replace("\n", f"{_KEEP}\n{_KEEP}")
