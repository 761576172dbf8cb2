"""Shows a run as plain lines, for output that goes to a pipe, a file or a dumb terminal."""

import time
from collections.abc import Iterable
from typing import TextIO

from lanes.report.sanitize import escape_unencodable
from lanes.report.styled_lines import Line, labelled_line
from lanes.report.terminal.progress import Progress
from lanes.text import duration, list_briefly

MAX_SILENCE_SECONDS = 30


class PlainScreen:
    """A `Screen` that prints each line at once, without colours or cursor movement."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._last_write_time = time.monotonic()

    def write(self, lines: Iterable[Line]) -> None:
        if text := "".join(f"{line}\n" for line in lines):
            self._stream.write(escape_unencodable(text, self._stream.encoding))
            self._stream.flush()
            self._last_write_time = time.monotonic()

    def refresh(self, progress: Progress) -> None:
        """Print which jobs are still running, if nothing has been printed for `MAX_SILENCE_SECONDS`."""
        if progress.running and time.monotonic() - self._last_write_time >= MAX_SILENCE_SECONDS:
            jobs = [f"{job_id} ({duration(round(job.seconds))})" for job_id, job in progress.running.items()]
            done = f"{progress.finished:,} of {progress.total:,} done"
            self.write([labelled_line("running", list_briefly(jobs), done)])

    def close(self) -> None:
        """Do nothing, because this screen has no status area and holds back no lines."""
