"""Passes what the user types from the main process to the slot of the job that has the terminal."""

import os
import signal
import termios
from contextlib import suppress
from types import FrameType

from lanes.engine.channel import KeyboardRequest
from lanes.engine.terminal.link import TerminalLink, UserTerminal
from lanes.system.keyboard import is_in_foreground, read_typed_lines, relay_modes, replace_modes

_STDIN = 0
_READ_SIZE = 4096


class KeyboardRelay:
    """Reads the keyboard while the job asks for it.

    At any other time the terminal keeps its own modes. So Ctrl-C works as in any run, and what the user types ahead is
    left for their shell.
    """

    def __init__(self) -> None:
        self.user = UserTerminal(os.dup(_STDIN), termios.tcgetattr(_STDIN))
        self._request = KeyboardRequest(is_wanted=False)
        self._has_hung_up = False

    def open_link(self) -> TerminalLink:
        """Create the pipe to the slots. Only this process may hold `writer`, so that its death closes the pipe."""
        self._reader, self.writer = os.pipe()
        os.set_blocking(self.writer, False)
        return TerminalLink(self.user, self._reader)

    def close_link(self) -> None:
        self.user.restore_modes()
        os.close(self._reader)
        os.close(self.writer)

    def obey(self, request: KeyboardRequest) -> None:
        """Start or stop reading the keyboard."""
        self._request = request
        if request.is_wanted:
            self.prepare()
        else:
            self.user.restore_modes()

    def prepare(self) -> list[int]:
        """Set the terminal's modes if the keyboard is to be read now, and return the descriptors to wait for.

        Call this before each wait, because a shell resets the modes when it suspends Lanes.
        """
        if not self._may_read():
            return []
        self._send(read_typed_lines(self.user.descriptor))
        replace_modes(self.user.descriptor, relay_modes(self.user.modes, self._request.passes_interrupt))
        return [self.user.descriptor]

    def pass_on(self) -> None:
        """Send the keys that are waiting to the job."""
        if not self._may_read():
            return
        keys = b""
        with suppress(OSError):
            keys = os.read(self.user.descriptor, _READ_SIZE)
        self._has_hung_up = not keys
        self._send(keys)

    def suspend(self, number: int, _frame: FrameType | None) -> None:
        """Handle Ctrl-Z: give the terminal its modes back, and suspend this process."""
        self.user.restore_modes()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        signal.signal(number, self.suspend)

    def _may_read(self) -> bool:
        return self._request.is_wanted and not self._has_hung_up and is_in_foreground(self.user.descriptor)

    def _send(self, keys: bytes) -> None:
        if keys:
            with suppress(BlockingIOError):  # Like a terminal whose buffer is full, this drops the keys.
                os.write(self.writer, keys)
