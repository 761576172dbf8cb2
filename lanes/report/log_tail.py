"""Reads the end of a job's log, or follows the log as it grows. The log may be huge, or may not exist."""

import os
from pathlib import Path

from lanes.report.sanitize import printable_lines

# A follower stops waiting for the end of a line once the line has this many bytes.
MAX_LINE_LENGTH = 64 * 1024
# When a follower skips ahead in the log of a running job, it returns only this many of the newest bytes.
MAX_BYTES_AFTER_SKIP = 64 * 1024


def read_last_lines(log: Path | str, max_lines: int, max_bytes: int = 16 * 1024) -> list[str]:
    """Return the log's last lines as printable text, reading at most `max_bytes` of the file."""
    data, skipped_bytes = _read_from(log, offset=0, max_bytes=max_bytes, bytes_after_skip=max_bytes)
    lines = printable_lines(data.decode(errors="replace").rstrip())
    if skipped_bytes and len(lines) > 1:
        del lines[0]  # The start of the first line was not read.
    return lines[-max_lines:]


class LogFollower:
    """Follows a growing log, like `tail -f`, and returns each line once.

    If more than `max_bytes` arrive between two reads, the follower skips ahead and says so in a line of its own.
    Otherwise a job that prints very fast could hold up the scheduler.
    """

    def __init__(self, log: Path, max_bytes: int = 4 * 1024 * 1024) -> None:
        self._log = log
        self._max_bytes = max_bytes
        self._offset = 0
        self._partial_line = b""

    def read_new_lines(self, final: bool = False) -> list[str]:
        """Return the lines that were added since the last call, as printable text.

        A line without a line break is held back until it is complete, or until a call with `final`.
        """
        bytes_after_skip = self._max_bytes if final else min(self._max_bytes, MAX_BYTES_AFTER_SKIP)
        data, skipped_bytes = _read_from(self._log, self._offset, self._max_bytes, bytes_after_skip)
        self._offset += skipped_bytes + len(data)
        if skipped_bytes:
            notice = f"[{skipped_bytes:,} bytes came too fast to show; they are in {self._log}]\n"
            data = os.fsencode(notice) + data
        else:
            data = self._partial_line + data
        end = data.rfind(b"\n") + 1
        if final or len(data) - end > MAX_LINE_LENGTH:
            end = len(data)
        self._partial_line = data[end:]
        return printable_lines(data[:end].decode(errors="replace"))

    @property
    def partial_line(self) -> str:
        """Return the incomplete last line that `read_new_lines` is holding back, as printable text."""
        return "".join(printable_lines(self._partial_line.decode(errors="replace")))


def _read_from(log: Path | str, offset: int, max_bytes: int, bytes_after_skip: int) -> tuple[bytes, int]:
    """Return the log's bytes from `offset` to its end, and the number of bytes that were skipped.

    If there are more than `max_bytes`, only the last `bytes_after_skip` are read. An unreadable log counts as empty.
    """
    try:
        with open(log, "rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            start = size - bytes_after_skip if size - offset > max_bytes else offset
            file.seek(start)
            return file.read(max(0, size - start)), start - offset
    except OSError:
        return b"", 0
