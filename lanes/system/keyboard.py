"""Puts the terminal into raw mode, so that every key press can be passed on to another program."""

import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def raw_keyboard(descriptor: int) -> Iterator[None]:
    """Keep the terminal in raw mode during the block. Ctrl-C then arrives as a byte and not as a signal."""
    settings = termios.tcgetattr(descriptor)
    try:
        tty.setraw(descriptor, termios.TCSANOW)
        yield
    finally:
        with suppress(termios.error):  # The terminal may have been closed.
            termios.tcsetattr(descriptor, termios.TCSANOW, settings)
