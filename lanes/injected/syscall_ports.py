"""Finds the sockets that receive at a local port. Each is named as its link in /proc/PID/fd names it."""

from __future__ import annotations

import _socket
import os
import struct
from contextlib import closing, suppress

AF_NETLINK = 16

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, _DONE = 4, 20, 0x301, 3
_TCP_LISTEN = 10
_REQUEST = struct.Struct("IHH8xBBxxI48x")  # struct nlmsghdr, and struct inet_diag_req_v2
_HEADER = struct.Struct("IH10x")
_SOCKET = struct.Struct("4x2s62xI")  # These are the port and the inode in struct inet_diag_msg.


def holders_of_port(tid: int, protocol: str, port: int) -> set[str]:
    """Return the "tcp" or "udp" sockets that wait at a port in a thread's network namespace."""
    if protocol == "tcp":
        with suppress(OSError):  # The kernel may lack sock_diag.
            if os.path.samefile(f"/proc/{tid}/ns/net", "/proc/self/ns/net"):
                return _ask_for_listeners(_socket.AF_INET, port) | _ask_for_listeners(_socket.AF_INET6, port)
    return _read_table(tid, protocol, port) | _read_table(tid, protocol + "6", port)


def _ask_for_listeners(family: int, port: int) -> set[str]:
    """Ask the kernel for listening sockets alone. /proc/net/tcp takes milliseconds, as it covers every connection.

    See https://man7.org/linux/man-pages/man7/sock_diag.7.html
    """
    holders: set[str] = set()
    with closing(_socket.socket(AF_NETLINK, _socket.SOCK_RAW, _NETLINK_SOCK_DIAG)) as kernel:
        header = (_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST)
        kernel.send(_REQUEST.pack(*header, family, _socket.IPPROTO_TCP, 1 << _TCP_LISTEN))
        while True:
            answer = kernel.recv(1 << 16)
            while answer:
                size, kind = _HEADER.unpack_from(answer)
                body, answer = answer[_HEADER.size : size], answer[(size + 3) & ~3 :]
                if kind == _DONE and not any(body[:4]):
                    return holders
                if kind != _SOCK_DIAG_BY_FAMILY:
                    raise OSError("the kernel has refused the request")
                local_port, inode = _SOCKET.unpack_from(body)
                if int.from_bytes(local_port, "big") == port:
                    holders.add(f"socket:[{inode}]")


def _read_table(tid: int, table: str, port: int) -> set[str]:
    holders = set()
    # The table is missing if IPv6 is turned off.
    with suppress(FileNotFoundError), open(f"/proc/{tid}/net/{table}", "rb") as lines:
        next(lines)
        for line in lines:
            fields = line.split()
            if table.startswith("tcp") and int(fields[3], 16) != _TCP_LISTEN:
                break  # The listening sockets come first.
            if fields[1].endswith(b":%04X" % port):
                holders.add(f"socket:[{int(fields[9])}]")
    return holders
