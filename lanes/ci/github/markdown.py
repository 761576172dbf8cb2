"""Builds GitHub Flavored Markdown in which text from jobs is shown literally.

Such text always goes into a code span or a code block. Anywhere else, GitHub turns even escaped text into links,
mentions, emoji and formulas. For links, see
https://docs.github.com/en/get-started/writing-on-github/working-with-advanced-formatting/autolinked-references-and-urls
"""

import re
from collections.abc import Iterable, Sequence

from lanes.report.sanitize import one_line


def code_span(text: str, max_length: int = 300) -> str:
    """Return the text as inline code on one line, or "" if the text is blank."""
    text = one_line(text, max_length).strip()
    if not text:
        return ""
    delimiter = _backtick_delimiter(text, min_length=1)
    if "`" in text:
        text = f" {text} "  # The spaces keep a backtick at either end from joining the delimiter.
    return f"{delimiter}{text}{delimiter}"


def code_block(lines: Iterable[str]) -> str:
    """Return the lines as a fenced code block."""
    text = "\n".join(lines)
    fence = _backtick_delimiter(text, min_length=3)
    return f"{fence}text\n{text}\n{fence}"


def collapsed_section(title: str, markdown: str) -> str:
    """Return a section that shows only its title until the reader opens it. The title is not escaped."""
    return f"<details><summary>{title}</summary>\n\n{markdown}\n\n</details>"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table. Each cell must already be Markdown, because only its `|` characters are escaped."""
    separator = ["---"] * len(header)
    lines = []
    for row in (header, separator, *rows):
        cells = [cell.replace("|", "\\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _backtick_delimiter(text: str, min_length: int) -> str:
    """Return a run of backticks that is longer than any in the text, so that the text cannot end the code early."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(min_length, longest_run + 1)
