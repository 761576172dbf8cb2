"""Connects the caller's terminal, or pipes, to a shell in a container."""

from __future__ import annotations

import os
import select
import socket
import sys
import threading
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

from lanes.executors.docker.client.api_errors import Refused
from lanes.executors.docker.shell_protocol import SH, STDERR, Stream, exit_code, write_all
from lanes.system.keyboard import raw_keyboard

if TYPE_CHECKING:
    from docker import APIClient

_BASH_OR_SH = [SH, "-c", f"if command -v bash >/dev/null; then exec bash; else exec {SH}; fi"]
_CHUNK_BYTES = 1 << 16


class Console(NamedTuple):
    """The descriptors of the caller's standard input and output."""

    input: int
    output: int


def interact(api: APIClient, container: str, console: Console, env: dict[str, str], cwd: str) -> int:
    """Run bash, or sh if the image has no bash, with the console connected to it. Return the shell's exit code."""
    is_terminal = all(map(os.isatty, console))
    shell = api.exec_create(container, _BASH_OR_SH, stdin=True, tty=is_terminal, environment=env, workdir=cwd)["Id"]
    with closing(Stream(api.exec_start(shell, tty=is_terminal, socket=True))) as stream:
        stream.socket.may_be_silent = True
        threading.Thread(target=stream.forward_input, args=[console.input], daemon=True).start()
        if is_terminal:
            with raw_keyboard(console.input):
                _show_screen(api, shell, stream.socket, console.output)
        else:
            for channel, data in stream.frames():
                write_all(sys.stderr.fileno() if channel == STDERR else console.output, data)
    return exit_code(api, shell) or 0


def _show_screen(api: APIClient, shell: str, connection: socket.socket, descriptor: int) -> None:
    """Copy the shell's output to the terminal, and keep the shell's window size the same as the terminal's.

    The size is polled, because SIGWINCH does not reach a slot process, which is in another session.
    """
    last_size = None
    while True:
        size = os.get_terminal_size(descriptor)
        if size != last_size:
            last_size = size
            with suppress(Refused):
                api.exec_resize(shell, height=size.lines, width=size.columns)
        if select.select([connection], [], [], 0.2)[0]:
            data = connection.recv(_CHUNK_BYTES)
            if not data:
                return
            write_all(descriptor, data)
