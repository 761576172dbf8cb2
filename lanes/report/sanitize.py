"""Makes text from jobs safe to display, so that it cannot move the cursor, change colours or reorder other text."""

import re

from lanes.system.escape_sequences import ESCAPE_SEQUENCE

# This matches control characters except tab, Unicode line separators, text direction controls and surrogates.
_UNPRINTABLE = r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def one_line(text: str, max_length: int | None = None) -> str:
    r"""Return the text as a single printable line, cut to `max_length` characters.

    Terminal escape sequences are removed. Other control characters are spelled out, so a line break becomes `\n`.
    """
    if not text.isprintable():
        text = re.sub(ESCAPE_SEQUENCE, "", text)
        text = re.sub(_UNPRINTABLE, lambda match: ascii(match[0]).strip("'"), text)
    if max_length is not None and len(text) > max_length:
        return f"{text[: max_length - 3]}..."
    return text


def printable_lines(text: str, max_length: int | None = None) -> list[str]:
    """Split a program's output into printable lines, each cut to `max_length` characters.

    If a progress bar rewrote a line with carriage returns, only the line's last state is kept, as in a terminal.
    """
    if not text:
        return []
    lines = []
    for line in text.removesuffix("\n").split("\n"):
        last_state = line.rstrip("\r").rpartition("\r")[2]
        lines.append(one_line(last_state, max_length))
    return lines


def escape_unencodable(text: str, encoding: str | None) -> str:
    """Replace each character that the encoding lacks with a backslash escape, so that writing the text cannot fail."""
    encoding = encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
