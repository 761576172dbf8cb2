"""Changes the modes of the user's terminal, so that each key press can be passed on to another program."""

import os
import select
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any

from lanes.system.signals import signals_blocked

_NO_KEY = b"\0" if sys.platform == "linux" else b"\xff"  # This is _POSIX_VDISABLE, which turns a special key off.
_MAX_LINE_BYTES = 4096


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


def is_in_foreground(descriptor: int) -> bool:
    """Return whether the descriptor is this process's terminal, and this process may read from it."""
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        return False


def relay_modes(modes: list[Any], passes_interrupt: bool) -> list[Any]:
    """Return `termios` modes in which each key can be read at once, without an echo.

    Ctrl-Z still suspends the reader. Ctrl-C still interrupts it, unless `passes_interrupt` makes that an ordinary key.
    """
    relayed = deepcopy(modes)
    relayed[tty.IFLAG] &= ~termios.ICRNL
    relayed[tty.LFLAG] &= ~(termios.ICANON | termios.ECHO | termios.IEXTEN)
    relayed[tty.CC][termios.VMIN] = 1
    relayed[tty.CC][termios.VTIME] = 0
    if passes_interrupt:
        relayed[tty.CC][termios.VINTR] = _NO_KEY
    return relayed


def replace_modes(descriptor: int, modes: list[Any], only_from: Sequence[list[Any]] | None = None) -> None:
    """Set the terminal's `termios` modes. With `only_from`, do so only if it has one of those modes now."""
    # SIGTTOU would suspend a process that has just been moved to the background. The terminal may also be closed.
    with signals_blocked(), suppress(termios.error):
        current = termios.tcgetattr(descriptor)
        if current != modes and (only_from is None or current in only_from):
            termios.tcsetattr(descriptor, termios.TCSANOW, modes)


def read_typed_lines(descriptor: int) -> bytes:
    """Return the complete lines that are waiting in a terminal in canonical mode, with each Ctrl-D as a byte.

    Call this before leaving that mode, which would turn a Ctrl-D into a null byte.
    """
    typed = b""
    with suppress(OSError, termios.error):
        while (modes := termios.tcgetattr(descriptor))[tty.LFLAG] & termios.ICANON and has_input(descriptor):
            line = os.read(descriptor, _MAX_LINE_BYTES)
            typed += line if line.endswith(b"\n") else line + modes[tty.CC][termios.VEOF]
    return typed


def has_input(descriptor: int) -> bool:
    """Return whether a terminal is open, and has input that can be read at once."""
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return any(events == select.POLLIN for _, events in poll.poll(0))
