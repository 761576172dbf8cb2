"""Defines `Screen`, the interface through which the terminal reporter prints."""

from collections.abc import Iterable
from typing import Protocol

from lanes.report.styled_lines import Line
from lanes.report.terminal.progress import Progress


class Screen(Protocol):
    """Displays a run's lines and its progress. `LiveScreen` and `PlainScreen` implement this."""

    def write(self, lines: Iterable[Line]) -> None:
        """Add permanent lines. They appear at the next `refresh` or `close`, or sooner."""

    def refresh(self, progress: Progress) -> None:
        """Show the current progress. The reporter calls this about ten times a second."""

    def close(self) -> None:
        """Remove the progress display, and print any lines that are still held back."""
