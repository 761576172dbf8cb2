"""Keeps Lanes' entries in `PYTHONPATH` when a job's command assigns that variable, as in `PYTHONPATH=src pytest`.

The pytest plugin and a copy's import guard reach Python through `PYTHONPATH`. No other route works everywhere: a
virtual environment ignores the user's site folder, and pytest's `pythonpath` setting comes too late in older releases
(https://github.com/pytest-dev/pytest/issues/11118). Wrappers on `PATH` or shell traps could restore the entries, but
they change what `$(which python)` and `$!` mean.

So the command is parsed, and the entries are inserted at the start of each assigned value. Nothing else in it changes.

An assignment in another file, such as a Makefile, still drops the entries. A job with a pytest suite then ends in an
error, because pytest cannot import the plugin. Any other job runs that command without the import guard.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from lanes.errors import JobError
from lanes.system.shell_scanner import SimpleCommand, Word, simple_commands

_PREFIX = "PYTHONPATH="
_ASSIGNMENT = re.compile(r"\w+\+?=")
_RESERVED_WORDS = ("!", "{", "if", "then", "elif", "else", "while", "until", "do", "time")
_DECLARING_BUILTINS = ("export", "declare", "typeset", "local", "readonly")
_TEXT_PROGRAMS = ("echo", "printf", "grep")  # These never run their arguments, not even one named `env`.
_ENV_PROGRAMS = ("env", "cross-env")
_ENV_OPTIONS_WITH_A_VALUE = ("-u", "--unset", "-C", "--chdir")
_MAKE_PROGRAMS = ("make", "gmake")
_SHELLS = ("sh", "bash", "dash", "ash", "zsh", "$SHELL", '"$SHELL"')
_SCRIPT_OPTION = re.compile(r"-[a-z]*c[a-z]*")  # This matches a shell's `-c`, also within `-ec`.


def keep_entries(command: str | Sequence[str], entries: str) -> str | list[str]:
    """Return the script or the argument list with `entries` at the start of each value that it gives `PYTHONPATH`."""
    try:
        if isinstance(command, str):
            return _keep_in_script(command, entries)
        return _keep_in_arguments(command, entries)
    except RecursionError:
        raise JobError("its command nests quotes or parentheses too deeply. Move it into a script file.") from None


def _keep_in_script(script: str, entries: str) -> str:
    quoted = shlex.quote(entries)
    # Quotes around the entries would end the string that holds an inner script.
    assignments = _assignments_in_script(script, include_inner_scripts=quoted == entries)
    pieces = []
    copied = 0
    for word in sorted(assignments, key=lambda word: word.start):
        quote = _opening_quote(word)
        value_start = word.start + len(quote) + len(_PREFIX)
        # Entries that need quotes of their own are put outside the word's quotes.
        inserted = entries if quoted == entries else f"{quote}{quoted}{quote}"
        pieces += [script[copied:value_start], inserted, _separator(word)]
        copied = value_start
    return "".join([*pieces, script[copied:]])


def _keep_in_arguments(arguments: Sequence[str], entries: str) -> list[str]:
    result = list(arguments)
    words = [Word(text, index) for index, text in enumerate(arguments)]  # Here a word's position is its index.
    for word in _assignments_in_command(words):
        if not _opening_quote(word):  # No shell reads this list, so a quote is part of the text.
            result[word.start] = _PREFIX + entries + _separator(word) + word.text.removeprefix(_PREFIX)
    if script := _script_argument(words):
        result[script.start] = _keep_in_script(script.text, entries)
    return result


def _separator(assignment: Word) -> str:
    """Return what goes between the entries and the value. An empty entry would mean the current folder to Python."""
    value = assignment.text.partition("=")[2]
    return os.pathsep if value.strip("'\"") else ""


def _assignments_in_script(script: str, include_inner_scripts: bool) -> Iterator[Word]:
    if _PREFIX not in script:
        return
    for command in simple_commands(script):
        yield from _assignments_in_command(command.words)
        if not include_inner_scripts:
            continue
        for inner in _inner_scripts(command):
            for word in _assignments_in_script(inner.text, include_inner_scripts):
                yield Word(word.text, inner.start + word.start)


def _assignments_in_command(words: list[Word]) -> list[Word]:
    """Return the words that assign `PYTHONPATH`: before the program, or as arguments of `export`, `env` or `make`."""
    rest = _from_program_on(words)
    candidates = words[: len(words) - len(rest)]
    if rest and rest[0].text in _DECLARING_BUILTINS:
        candidates += rest
    else:
        arguments = words
        while arguments := _arguments_after(_ENV_PROGRAMS, arguments):
            settings = _settings_of_env(arguments)
            candidates += settings
            arguments = arguments[len(settings) :]
        candidates += _arguments_after(_MAKE_PROGRAMS, words)
    return [
        word for word in dict.fromkeys(candidates) if word.text.removeprefix(_opening_quote(word)).startswith(_PREFIX)
    ]


def _opening_quote(word: Word) -> str:
    """Return the quote with which the word starts, as in `env "PYTHONPATH=$PWD/src"`, or an empty string."""
    return word.text[0] if word.text.startswith(("'", '"')) else ""


def _from_program_on(words: list[Word]) -> list[Word]:
    """Return the words without the reserved words and assignments that come before the program's name."""
    if words and words[0].text == "function":  # In `function NAME { COMMAND`, the body's first command follows.
        words = words[2:]
    return list(dropwhile(lambda word: word.text in _RESERVED_WORDS or _ASSIGNMENT.match(word.text), words))


def _call_of(programs: Sequence[str], words: list[Word]) -> list[Word]:
    """Return the words from the first of the `programs` on. Another program may start it, as in `uv run env`."""
    rest = _from_program_on(words)
    if rest and rest[0].text in _TEXT_PROGRAMS:
        return []
    return list(dropwhile(lambda word: os.path.basename(word.text) not in programs, rest))


def _arguments_after(programs: Sequence[str], words: list[Word]) -> list[Word]:
    """Return the words that follow the first of the `programs`."""
    return _call_of(programs, words)[1:]


def _settings_of_env(arguments: list[Word]) -> list[Word]:
    """Return the arguments of `env` that come before the program which it starts."""
    previous = ""
    for index, word in enumerate(arguments):
        if not (word.text.startswith("-") or "=" in word.text or previous in _ENV_OPTIONS_WITH_A_VALUE):
            return arguments[:index]
        previous = word.text
    return arguments


def _script_argument(words: list[Word]) -> Word | None:
    """Return the word that a shell runs as its script, as in `sh -c SCRIPT`."""
    has_script_option = False
    for word in _arguments_after(_SHELLS, words):
        if has_script_option and not word.text.startswith("-"):
            return word
        has_script_option |= bool(_SCRIPT_OPTION.fullmatch(word.text))
    return None


def _inner_scripts(command: SimpleCommand) -> list[Word]:
    """Return the scripts that the command gives to another shell: after `-c`, or as a here-document."""
    if script := _script_argument(command.words):
        if quote := _opening_quote(script):
            return [Word(script.text[1:].removesuffix(quote), script.start + 1)]
        return []
    if _reads_script_from_input(command.words):
        return command.here_documents
    return []


def _reads_script_from_input(words: list[Word]) -> bool:
    """Return whether the command starts a shell without a script file, so that its input is a script and not data."""
    call = _call_of(_SHELLS, words)
    previous = ""
    for word in call[1:]:
        if word.text == "-s":  # This option makes the later words arguments of the script on standard input.
            return True
        is_value_of_option = previous.endswith("o")  # An example is `-eo pipefail`.
        if not (word.text.startswith("-") or is_value_of_option):
            return False
        previous = word.text
    return bool(call)
