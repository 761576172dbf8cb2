"""Connects the caller's terminal, or pipes, to a shell in a container."""

import os
import select
import socket
import sys
import threading
from contextlib import closing, suppress
from typing import NamedTuple

from docker import APIClient

from lanes.executors.docker.client.api_errors import Refused
from lanes.executors.docker.shell_protocol import SH, STDERR, Stream, exit_code, write_all
from lanes.system.keyboard import raw_keyboard

_BEST_SHELL = [SH, "-c", f"if command -v bash >/dev/null; then exec bash; else exec {SH}; fi"]
_CHUNK = 1 << 16


class Console(NamedTuple):
    input: int
    output: int


def interact(api: APIClient, container: str, console: Console, env: dict[str, str], cwd: str) -> int:
    """Returns the shell's exit code."""
    terminal = all(map(os.isatty, console))
    shell = api.exec_create(container, _BEST_SHELL, stdin=True, tty=terminal, environment=env, workdir=cwd)["Id"]
    with closing(Stream(api.exec_start(shell, tty=terminal, socket=True))) as stream:
        stream.socket.may_be_silent = True
        threading.Thread(target=_forward_input, args=[console.input, stream.socket], daemon=True).start()
        if terminal:
            with raw_keyboard(console.input):
                _show_screen(api, shell, stream.socket, console.output)
        else:
            for channel, data in stream.frames():
                write_all(sys.stderr.fileno() if channel == STDERR else console.output, data)
    return exit_code(api, shell) or 0


def _forward_input(descriptor: int, connection: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(descriptor, _CHUNK):
            connection.sendall(data)
        socket.socket.shutdown(connection, socket.SHUT_WR)  # a TLS socket's own method would also end the reading


def _show_screen(api: APIClient, shell: str, connection: socket.socket, descriptor: int) -> None:
    """Watches the window's size, because the signal for that goes to another session."""
    size = None
    while True:
        if size != (size := os.get_terminal_size(descriptor)):
            with suppress(Refused):
                api.exec_resize(shell, height=size.lines, width=size.columns)
        if select.select([connection], [], [], 0.2)[0]:
            if not (data := connection.recv(_CHUNK)):
                return
            write_all(descriptor, data)
