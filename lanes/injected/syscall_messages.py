"""Holds what the observer's processes share in order to talk over Unix sockets.

They use `_socket`, because `socket` is slow to import and some test suites replace its class.
"""

from __future__ import annotations

import _socket
import os
import struct
from _socket import socket

SUPERVISOR_NAME = "lanes-observer"  # This is the supervisor's name in the process table.
OBSERVE, FINISH = b"o", b"f"  # These are the requests. The answer is OK and its data, or a clause that says why not.
OK = b"\0"
ENDING, STAYING = b"e", b"s"  # The data for FINISH starts with one of these, to say what the supervisor does next.


def new_socket() -> socket:
    connection = socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    connection.settimeout(None)  # The tested project may have set a default.
    return connection


def listen(name: str) -> socket:
    """Listen at an abstract address. Unlike a path, it leaves nothing behind and cannot be too long."""
    server = new_socket()
    server.bind("\0" + name)
    server.listen(128)
    return server


def accept(server: socket) -> socket:
    descriptor, _ = server._accept()  # type: ignore[attr-defined]
    return socket(fileno=descriptor)


def connect(name: str) -> socket:
    connection = new_socket()
    try:
        connection.connect("\0" + name)
        peer_of(connection)
    except OSError:
        connection.close()
        raise
    return connection


def peer_of(connection: socket) -> int:
    """Return the id of the process at the other end. Anyone can reach an abstract address, so refuse other users."""
    pid, user, _ = struct.unpack("iII", connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12))
    if user != os.geteuid():
        raise PermissionError("the other process belongs to another user")
    return int(pid)


def send(connection: socket, data: bytes) -> None:
    connection.sendall(data, _socket.MSG_NOSIGNAL)


def receive_all(connection: socket) -> bytes:
    return b"".join(iter(lambda: connection.recv(1 << 18), b""))


def send_descriptor(connection: socket, descriptor: int) -> None:
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", descriptor))
    connection.sendmsg([OK], [rights], _socket.MSG_NOSIGNAL)


def receive_descriptor(connection: socket) -> int | None:
    _, rights, _, _ = connection.recvmsg(1, _socket.CMSG_SPACE(4))
    return int(struct.unpack("i", rights[0][2])[0]) if rights else None
