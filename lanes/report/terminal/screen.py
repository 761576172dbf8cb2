"""Where lines go: the choice of a screen, and the plain one."""

import os
import time
from collections.abc import Iterable
from typing import Protocol, TextIO

from lanes.report.styled_lines import Line, labelled
from lanes.report.terminal.progress import Progress
from lanes.text import duration, list_briefly

QUIET_SECONDS = 30


class Screen(Protocol):
    def write(self, lines: Iterable[Line]) -> None:
        """Adds lines that stay. They show by the next `refresh` or `close`."""

    def refresh(self, progress: Progress) -> None: ...

    def close(self) -> None: ...


def screen_for(stream: TextIO) -> Screen:
    if stream.isatty() and os.environ.get("TERM") != "dumb":
        from lanes.report.terminal.live_screen import LiveScreen

        return LiveScreen(stream)
    return PlainScreen(stream)


def encodable(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


class PlainScreen:
    """Lines and nothing else. After a long silence it says what is still running."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._written = time.monotonic()

    def write(self, lines: Iterable[Line]) -> None:
        if text := "".join(f"{line}\n" for line in lines):
            self._stream.write(encodable(text, self._stream))
            self._stream.flush()
            self._written = time.monotonic()

    def refresh(self, progress: Progress) -> None:
        if progress.running and time.monotonic() - self._written >= QUIET_SECONDS:
            jobs = [f"{name} ({duration(round(job.seconds))})" for name, job in progress.running.items()]
            self.write([labelled("running", list_briefly(jobs), f"{progress.finished:,} of {progress.total:,} done")])

    def close(self) -> None:
        pass
