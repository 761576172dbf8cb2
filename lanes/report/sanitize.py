"""Text from jobs, made harmless: it cannot move the cursor, change colours or reorder what is around it."""

import re

# Not compiled here: most runs need neither.
_ESCAPE_SEQUENCE = r"""(?x)
    \x1b(?: \[ [0-?]* [ -/]* [@-~]                     # colours and cursor movement
          | [\]PX^_] [^\x07\x1b\n]* (?:\x07|\x1b\\)    # titles, links and other strings
          | [ -/]* [0-~] )"""
_UNPRINTABLE = r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def one_line(text: str, most: int | None = None) -> str:
    """Without escape sequences, and with control characters spelled out, line breaks too."""
    if not text.isprintable():
        text = re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], re.sub(_ESCAPE_SEQUENCE, "", text))
    return text if most is None or len(text) <= most else f"{text[: most - 3]}..."


def printable_lines(text: str, most: int | None = None) -> list[str]:
    """Output as a terminal would have left it: of a line that a progress bar rewrote, the last state."""
    lines = text.removesuffix("\n").split("\n") if text else []
    return [one_line(line.rstrip("\r").rpartition("\r")[2], most) for line in lines]
