"""Matches the regular expressions of assertion files, which have RE2's syntax, as they do in mcp-assert.

RE2 itself has no wheel for Alpine. Rust's `regex` crate has nearly the same syntax, also matches in linear time, and
comes with pydantic-core on every platform. This module rewrites what the two read differently:
https://github.com/google/re2/wiki/Syntax and https://docs.rs/regex/latest/regex/#syntax.
"""

import re
from functools import cache

_ESCAPE = r"\\ (?: [pPx]\{[^}]*\} | x.. | [pP]. | [0-7]{1,3} | . )"
_TOKEN = rf"""(?xs)
      \\Q (?P<quoted> .*? ) (?: \\E | \Z )
    | \[ (?P<negation> \^?+ ) (?P<members> \]?+ (?: \[:\^?[a-z]+:\] | {_ESCAPE} | [^\]\\] )*+ ) \]
    | (?P<escape> {_ESCAPE} )
    | (?P<named_group> \( \? P? < \w+ > )
    | (?P<repetition> \{{ (?:0|[1-9][0-9]*) (?: , (?:0|[1-9][0-9]*)? )? \}} )
    | \{{
"""
_CLASS_MEMBER = rf"""(?xs)
      (?P<named_class> \[:\^?[a-z]+:\] | \\[dDsSwW] | \\[pP] (?: \{{[^}}]*\}} | . ) )
    | (?P<first> {_ESCAPE} | . ) (?: - (?P<last> {_ESCAPE} | . ) )?
"""
_POSIX_CLASSES = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"
# In RE2 these escapes know only ASCII, but in Rust they know all of Unicode.
_ASCII_ESCAPES = {
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\s": r"[\t\n\f\r ]",
    r"\S": r"[^\t\n\f\r ]",
    r"\w": "[0-9A-Za-z_]",
    r"\W": "[^0-9A-Za-z_]",
    r"\b": r"(?-u:\b)",
    r"\B": r"(?-u:\B)",
}


class Pattern:
    """A compiled regular expression. Creating one raises `ValueError` if its source is not valid."""

    def __init__(self, source: str) -> None:
        from pydantic_core import SchemaError, SchemaValidator, core_schema

        try:
            translated = re.sub(_TOKEN, _translate_token, source)
            self._validator = SchemaValidator(core_schema.str_schema(pattern=translated, regex_engine="rust-regex"))
        except (SchemaError, ValueError) as error:
            cause = str(error).rpartition("error: ")[2].rpartition("Error: ")[2].rstrip(".")
            raise ValueError(f"{source!r} is not an RE2 pattern: {cause}.") from None

    def search(self, text: str) -> bool:
        """Return whether the pattern matches anywhere in `text`."""
        # JSON may hold a lone surrogate. The validator would refuse such a text, which would look like "no match".
        return self._validator.isinstance_python(text.encode(errors="replace").decode())


@cache
def pattern(source: str) -> Pattern:
    """Return the compiled form of an RE2 pattern, compiling each source only once."""
    return Pattern(source)


def _translate_token(token: re.Match[str]) -> str:
    """Translate one RE2 token to Rust's syntax: quoted text, a character class, an escape, a named group or a brace."""
    if token["quoted"] is not None:
        return "".join(map(_literal, token["quoted"]))
    if token["members"] is not None:
        return f"[{token['negation']}{re.sub(_CLASS_MEMBER, _translate_class_member, token['members'])}]"
    if token["escape"]:
        return _translate_escape(token["escape"])
    if token["named_group"]:  # Rust is stricter about names, and nothing here reads a group.
        return "(?:"
    # RE2 takes a brace that starts no repetition for a literal, where Rust reports an error.
    return token["repetition"] or _literal("{")


def _translate_class_member(member: re.Match[str]) -> str:
    """Return the Rust form of one member of a character class.

    Literals are escaped, because Rust gives `[`, `&&`, `--` and `~~` a meaning inside a class.
    """
    if member["named_class"]:
        name = member["named_class"]
        # Rust would read a misspelt name as a list of letters, and a rule that forbids something could then pass.
        if name.startswith("[") and name.strip("[:^]") not in _POSIX_CLASSES.split():
            raise ValueError(f"there is no character class {name}")
        return _translate_escape(name)
    range_ends = [text for text in (member["first"], member["last"]) if text]
    return "-".join(_translate_escape(text) if len(text) > 1 else _literal(text) for text in range_ends)


def _translate_escape(escape: str) -> str:
    """Return the Rust form of an escape sequence."""
    if escape in _ASCII_ESCAPES:
        return _ASCII_ESCAPES[escape]
    if re.fullmatch(r"\\(0[0-7]*|[1-7][0-7]+)", escape):
        return _literal(chr(int(escape[1:], 8)))
    if escape in (r"\<", r"\>"):  # Rust takes these for word boundaries.
        return escape[1]
    if escape.startswith((r"\p{^", r"\P{^")):
        return escape[:2].swapcase() + "{" + escape[4:]
    return escape


def _literal(character: str) -> str:
    """Return an escape that matches just this character, inside and outside a class."""
    return f"\\x{{{ord(character):x}}}"
