"""Keeps `report.html` small enough to open, however much the jobs wrote."""

from lanes.report.sanitize import printable_lines


class SizeBudget:
    """Tracks how much more of one kind of content, such as text or images, the page may embed."""

    def __init__(self, size: int) -> None:
        self.remaining = size

    def fit_text(self, text: str, max_length: int, min_length: int = 0) -> str:
        """Return the text in printable form, shortened to fit, and subtract its length from the budget.

        Text that exceeds `max_length` or the remaining budget loses its middle. Up to `min_length` characters are kept
        even when the budget is used up.
        """
        allowed_length = max(min_length, min(max_length, self.remaining))
        if not text or not allowed_length:
            return ""
        if len(text) > allowed_length:
            half = allowed_length // 2
            start, end = text[:half], text[len(text) - half :]
            text = f"{start}\n[... {len(text) - 2 * half:,} characters left out ...]\n{end}"
        self.remaining -= len(text)
        return "\n".join(printable_lines(text))
