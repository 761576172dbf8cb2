"""Carries messages between the processes of a pytest's pool, over a pair of sockets.

The functions are bound at import, because a test may replace `os.read`, `open` or `pickle.loads`.
"""

from __future__ import annotations

import os
from io import BytesIO, FileIO
from typing import Any

try:  # pytest does not import `pickle`, so a project may have a module of that name.
    from _pickle import Pickler, loads
except ImportError:  # PyPy has only this one.
    from pickle import Pickler, loads

PACKAGE_PARENT = os.path.dirname(os.path.dirname(__spec__.origin or ""))  # A new process imports the plugin from here.
_HEADER_BYTES = 4
_PLAIN_TYPES: tuple[Any, ...] = (str, int, float, bytes, tuple, list, dict, set, frozenset)


class _PlainPickler(Pickler):
    """Pickles every object as a built-in type, so that the receiver never has to import a test's module."""

    def reducer_override(self, value: Any) -> Any:
        if any(value is plain for plain in _PLAIN_TYPES):
            return NotImplemented
        try:
            for plain in _PLAIN_TYPES:
                if isinstance(value, plain):
                    return plain, (str.__str__(value) if plain is str else plain(value),)
            return str, (str.__str__(str(value)),)
        except Exception:
            return str, (object.__repr__(value),)


class Channel:
    """One end of a connection. Each message is a pickle that follows its length."""

    def __init__(self, descriptor: int) -> None:
        self._file = FileIO(descriptor, "r+")
        self._received = bytearray()

    def fileno(self) -> int:
        return self._file.fileno()

    def send(self, *message: object) -> None:
        """Send a tuple. Raise `OSError` if the other end is closed."""
        buffer = BytesIO()
        _PlainPickler(buffer, protocol=-1).dump(message)
        unsent = memoryview(buffer.tell().to_bytes(_HEADER_BYTES, "big") + buffer.getvalue())
        while unsent:
            unsent = unsent[self._file.write(unsent) :]

    def receive(self) -> Any:
        """Wait for one message, and read nothing beyond it. Raise `EOFError` if the other end is closed."""
        return loads(self._read_exactly(int.from_bytes(self._read_exactly(_HEADER_BYTES), "big")))

    def receive_available(self) -> list[Any]:
        """Read once, and return the messages that are complete. Raise `EOFError` if the other end is closed."""
        received = self._received
        received += self._read(1 << 16)
        messages = []
        while len(received) >= (end := _HEADER_BYTES + int.from_bytes(received[:_HEADER_BYTES], "big")):
            messages.append(loads(received[_HEADER_BYTES:end]))
            del received[:end]
        return messages

    def close(self) -> None:
        self._file.close()

    def _read_exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += self._read(size - len(data))
        return data

    def _read(self, size: int) -> bytes:
        try:
            data = self._file.read(size)
        except ConnectionError:
            raise EOFError from None
        if not data:
            raise EOFError
        return data
