"""Kotlin source, as lines."""

import re
from collections.abc import Iterable

INDENT = "    "

_SPECIAL = re.compile(r'["\\$]|[^ -~]')
_ESCAPES = {'"': '\\"', "\\": "\\\\", "$": "\\$", "\n": "\\n"}


def string(text: str) -> str:
    """A literal in ASCII. TeamCity still expands `%name%` in its value."""
    return '"' + _SPECIAL.sub(lambda found: _ESCAPES.get(found[0]) or _code_units(found[0]), text) + '"'


def plain(text: str) -> str:
    """A literal in which TeamCity expands nothing."""
    return string(text.replace("%", "%%"))


def assign_lines(name: str, lines: Iterable[str]) -> list[str]:
    *others, last = lines
    return [f"{name} =", *(f"{INDENT}{plain(line + chr(10))} +" for line in others), f"{INDENT}{plain(last)}"]


def block(start: str, *body: str, end: str = "}") -> list[str]:
    """Nothing, where the body is empty."""
    return [f"{start}{'' if start.endswith('(') else ' '}{{", *(INDENT + line for line in body), end] if body else []


def _code_units(character: str) -> str:
    return "\\u" + character.encode("utf-16-be", "replace").hex(" ", 2).replace(" ", "\\u")
