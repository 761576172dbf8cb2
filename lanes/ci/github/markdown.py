"""GitHub Flavored Markdown in which foreign text stays text.

It always goes into code: outside it, GitHub makes links, mentions, emoji and formulas even of escaped text.
"""

import re
from collections.abc import Iterable, Sequence

from lanes.report.sanitize import one_line


def code(text: str, most: int = 300) -> str:
    text = one_line(text, most).strip()
    ticks = _more_backticks(text, 1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}" if text else ""


def fenced(lines: Iterable[str]) -> str:
    text = "\n".join(lines)
    ticks = _more_backticks(text, 3)
    return f"{ticks}text\n{text}\n{ticks}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already."""
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in (header, ["---"] * len(header), *rows))
    return "\n".join(f"| {line} |" for line in lines)


def _more_backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
