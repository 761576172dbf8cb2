"""Limits that keep the page small enough to open, whatever the jobs wrote."""

from lanes.report.sanitize import printable_lines


class SizeBudget:
    """How much more of one kind of content the page takes."""

    def __init__(self, size: int) -> None:
        self.left = size

    def fit(self, text: str, most: int, least: int = 0) -> str:
        """The text, printable, and cut in the middle to `most` characters; to `least` once the room is used up."""
        most = max(least, min(most, self.left))
        if not (text and most):
            return ""
        if len(text) > most:
            half = most // 2
            text = f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[len(text) - half :]}"
        self.left -= len(text)
        return "\n".join(printable_lines(text))
