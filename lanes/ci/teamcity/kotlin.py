"""Builds pieces of Kotlin source code for TeamCity's settings. A piece that spans lines is a list of lines."""

import re
from collections.abc import Sequence

INDENT = "    "

_NEEDS_ESCAPE = re.compile(r'["\\$]|[^ -~]')
_ESCAPES = {'"': '\\"', "\\": "\\\\", "$": "\\$", "\n": "\\n"}


def string(text: str) -> str:
    """Return the text as a Kotlin string literal in ASCII. TeamCity still expands any `%name%` in its value."""
    return '"' + _NEEDS_ESCAPE.sub(_escape_character, text) + '"'


def verbatim_string(text: str) -> str:
    """Return the text as a Kotlin string literal in which TeamCity expands no parameter references.

    TeamCity reads `%%` as one percent sign: https://www.jetbrains.com/help/teamcity/kotlin-dsl.html
    """
    return string(text.replace("%", "%%"))


def multiline_assignment(name: str, lines: Sequence[str]) -> list[str]:
    """Return a Kotlin statement that assigns multi-line text to `name`, as one literal per line, joined by `+`."""
    statement = [f"{name} ="]
    for line in lines[:-1]:
        statement.append(INDENT + verbatim_string(f"{line}\n") + " +")
    statement.append(INDENT + verbatim_string(lines[-1]))
    return statement


def block(head: str, *body: str) -> list[str]:
    """Return `head { body }` with the body indented, or no lines at all if the body is empty."""
    if not body:
        return []
    return [f"{head} {{", *_indent(body), "}"]


def inline_block(head: str, *statements: str) -> str:
    """Return `head { statements }` on one line."""
    return f"{head} {{ {'; '.join(statements)} }}"


def object_declaration(name: str, dsl_class: str, body: Sequence[str]) -> list[str]:
    """Return the declaration of a `BuildType` or a `Template`. TeamCity takes the object's name as its id."""
    return [f"object {name} : {dsl_class}({{", *_indent(body), "})"]


def _indent(lines: Sequence[str]) -> list[str]:
    return [INDENT + line for line in lines]


def _escape_character(match: re.Match[str]) -> str:
    r"""Return the character's short escape if it has one, or else a `\uXXXX` for each of its UTF-16 code units."""
    character = match[0]
    if character in _ESCAPES:
        return _ESCAPES[character]
    code_units = character.encode("utf-16-be", "replace").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in code_units)
