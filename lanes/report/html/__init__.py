"""Writes `report.html`, a single file that holds the run's data and the script that displays it."""

from lanes.report.html.page import write_html

__all__ = ["write_html"]
