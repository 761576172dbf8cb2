"""Shows a run in a terminal: permanent lines in colour, and below them a status area that is redrawn."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TextIO

import wcwidth

from lanes.report.sanitize import escape_unencodable, one_line
from lanes.report.styled_lines import Line, labelled_line
from lanes.report.terminal.progress import Progress, RunningJob
from lanes.text import duration

MAX_JOBS = 12
BAR_WIDTH = 24
RIGHT_MARGIN = 3  # This leaves space for an echoed ^C. If that wrapped, a stale row would stay on the screen.

# These are ECMA-48 control sequences. The cursor is never hidden, because nobody could show it again after a SIGKILL.
_ERASE_ROW = "\r\x1b[2K"
_CURSOR_UP = "\x1b[1A"
_STYLE_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


class LiveScreen:
    """A `Screen` that redraws the running jobs and a progress bar on each refresh."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._uses_colour = not os.environ.get("NO_COLOR")
        self._pending: list[Line] = []
        self._status_height = 0

    def write(self, lines: Iterable[Line]) -> None:
        """Add permanent lines. While the status area shows, they wait for its next redraw, which avoids flicker."""
        self._pending += lines
        if not self._status_height:
            self._draw([])

    def refresh(self, progress: Progress) -> None:
        """Print the pending lines, and redraw the status area so that it fits the terminal's current size."""
        width, height = shutil.get_terminal_size()
        max_jobs = max(1, min(MAX_JOBS, height - 5))
        rows = [self._render(row) for row in _status_lines(progress, max_jobs, width)]
        self._draw([wcwidth.clip(row, 0, max(1, width - RIGHT_MARGIN)) for row in rows])

    def close(self) -> None:
        """Remove the status area, and print the pending lines."""
        self._draw([])

    def _draw(self, status_rows: list[str]) -> None:
        """Erase the old status area, then print the pending lines and the new status area, all in one write."""
        erase = _CURSOR_UP.join([_ERASE_ROW] * self._status_height)
        permanent = "".join(f"{self._render(line)}\n" for line in self._pending)
        self._pending = []
        self._status_height = len(status_rows)
        self._stream.write(erase + permanent + "\n".join(status_rows))
        self._stream.flush()

    def _render(self, line: Line) -> str:
        """Return the line's text with its colour codes."""
        rendered = ""
        for text, style in line.spans:
            if self._uses_colour and style != "none":
                codes = ";".join(_STYLE_CODES[name] for name in style.split())
                rendered += f"\x1b[{codes}m{text}\x1b[0m"
            else:
                rendered += text
        return escape_unencodable(rendered, self._stream.encoding)


def _status_lines(progress: Progress, max_jobs: int, width: int) -> Iterator[Line]:
    """Yield the status area: a streamed log's incomplete line, up to `max_jobs` running jobs, and the progress bar."""
    shown = {one_line(job_id): job for job_id, job in islice(progress.running.items(), max_jobs)}
    for job in shown.values():
        if job.follower:
            yield Line(job.follower.partial_line)
    longest_name = max(map(wcwidth.width, shown), default=0)
    name_width = min(longest_name, width // 2)
    for name, job in shown.items():
        fitted_name = wcwidth.ljust(wcwidth.clip(name, 0, name_width), name_width)
        text = f"{fitted_name}  {duration(int(job.seconds)):>3}{_describe_test_progress(job)}"
        yield labelled_line("running", text, job.activity, "cyan")
    if len(progress.running) > max_jobs:
        yield labelled_line("", "", f"and {len(progress.running) - max_jobs:,} more")
    yield _progress_bar(progress)


def _describe_test_progress(job: RunningJob) -> str:
    """Return a text such as "  12/40 tests (9 reused), 1 failed", or "" if no test was planned or reported."""
    if not (job.planned_tests or job.tests.total):
        return ""
    text = f"  {job.tests.total:,}"
    if job.planned_tests >= job.tests.total:
        text += f"/{job.planned_tests:,}"
    text += " tests"
    if job.tests.reused:
        text += f" ({job.tests.reused:,} reused)"
    if failed := job.tests.failed + job.tests.errors:
        text += f", {failed:,} failed"
    return text


def _progress_bar(progress: Progress) -> Line:
    """Return the line with the bar, the number of finished jobs and the elapsed time."""
    filled_width = BAR_WIDTH * progress.finished // max(1, progress.total)
    bar = ("=" * filled_width).ljust(BAR_WIDTH)
    colour = "green"
    text = f"{progress.finished:,}/{progress.total:,} done"
    if progress.failed:
        colour = "red"
        text += f", {progress.failed:,} did not pass"
    elapsed = duration(int(time.monotonic() - progress.started))
    return Line((f"[{bar}] ", colour), text, (f"  {elapsed}", "dim"))
