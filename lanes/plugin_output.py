"""Captures what a plugin and its child processes write to standard output and error, so that it can be masked.

The output goes to unlinked files. A pipe would need a thread to empty it, and the main process forks.
"""

import fcntl
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, TextIO

from lanes.secrets.masker import Masker

STDOUT = 1
STDERR = 2
_CHUNK_BYTES = 2**20

_is_capturing = False


def own_stream(descriptor: int) -> TextIO:
    """Return an unbuffered text stream for the descriptor. A plugin may close it without harming Lanes' own streams."""
    raw = io.FileIO(descriptor, "w", closefd=False)
    return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", write_through=True)


@contextmanager
def masked_output(masker: Masker | None, write: Callable[[bytes], None] | None = None) -> Iterator[None]:
    """Capture the block's output, and pass it on with secrets masked when the block ends.

    It goes to `write`, or else to the descriptor that it was written to. Without a masker, it is discarded. In nested
    blocks, the outer one gets all of the output.
    """
    global _is_capturing
    if _is_capturing:
        yield
        return
    files = _capture_files(os.getpid())
    try:
        _is_capturing = True
        with _redirected(files):
            yield
    finally:
        _is_capturing = False
        for descriptor, file in files.items():
            for chunk in _take_masked(file.fileno(), masker):
                if write:
                    write(chunk)
                else:
                    _write_to_console(descriptor, chunk)


@cache
def _capture_files(_pid: int) -> dict[int, IO[bytes]]:
    """Return the file that stands in for each standard descriptor. Each process has its own, and reuses them."""
    files: dict[int, IO[bytes]] = {}
    for descriptor in (STDOUT, STDERR):
        files[descriptor] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        # In append mode, a write after the file was emptied starts at its beginning, and leaves no hole.
        fcntl.fcntl(files[descriptor], fcntl.F_SETFL, os.O_APPEND)
    return files


@contextmanager
def _redirected(files: dict[int, IO[bytes]]) -> Iterator[None]:
    """Point each descriptor at its file during the block, and give the block its own `sys.stdout` and `sys.stderr`."""
    streams = (sys.stdout, sys.stderr)
    _flush(streams)
    originals = {descriptor: os.dup(descriptor) for descriptor in files}
    try:
        for descriptor, file in files.items():
            os.dup2(file.fileno(), descriptor)
        sys.stdout, sys.stderr = own_stream(STDOUT), own_stream(STDERR)
        yield
    finally:
        sys.stdout, sys.stderr = streams
        _flush(streams)  # The plugin may have written to these too, as through a logging handler that existed before.
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)


def _flush(streams: tuple[TextIO | None, ...]) -> None:
    for stream in streams:
        if stream:
            with suppress(OSError, ValueError):  # A broken console is reported by the code that writes to it.
                stream.flush()


def _take_masked(file: int, masker: Masker | None) -> Iterator[bytes]:
    """Yield the file's content with secrets masked, or nothing without a masker. Then empty the file."""
    size = os.fstat(file).st_size
    if not size:
        return
    try:
        if masker is not None:
            stream = masker.stream()
            for offset in range(0, size, _CHUNK_BYTES):
                yield stream.feed(os.pread(file, _CHUNK_BYTES, offset))
            yield stream.flush()
    finally:
        os.ftruncate(file, 0)


def _write_to_console(descriptor: int, data: bytes) -> None:
    with suppress(BrokenPipeError):  # The program that read the output has exited, which is not the plugin's failure.
        while data:
            data = data[os.write(descriptor, data) :]
