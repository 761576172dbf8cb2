"""Finds the simple commands of a shell script, with the exact position of each word.

It follows the shell's rules for quotes, comments, substitutions and here-documents, so text that only looks like a
command is never taken for one: https://pubs.opengroup.org/onlinepubs/9799919799/utilities/V3_chap02.html#tag_19_03.
It expands nothing, and accepts a script with syntax errors. tree-sitter would do this too, but it has no wheel for
Alpine on ARM.
"""

import re
from typing import NamedTuple

_BLANKS_AND_COMMENT = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_REDIRECTION = re.compile(r"(?:\d+|&)?(<<<|<<-|<<|<>|>>|>\||[<>]&?)[ \t]*")
_ESCAPED_OR_SINGLE_QUOTED = re.compile(r"\\.|\$'(?:\\.|[^'\\])*'?|'[^']*'?", re.DOTALL)
# This matches `(...))`, with up to two further levels of parentheses inside.
_ARITHMETIC = re.compile(r"\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)\)")
_WORD_ENDS = " \t\n;&|()<>"


class Word(NamedTuple):
    """One word as it is written, with its quotes, and the position in the script at which it starts."""

    text: str
    start: int


class SimpleCommand(NamedTuple):
    """A program with its arguments and leading assignments. Redirections are not among its words."""

    words: list[Word]
    here_documents: list[Word]  # Each holds the whole body of one here-document.
    redirections: list[tuple[str, Word]]  # The operator and the target of each, such as ">>" and "log.txt".


class _PendingHereDocument(NamedTuple):
    """A here-document whose `<<` has been read, and whose body starts on the next line."""

    delimiter: str
    strips_tabs: bool
    command: SimpleCommand


def simple_commands(script: str) -> list[SimpleCommand]:
    """Return every simple command of the script, including those inside `$(...)` and backquotes."""
    scanner = _Scanner(script)
    scanner.read_commands(closer="")
    return [command for command in scanner.commands if command.words or command.redirections]


class _Scanner:
    """Moves through a script from left to right, and collects its commands."""

    def __init__(self, script: str) -> None:
        self.commands: list[SimpleCommand] = []
        self._script = script
        self._position = 0
        self._pending: list[_PendingHereDocument] = []

    def read_commands(self, closer: str) -> None:
        """Read commands up to and including the character `closer`, or to the end of the script."""
        command = self._start_command()
        while True:
            self._take(_BLANKS_AND_COMMENT)
            character = self._peek()
            if character in ("", closer):
                self._position += 1
                return
            if redirection := self._take(_REDIRECTION):
                self._read_redirection_target(redirection[1], command, closer)
            elif character not in _WORD_ENDS:
                command.words.append(self._read_word(closer))
            else:
                self._position += 1
                if character == "(":
                    self._read_parenthesized()
                elif character == "\n":
                    self._read_here_documents()
                command = self._start_command()

    def _start_command(self) -> SimpleCommand:
        self.commands.append(SimpleCommand([], [], []))
        return self.commands[-1]

    def _peek(self, length: int = 1) -> str:
        return self._script[self._position : self._position + length]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past the pattern if it matches at the current position."""
        match = pattern.match(self._script, self._position)
        if match:
            self._position = match.end()
        return match

    def _read_word(self, closer: str) -> Word:
        start = self._position
        while self._peek() and self._peek() not in _WORD_ENDS + closer:
            self._read_part_of_word(in_double_quotes=False)
        if self._script.endswith("=", start, self._position) and self._peek() == "(":
            self._read_array()
        return Word(self._script[start : self._position], start)

    def _read_array(self) -> None:
        """Read the `(...)` of an array assignment. It is recorded as a command, because scripts often run arrays."""
        array = self._start_command()
        array.words.append(Word("(", self._position))  # With this first word, a leading `A=b` is no assignment.
        self._position += 1
        while self._take(_BLANKS_AND_COMMENT) and self._peek() not in ("", ")"):
            if self._peek() in _WORD_ENDS:
                self._position += 1
            else:
                array.words.append(self._read_word(closer=")"))
        self._position += 1

    def _read_part_of_word(self, in_double_quotes: bool) -> None:
        """Move past one character, or past the whole quoted text or substitution that starts here."""
        character, pair = self._peek(), self._peek(2)
        if (character == "\\" or not in_double_quotes) and self._take(_ESCAPED_OR_SINGLE_QUOTED):
            return
        self._position += 2 if pair in ("$(", "${") else 1
        if pair == "$(":
            self._read_parenthesized()
        elif pair == "${":
            self._read_up_to("}", in_double_quotes)
        elif character == "`":
            self.read_commands(closer="`")
        elif character == '"':
            self._read_up_to('"', in_double_quotes=True)

    def _read_up_to(self, closer: str, in_double_quotes: bool) -> None:
        while self._peek() not in ("", closer):
            self._read_part_of_word(in_double_quotes)
        self._position += 1

    def _read_parenthesized(self) -> None:
        """Read what follows an opening parenthesis: either commands, or arithmetic, in which `<<` is a shift."""
        if not self._take(_ARITHMETIC):
            self.read_commands(closer=")")

    def _read_redirection_target(self, operator: str, command: SimpleCommand, closer: str) -> None:
        target = self._read_word(closer)
        command.redirections.append((operator, target))
        if operator in ("<<", "<<-"):
            delimiter = re.sub(r"""['"\\]""", "", target.text)
            self._pending.append(_PendingHereDocument(delimiter, operator == "<<-", command))

    def _read_here_documents(self) -> None:
        """Read the bodies of the here-documents that the previous line has opened."""
        for delimiter, strips_tabs, command in self._pending:
            indentation = r"\t*" if strips_tabs else ""
            last_line = re.compile(rf"^{indentation}{re.escape(delimiter)}$|\Z", re.MULTILINE)
            end = last_line.search(self._script, self._position)
            assert end is not None
            command.here_documents.append(Word(self._script[self._position : end.start()], self._position))
            self._position = end.end() + 1
        self._pending.clear()
