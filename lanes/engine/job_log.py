"""Carries the output of a job's processes from pipes to log files, and masks it before it reaches the disk."""

import os
from collections.abc import Callable
from pathlib import Path

from lanes.secrets.masker import Masker
from lanes.system.signals import enlarge_pipe

_OPEN_FLAGS = os.O_RDWR | os.O_CREAT | os.O_APPEND
_DEFAULT_PIPE_SIZE = 2**16
_WIDE_PIPE_SIZE = 2**20
_MAX_LABELLED_LINE_LENGTH = 2**16


class Log:
    """An append-only file for a job's output: its log, or a file that a command's output is redirected to.

    A failed write is stored in `write_error` and not raised, because the job's processes must still be supervised.
    """

    def __init__(self, path: Path, masker: Masker) -> None:
        self.path = path
        self.write_error: OSError | None = None
        self.echo: Callable[[bytes], None] | None = None  # This shows what is written, if the job has the terminal.
        self._masker = masker
        self._descriptor = os.open(path, _OPEN_FLAGS, 0o666)
        self._ends_mid_line = False
        self._bytes_written = 0

    @property
    def is_fully_masked(self) -> bool:
        """Whether all of the file is known to be masked. It is not once the job has written to it directly."""
        return self._is_in_place() and os.fstat(self._descriptor).st_size == self._bytes_written

    def restore(self) -> None:
        """Recreate the file with its content if the job has deleted or moved it, as by emptying `$LANES_JOB_DIR`."""
        if self._is_in_place():
            return
        import shutil

        self.path.parent.mkdir(parents=True, exist_ok=True)
        old_descriptor = self._descriptor
        self._descriptor = os.open(self.path, _OPEN_FLAGS, 0o666)
        with open(old_descriptor, "rb") as removed, open(self._descriptor, "ab", closefd=False) as file:
            removed.seek(0)
            shutil.copyfileobj(removed, file)

    def write(self, data: bytes) -> None:
        """Mask and append a complete text. For a stream, whose chunks may split a secret, use `OutputPipe`."""
        self.write_verbatim(self._masker.mask(data))

    def say(self, text: str) -> None:
        """Append a message from Lanes itself, masked, on a line of its own that starts with "lanes:"."""
        line = f"lanes: {text}\n"
        if self._ends_mid_line:
            line = "\n" + line
        self.write(line.encode(errors="backslashreplace"))

    def write_verbatim(self, data: bytes, echo: bool = True) -> None:
        """Append data without masking it. Turn `echo` off for data that reaches the screen in another way."""
        if data:
            self._ends_mid_line = not data.endswith(b"\n")
            if echo and self.echo:
                self.echo(data)
        try:
            while data:
                written = os.write(self._descriptor, data)
                self._bytes_written += written
                data = data[written:]
        except OSError as error:
            if self.write_error is None:
                self.write_error = OSError(error.errno, error.strerror, str(self.path))

    def close(self) -> None:
        os.close(self._descriptor)

    def _is_in_place(self) -> bool:
        """Return whether `path` still names the file that is open."""
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self.path))
        except FileNotFoundError:
            return False


class OutputPipe:
    """A pipe that a job's process writes to, and whose content is masked and appended to a log.

    With a `label`, each line in the log starts with that label in brackets. `ends` are the reading and the writing
    descriptor to use in place of a new pipe.
    """

    def __init__(self, log: Log, masker: Masker, label: str = "", ends: tuple[int, int] | None = None) -> None:
        self.reader, self.writer = ends or os.pipe()
        os.set_blocking(self.reader, False)
        self.log = log
        self.unmasked_copy: Log | None = None  # This file must be in the scratch folder, so that it is never kept.
        self.is_open = True
        self._stream = masker.stream()
        self._prefix = f"[{label}] ".encode() if label else b""
        self._partial_line = b""
        self._read_size = _DEFAULT_PIPE_SIZE

    def read_once(self) -> int:
        """Move the data that is in the pipe now to the log, and return its size. Close the pipe if it has ended.

        This does not wait. One read takes all that the pipe can hold. A loop would never end if a background process
        kept writing.
        """
        try:
            data = self._read()
        except BlockingIOError:
            return 0
        if not data:
            self.close()
            return 0
        if self.unmasked_copy:
            self.unmasked_copy.write_verbatim(data)
        self._accept(data)
        return len(data)

    def close(self) -> None:
        """Close the reading end, and log the output that was held back as a possible start of a secret."""
        if self.is_open:
            self.is_open = False
            os.close(self.reader)
            self._write(self._stream.flush(), is_last=True)

    def _read(self) -> bytes:
        data = os.read(self.reader, self._read_size)
        if len(data) == self._read_size == _DEFAULT_PIPE_SIZE:
            self._widen()
        return data

    def _accept(self, data: bytes) -> None:
        self._write(self._stream.feed(data))

    def _widen(self) -> None:
        """Switch to a larger pipe and larger reads, for a process that prints enough to fill the pipe."""
        enlarge_pipe(self.reader)
        self._read_size = _WIDE_PIPE_SIZE
        # glibc maps fresh pages for every large buffer, which is slow, until a still larger block has been freed. This
        # line allocates and frees such a block. See "dynamic mmap threshold" in the manual page mallopt(3).
        bytes(8 * _WIDE_PIPE_SIZE)

    def _write(self, masked: bytes, is_last: bool = False) -> None:
        if not self._prefix:
            self._append(masked)
            return
        lines = (self._partial_line + masked).split(b"\n")
        self._partial_line = lines.pop()
        if self._partial_line and (is_last or len(self._partial_line) > _MAX_LABELLED_LINE_LENGTH):
            lines.append(self._partial_line)
            self._partial_line = b""
        self._append(b"".join(self._prefix + line + b"\n" for line in lines))

    def _append(self, data: bytes) -> None:
        self.log.write_verbatim(data)
