"""Turns what a program writes to a terminal into plain lines for a log."""

import codecs
import re

from lanes.system.escape_sequences import ESCAPE_SEQUENCE

_ESCAPE = re.compile(ESCAPE_SEQUENCE)
_CONTROL = re.compile(rf"{ESCAPE_SEQUENCE} | [\x00-\x08\x0a-\x1f]")
_CONTROL_OTHER_THAN_NEWLINE = re.compile(r"[\x00-\x08\x0b-\x1f]")
_COLOUR = re.compile(r"\x1b\[[\d;:]*m")
_CUT_OFF_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]{0,4096}\x1b?|[ -/]*)\Z")
_LINE_EDIT = re.compile(r"\x1b\[(\d{0,4})([CDGKP@])")
_MAX_LINE_LENGTH = 2**16


def without_escapes(data: bytes) -> str:
    """Return the text without its escape sequences."""
    return _ESCAPE.sub("", data.decode(errors="replace"))


class PlainText:
    """Removes colours and other escape sequences from a stream, and keeps only the last state of a rewritten line.

    Progress bars rewrite a line, and so does the line editor of a debugger's prompt. Movement between lines is ignored,
    so that a line which has ended is never lost.
    """

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._cut_off = ""  # The start of an escape sequence that the next chunk completes.
        self._line = ""
        self._column = 0

    def feed(self, chunk: bytes) -> bytes:
        """Take the next chunk, and return the lines that it completes."""
        text = self._cut_off + self._decoder.decode(chunk)
        self._cut_off = ""
        if cut_off := _CUT_OFF_ESCAPE.search(text):
            text, self._cut_off = text[: cut_off.start()], cut_off[0]
        text = _COLOUR.sub("", text)
        if self._column == len(self._line) and not _CONTROL_OTHER_THAN_NEWLINE.search(text):
            lines, newline, self._line = (self._line + text).rpartition("\n")
            self._column = len(self._line)
            lines += newline
        else:
            lines = self._render(text)
        if len(self._line) > _MAX_LINE_LENGTH:
            lines += self._take_line()
        return lines.encode(errors="surrogateescape")

    def flush(self) -> bytes:
        """Return the line that has not ended yet. It cannot be rewritten after that."""
        return self._take_line().encode(errors="surrogateescape")

    def _render(self, text: str) -> str:
        """Apply the text and its control sequences to the current line, and return the lines that end."""
        lines = []
        position = 0
        for control in _CONTROL.finditer(text):
            self._overwrite(text[position : control.start()])
            position = control.end()
            if control[0] == "\n":
                lines.append(f"{self._take_line()}\n")
            elif control[0] == "\r":
                self._column = 0
            elif control[0] == "\b":
                self._column = max(0, self._column - 1)
            elif edit := _LINE_EDIT.fullmatch(control[0]):
                self._edit(edit[2], int(edit[1] or 0))
        self._overwrite(text[position:])
        return "".join(lines)

    def _overwrite(self, text: str) -> None:
        if text:
            end = self._column + len(text)
            self._line = self._line[: self._column].ljust(self._column) + text + self._line[end:]
            self._column = end

    def _edit(self, function: str, parameter: int) -> None:
        """Apply one of the ECMA-48 functions that work within a line."""
        count = max(1, parameter)
        left, right = self._line[: self._column], self._line[self._column :]
        match function:
            case "C":  # Move right.
                self._column = min(self._column + count, _MAX_LINE_LENGTH)
            case "D":  # Move left.
                self._column = max(0, self._column - count)
            case "G":  # Move to a column.
                self._column = count - 1
            case "P":  # Delete characters.
                self._line = left + right[count:]
            case "@":  # Insert blanks.
                self._line = left + " " * count + right
            case "K":  # Erase to the end, to the start, or the whole line.
                self._line = {0: left, 1: " " * len(left) + right}.get(parameter, "")

    def _take_line(self) -> str:
        line = self._line
        self._line = ""
        self._column = 0
        return line
