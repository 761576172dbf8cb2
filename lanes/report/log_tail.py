"""Reading a job's log, which may be huge, still growing, or not there at all."""

import os
from pathlib import Path

from lanes.report.sanitize import printable_lines

MAX_LINE_LENGTH = 64 * 1024
GLIMPSE = 64 * 1024  # of a flood, until its end


def tail(log: Path | str, lines: int, most_bytes: int = 16 * 1024) -> list[str]:
    """The last lines, printable."""
    data, left_out = _read_end(log, 0, most_bytes, most_bytes)
    found = printable_lines(data.decode(errors="replace").rstrip())
    if left_out and len(found) > 1:
        del found[0]  # its start is missing
    return found[-lines:]


class LogFollower:
    """Hands out each line of a growing log once."""

    def __init__(self, log: Path, most_bytes: int = 4 * 1024 * 1024) -> None:
        """Past `most_bytes` in one call it skips ahead, so that a flood of output cannot hold up the scheduler."""
        self._log = log
        self._most_bytes = most_bytes
        self._offset = 0
        self._unfinished = b""

    def lines(self, final: bool = False) -> list[str]:
        """The new lines, printable. An unfinished one is held back until it ends, or until the `final` call."""
        kept = self._most_bytes if final else min(self._most_bytes, GLIMPSE)
        data, left_out = _read_end(self._log, self._offset, self._most_bytes, kept)
        self._offset += left_out + len(data)
        gap = f"[{left_out:,} bytes came too fast to show; they are in {self._log}]\n" if left_out else ""
        data = os.fsencode(gap) + (b"" if left_out else self._unfinished) + data
        end = data.rfind(b"\n") + 1
        if final or len(data) - end > MAX_LINE_LENGTH:
            end = len(data)
        self._unfinished = data[end:]
        return printable_lines(data[:end].decode(errors="replace"))

    @property
    def unfinished(self) -> str:
        """The line that is being held back, printable."""
        return "".join(printable_lines(self._unfinished.decode(errors="replace")))


def _read_end(log: Path | str, offset: int, most_bytes: int, kept: int) -> tuple[bytes, int]:
    """What follows `offset`, or past `most_bytes` its last `kept` bytes; and how many were left out."""
    try:
        with open(log, "rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            start = file.seek(size - kept if size - offset > most_bytes else offset)
            return file.read(max(0, size - start)), start - offset
    except OSError:
        return b"", 0
