"""Splits shell text into simple commands, and finds things in the words of a command.

The splitting is deliberately rough. It drops quotes instead of interpreting them, so that a command inside a string,
as in `bash -c "uv sync"`, is found too.
"""

import os
import re
from collections.abc import Iterator, Mapping

Words = tuple[str, ...]  # The words of one simple command, without their quotes.

VARIABLE_REFERENCE = r"\$\{([^{}\s]+)\}|\$(\w+)"  # Matches ${NAME} and $NAME.

# This puts each command on a line of its own, removes quotes, and makes `>` a word of its own.
_ONE_COMMAND_PER_LINE = str.maketrans({**dict.fromkeys(";&|`()", "\n"), "'": None, '"': None, ">": " > "})


def split_commands(script: str) -> Iterator[Words]:
    """Yield each simple command of the script. Lines that hold only a comment are left out."""
    lines = script.replace("\\\n", " ").splitlines()
    without_comments = "\n".join(line for line in lines if not line.lstrip().startswith("#"))
    for line in without_comments.translate(_ONE_COMMAND_PER_LINE).splitlines():
        if words := tuple(line.split()):
            yield words


def expand_variables(script: str, variables: Mapping[str, str]) -> str:
    """Replace each reference to one of these variables with its value, and leave other references as they are."""
    if "$" not in script:
        return script
    return re.sub(VARIABLE_REFERENCE, lambda match: variables.get(match[1] or match[2], match[0]), script)


def assigned_values(name: str, words: Words) -> list[str]:
    """Return the values that one command gives to a variable or a long option, as in `NAME=value`."""
    return [word.partition("=")[2] for word in words if word.startswith(f"{name}=")]


def arguments_of(program: str, words: Words) -> Words:
    """Return the words after the first one that is the program's name or path, or () if there is no such word."""
    for index, word in enumerate(words):
        if os.path.basename(word) == program:
            return words[index + 1 :]
    return ()


def has_any(words: Words, *wanted: str) -> bool:
    """Return whether at least one of the wanted words is among `words`."""
    return any(word in words for word in wanted)
