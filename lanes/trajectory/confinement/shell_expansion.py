"""Expands one word of a shell command into every text that it may stand for.

This covers quotes, variables, `~` and lists in braces: https://www.gnu.org/software/bash/manual/bash.html#Shell-Expansions
Whatever needs a running shell, such as `$(...)`, raises `Unplaced`.
"""

import glob
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice, product
from typing import NamedTuple, TypeVar

from lanes.trajectory.confinement.path_check import Unplaced

Variables = Mapping[str, Collection[str]]  # The values that each variable may have.

_T = TypeVar("_T")

_MAX_VALUES = 500
_QUOTED = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\""""
_PIECE = re.compile(
    r"""\\(?P<escaped>.)|'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*)"|(?P<plain>[^\\'"]+)""", re.DOTALL
)
# The last alternatives match what has no known value. That includes zsh's modifiers, as in `$PWD:h`.
_REFERENCE = re.compile(
    r"""\\([$`"\\\n])|\$\{([A-Za-z_]\w*)\}|\$([A-Za-z_]\w*+(?!:[A-Za-z&]|\[)|[?$#!])|`|\$[({\[@*\w=~^+-]"""
)
_BRACES = re.compile(rf"{_QUOTED}|\$\{{\w+\}}|\{{((?:{_QUOTED}|[^{{}}\\'\"])*)\}}", re.DOTALL)
_TILDE = re.compile(r"(?:^|(?<==))~([^/]*)")
_SEPARATOR = "\0"  # This marks where the value of an unquoted variable is split into words.


class Field(NamedTuple):
    """One argument of a command."""

    text: str
    is_glob: bool = False


def expand(word: str, variables: Variables, splits: bool = True) -> list[Field]:
    """Return each argument that the word may give. Pass `splits=False` for the value of an assignment."""
    fields: list[Field] = []
    for alternative in _limited(_expand_braces(word), word):
        pieces = list(_pieces(alternative, variables, splits))
        for choice in _limited(product(*pieces), word):
            is_glob = any(piece.is_glob for piece in choice)
            text = "".join(piece.text for piece in choice)
            fields += [Field(part, is_glob) for part in text.split(_SEPARATOR)]
    return list(dict.fromkeys(fields))


def _limited(values: Iterator[_T], word: str) -> list[_T]:
    first = list(islice(values, _MAX_VALUES + 1))
    if len(first) > _MAX_VALUES:
        raise Unplaced(f"{word} has too many possible values")
    return first


def _expand_braces(word: str) -> Iterator[str]:
    for match in _BRACES.finditer(word):
        body = match[1] or ""
        if "," in body and re.search(r"""['"\\]""", body):
            raise Unplaced(f"{word} has quotes in braces")
        if "," in body:
            for item in body.split(","):
                yield from _expand_braces(word[: match.start()] + item + word[match.end() :])
            return
        if re.fullmatch(r"-?\w+\.\.-?\w+(\.\.-?\d+)?", body):  # A glob covers every value of a sequence.
            yield from _expand_braces(f"{word[: match.start()]}*{word[match.end() :]}")
            return
    yield word


def _pieces(word: str, variables: Variables, splits: bool) -> Iterator[list[Field]]:
    """Yield the possible values of each part of the word."""
    position = 0
    while position < len(word):
        match = _PIECE.match(word, position)
        if not match:
            raise Unplaced(f"{word} has an open quote")
        position = match.end()
        if match["plain"]:
            text = match["plain"]
            if text.endswith("$") and word[position : position + 1] in ("'", '"'):
                raise Unplaced(f"the value of {word} is not known")
            if match.start() == 0:
                text = _TILDE.sub(_variable_for_tilde, text)
            yield from _with_variables(text, word, variables, is_quoted=False, splits=splits)
        elif match["double"] is not None:
            yield from _with_variables(match["double"], word, variables, is_quoted=True, splits=False)
        elif match["escaped"] != "\n":
            yield [Field(match["escaped"] or match["single"])]


def _variable_for_tilde(match: re.Match[str]) -> str:
    if match[1]:
        raise Unplaced(f"the value of {match[0]} is not known")
    return "${HOME}"


def _with_variables(text: str, word: str, variables: Variables, is_quoted: bool, splits: bool) -> Iterator[list[Field]]:
    position = 0
    for match in _REFERENCE.finditer(text):
        literal = text[position : match.start()]
        yield [Field(literal, not is_quoted and glob.has_magic(literal))]
        position = match.end()
        name = match[2] or match[3]
        if match[1]:
            yield [Field(match[1].strip("\n"))]
        elif name in ("?", "$", "#", "!"):
            yield [Field("0")]  # These are numbers.
        elif name in variables:
            values = sorted(variables[name])
            if splits:
                values = [re.sub(r"\s+", _SEPARATOR, value) for value in values]
            # The variable of a loop over a glob has that glob as its value, so quotes make no difference.
            yield [Field(value, glob.has_magic(value)) for value in values]
        else:
            raise Unplaced(f"the value of {word} is not known")
    yield [Field(text[position:], not is_quoted and glob.has_magic(text[position:]))]
