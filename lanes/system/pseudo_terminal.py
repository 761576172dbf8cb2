"""Creates a pseudo-terminal, and tells what the program inside it is doing."""

import errno
import os
import sys
import termios
import tty
from contextlib import suppress
from typing import Any

from lanes.system.keyboard import has_input, read_typed_lines

CAN_SEE_READERS = sys.platform == "linux"  # `PseudoTerminal.is_being_read` finds a program that waits in `read`.

_READ_SIZE = 2**16
_MAX_BYTES_AT_ONCE = 2**18  # This is more than a pseudo-terminal can hold.


class PseudoTerminal:
    """A pseudo-terminal. A program gets its *device*, and Lanes keeps the other end, which is the *controller*."""

    def __init__(self, modes: list[Any]) -> None:
        """Give the terminal these `termios` modes."""
        self.controller, device = os.openpty()
        self.path = os.ttyname(device)
        # This descriptor is opened anew so that it can be non-blocking while the program's is not.
        self._probe: int | None = os.open(self.path, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        os.close(device)
        os.set_blocking(self.controller, False)
        termios.tcsetattr(self._probe, termios.TCSANOW, modes)
        self.interrupt_key: bytes = modes[tty.CC][termios.VINTR]
        self.end_of_input_key: bytes = modes[tty.CC][termios.VEOF]
        self.is_polled = False  # The owner sets this while it knows that a program waits for input in epoll.
        self._size = (0, 0)
        self._session = 0

    def open_device(self) -> int:
        """Return a new descriptor of the device, to give to a program. The caller has to close it."""
        return os.open(self.path, os.O_RDWR | os.O_NOCTTY)

    def release_device(self) -> None:
        """Stop watching the device, so that the output ends when the last program has closed it."""
        if self._probe is not None:
            os.close(self._probe)
            self._probe = None

    def close(self) -> None:
        """Close the terminal, which hangs up on any program that still uses it."""
        self.release_device()
        os.close(self.controller)

    def read(self) -> bytes:
        """Return the output that is waiting, or b"" at its end. Raise `BlockingIOError` if there is none yet."""
        data = b""
        try:
            while len(data) < _MAX_BYTES_AT_ONCE and (chunk := os.read(self.controller, _READ_SIZE)):
                data += chunk
        except OSError as error:
            if not data and error.errno != errno.EIO:  # Linux reports the end of the output as EIO.
                raise
        return data

    def write(self, keys: bytes) -> bytes:
        """Type the keys, and return those for which the terminal has no room yet."""
        try:
            return keys[os.write(self.controller, keys) :]
        except BlockingIOError:
            return keys

    def resize(self, rows: int, columns: int) -> None:
        """Set the window size. The kernel tells the foreground programs with SIGWINCH."""
        if (rows, columns) != self._size and self._probe is not None:
            self._size = (rows, columns)
            termios.tcsetwinsize(self.controller, self._size)

    @property
    def reads_lines(self) -> bool:
        """Whether the terminal is in canonical mode. A line editor or a pager turns that off while it waits."""
        return bool(termios.tcgetattr(self.controller)[tty.LFLAG] & termios.ICANON)

    @property
    def sends_signals(self) -> bool:
        """Whether Ctrl-C means SIGINT. A program that turns this off wants to read the key itself."""
        return bool(termios.tcgetattr(self.controller)[tty.LFLAG] & termios.ISIG)

    def session(self) -> int:
        """Return the id of the session whose controlling terminal this is, or 0 once its command has ended."""
        with suppress(OSError):
            if group := os.tcgetpgrp(self.controller):
                self._session = self._session or os.getsid(group)  # The group's leader may end before the session.
                return self._session
        return 0

    def is_being_read(self) -> bool:
        """Return whether a program is waiting for input. One that waits in `select` for a whole line is not noticed."""
        if self._probe is None or not self.session() or has_input(self._probe):
            return False
        if self.is_polled or not self.reads_lines:
            return True
        # Linux lets one process at a time read a terminal. An empty read fails only while another process has its turn:
        # see `atomic_read_lock` in https://github.com/torvalds/linux/blob/v6.6/drivers/tty/n_tty.c
        try:
            os.read(self._probe, 0)
        except OSError as error:
            return CAN_SEE_READERS and error.errno == errno.EAGAIN
        return False

    def discard_input(self) -> int:
        """Discard what was typed and has not been read, and return how many lines that was."""
        if self._probe is None:
            return 0
        unread = read_typed_lines(self._probe)
        termios.tcflush(self._probe, termios.TCIFLUSH)
        return sum(map(unread.count, (b"\n", b"\r", self.end_of_input_key)))
