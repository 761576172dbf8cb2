"""Output on its way to disk. Nothing that is kept is written before it is masked."""

import os
from pathlib import Path

from lanes.secrets.masker import Masker
from lanes.system.signals import widen

_APPEND = os.O_RDWR | os.O_CREAT | os.O_APPEND
_CHUNK = 2**20
_NARROW_PIPE = 2**16
_MAX_LABELLED_LINE_LENGTH = 2**16


class Log:
    """A file that output is appended to. A failed write is remembered, because the job must still be supervised."""

    def __init__(self, path: Path, masker: Masker) -> None:
        self.path = path
        self.fault: OSError | None = None
        self._masker = masker
        self._descriptor = os.open(path, _APPEND, 0o666)
        self._line_open = False
        self._written = 0

    @property
    def is_all_ours(self) -> bool:
        """False once the job has written to the file itself, which nothing has masked."""
        return self._is_in_place() and os.fstat(self._descriptor).st_size == self._written

    def _is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self.path))
        except FileNotFoundError:
            return False

    def restore(self) -> None:
        """Puts the file back if the job has removed or moved it, as a clean-up of `$LANES_JOB_DIR` does."""
        if self._is_in_place():
            return
        import shutil

        self.path.parent.mkdir(parents=True, exist_ok=True)
        old, self._descriptor = self._descriptor, os.open(self.path, _APPEND, 0o666)
        with open(old, "rb") as removed, open(self._descriptor, "ab", closefd=False) as file:
            removed.seek(0)
            shutil.copyfileobj(removed, file)

    def write(self, data: bytes) -> None:
        """Whole text. A stream, where a secret may be split, needs an `Output`."""
        self.write_masked(self._masker.mask(data))

    def say(self, text: str) -> None:
        """A line of Lanes' own."""
        self.write(b"\n" * self._line_open + f"lanes: {text}\n".encode(errors="backslashreplace"))

    def write_masked(self, data: bytes) -> None:
        if data:
            self._line_open = not data.endswith(b"\n")
        try:
            while data:
                self._written += (written := os.write(self._descriptor, data))
                data = data[written:]
        except OSError as error:
            self.fault = self.fault or OSError(error.errno, error.strerror, str(self.path))

    def close(self) -> None:
        os.close(self._descriptor)


class Output:
    """A pipe from a job's process to a log."""

    def __init__(self, log: Log, masker: Masker, label: str = "") -> None:
        self.descriptor, self.inlet = os.pipe()
        os.set_blocking(self.descriptor, False)
        self.log = log
        self.unmasked: Log | None = None  # takes a copy that is to be judged and removed, never kept
        self.open = True
        self._stream = masker.stream()
        self._label = f"[{label}] ".encode() if label else b""
        self._line = b""
        self._widened = False

    def pump(self) -> None:
        """One read, which takes all that a pipe can hold, so a chatty background child cannot keep us here."""
        try:
            data = os.read(self.descriptor, _CHUNK if self._widened else _NARROW_PIPE)
        except BlockingIOError:
            return
        if not data:
            self.close()
            return
        if self.unmasked:
            self.unmasked.write_masked(data)
        self._write(self._stream.feed(data))
        if len(data) == _NARROW_PIPE and not self._widened:
            self._widened = True
            widen(self.descriptor)
            bytes(8 * _CHUNK)  # once glibc has freed this much, it stops mapping fresh pages for each chunk

    def close(self) -> None:
        if self.open:
            self.open = False
            os.close(self.descriptor)
            self._write(self._stream.flush(), last=True)

    def _write(self, data: bytes, last: bool = False) -> None:
        if not self._label:
            self.log.write_masked(data)
            return
        *lines, self._line = (self._line + data).split(b"\n")
        if self._line and (last or len(self._line) > _MAX_LABELLED_LINE_LENGTH):
            lines.append(self._line)
            self._line = b""
        self.log.write_masked(b"".join(self._label + line + b"\n" for line in lines))
