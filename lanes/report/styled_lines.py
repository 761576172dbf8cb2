"""Builds the lines that reporters print: a label at the left, then text. Only a terminal shows their styles."""

import os
from collections.abc import Iterator
from pathlib import Path

from lanes.report.sanitize import one_line, printable_lines
from lanes.results import Outcome

OUTCOME_STYLES: dict[Outcome, str] = {
    "passed": "green",
    "cached": "green",
    "flaky": "yellow",
    "skipped": "dim",
    "failed": "bold red",
    "error": "bold red",
    "inconclusive": "bold yellow",
    "blocked": "yellow",
    "cancelled": "yellow",
}
INDENT = " " * 9  # This is as wide as the column of labels.
MAX_LINE_LENGTH = 500


class Line:
    """One line of output, made of spans. Each span is a plain string or a pair of text and style.

    Every span is sanitized, so a line never holds a control character. `str(line)` gives the text without styles.
    """

    __slots__ = ("spans",)

    def __init__(self, *spans: str | tuple[str, str]) -> None:
        self.spans: list[tuple[str, str]] = []
        for span in spans:
            text, style = (span, "none") if isinstance(span, str) else span
            if text:
                self.spans.append((one_line(text), style))

    def __str__(self) -> str:
        return "".join(text for text, _ in self.spans)


BLANK_LINE = Line()


def labelled_line(label: str, text: str, detail: str = "", style: str = "dim") -> Line:
    """Return a line with the label in `style`, then the text, then the dimmed detail."""
    padded_label = f"{label} ".ljust(len(INDENT))
    spaced_detail = f"  {detail}" if detail else ""
    return Line((padded_label, style), text, (spaced_detail, "dim"))


def labelled_paragraph(label: str, text: str, style: str = "dim") -> Iterator[Line]:
    """Yield a line for each line of the text. Only the first one shows the label."""
    for line in printable_lines(text):
        yield labelled_line(label, line, style=style)
        label = ""


def display_path(path: Path) -> str:
    """Return the path relative to the working directory if it is inside that, and unchanged otherwise."""
    return str(path).removeprefix(os.getcwd() + os.sep)
