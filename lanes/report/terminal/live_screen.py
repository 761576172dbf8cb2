"""A terminal with colours, and the running jobs redrawn below the lines that stay."""

import os
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TextIO

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from lanes.report.sanitize import one_line
from lanes.report.styled_lines import Line, labelled
from lanes.report.terminal.progress import Progress, RunningJob
from lanes.report.terminal.screen import encodable
from lanes.text import duration

MAX_JOBS = 12
BAR_WIDTH = 24
MARGIN = 3  # keeps an echoed ^C from wrapping, which would leave a stale row behind


class LiveScreen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._console = Console(file=stream, color_system=None if os.environ.get("NO_COLOR") else "standard")
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._waiting: list[Line] = []

    def write(self, lines: Iterable[Line]) -> None:
        # Every print redraws the running jobs, so lines wait for the next tick, unless there is nothing to redraw.
        self._waiting += lines
        if not self._live.is_started:
            self._print_waiting()

    def refresh(self, progress: Progress) -> None:
        if not self._live.is_started:
            self._live.start()
            self._console.show_cursor()  # nobody could bring it back after a SIGKILL
        width, height = self._console.size
        rows = _rows(progress, max(1, min(MAX_JOBS, height - 5)), width)
        self._live.update(Text("\n").join(self._cropped(row, width - MARGIN) for row in rows))
        with self._console:
            self._print_waiting()
            self._live.refresh()

    def close(self) -> None:
        self._live.stop()
        self._print_waiting()

    def _print_waiting(self) -> None:
        lines, self._waiting = self._waiting, []
        if lines:
            segments = [segment for line in lines for segment in (*self._segments(line), Segment.line())]
            self._console.print(Segments(segments), crop=False)

    def _cropped(self, line: Line, width: int) -> Text:
        text = Text.assemble(*((part.text, part.style or "") for part in self._segments(line)))
        text.expand_tabs()
        text.truncate(max(1, width))
        return text

    def _segments(self, line: Line) -> Iterator[Segment]:
        return (Segment(encodable(text, self._stream), Style.parse(style)) for text, style in line.spans)


def _rows(progress: Progress, most: int, width: int) -> Iterator[Line]:
    shown = {one_line(name): job for name, job in islice(progress.running.items(), most)}
    yield from (Line(job.follower.unfinished) for job in shown.values() if job.follower)
    name_width = min(max(map(cell_len, shown), default=0), width // 2)
    for name, job in shown.items():
        text = f"{set_cell_size(name, name_width)}  {duration(int(job.seconds)):>3}{_tests(job)}"
        yield labelled("running", text, job.activity, "cyan")
    if len(progress.running) > most:
        yield labelled("", "", f"and {len(progress.running) - most:,} more")
    yield _total(progress)


def _tests(job: RunningJob) -> str:
    if not (job.planned or job.tests.total):
        return ""
    planned = f"/{job.planned:,}" if job.planned >= job.tests.total else ""
    failed = job.tests.failed + job.tests.errors
    return f"  {job.tests.total:,}{planned} tests" + (f", {failed:,} failed" if failed else "")


def _total(progress: Progress) -> Line:
    filled = BAR_WIDTH * progress.finished // max(1, progress.total)
    troubled = f", {progress.troubled:,} did not pass" if progress.troubled else ""
    return Line(
        (f"[{'=' * filled:{BAR_WIDTH}}] ", "red" if progress.troubled else "green"),
        f"{progress.finished:,}/{progress.total:,} done{troubled}",
        (f"  {duration(int(time.monotonic() - progress.started))}", "dim"),
    )
