"""Lines of a log: a label at the left, then text, in styles that only a terminal shows."""

from collections.abc import Iterator

from lanes.report.sanitize import one_line, printable_lines
from lanes.results import Outcome

STYLES: dict[Outcome, str] = {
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
INDENT = " " * 9


class Line:
    """Made of texts, or pairs of text and style. It holds no control character, whatever it was given."""

    __slots__ = ("spans",)

    def __init__(self, *spans: str | tuple[str, str]) -> None:
        pairs = ((span, "none") if isinstance(span, str) else span for span in spans)
        self.spans = [(one_line(text), style) for text, style in pairs if text]

    def __str__(self) -> str:
        return "".join(text for text, _ in self.spans)


BLANK = Line()


def labelled(label: str, text: str, aside: str = "", style: str = "dim") -> Line:
    return Line((f"{label} ".ljust(len(INDENT)), style), text, (aside and f"  {aside}", "dim"))


def paragraph(label: str, text: str, style: str = "dim") -> Iterator[Line]:
    """Text that may have several lines, with the label on the first."""
    for number, line in enumerate(printable_lines(text)):
        yield labelled("" if number else label, line, style=style)
