"""`report.html`: a static page and the run's data in one file, drawn by its own script."""

from lanes.report.html.page import write_html

__all__ = ["write_html"]
