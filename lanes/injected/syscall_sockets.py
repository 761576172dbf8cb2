"""Decides whether a socket's peer belongs to the same scope. What any other peer knows is a blind spot."""

from __future__ import annotations

import os
from _socket import AF_INET, AF_INET6, AF_UNIX, AF_UNSPEC, inet_ntop

from .file_accesses import Connection
from .syscall_memory import read_proc_file
from .syscall_paths import AT_FDCWD, absolute_path
from .syscall_ports import AF_NETLINK, holders_of_port
from .syscall_processes import Scope, Thread

_IPV4_IN_IPV6 = "::ffff:"


class Address:
    """The address in a call of bind, connect or one of the send calls."""

    def __init__(self, thread: Thread, descriptor: int, pointer: int, size: int) -> None:
        self._thread = thread
        self._socket = f"/proc/{thread.tid}/fd/{descriptor & 0xFFFFFFFF}"
        self._data = thread.read(pointer, min(size & 0xFFFFFFFF, 128)) if pointer else b""
        self._family = int.from_bytes(self._data[:2], "little")
        self._port = int.from_bytes(self._data[2:4], "big")
        self.path: str | None = None  # Only a Unix socket in the file system has one.
        if self._family == AF_UNIX and (spelled := self._data[2:].partition(b"\0")[0]):
            self.path = absolute_path(thread, AT_FDCWD, spelled)

    def bind(self, scope: Scope) -> None:
        """Note that the scope owns the address, unless the call is going to fail because it is taken."""
        if self.path:
            if not os.path.lexists(self.path):
                scope.endpoints.add(os.path.realpath(self.path))
        elif self._family == AF_UNIX:
            listed_name = b" " + self._data[2:].replace(b"\0", b"@") + b"\n"
            if listed_name not in read_proc_file(f"/proc/{self._thread.tid}/net/unix"):
                scope.endpoints.add(self._data)
        elif self._family in (AF_INET, AF_INET6):
            self._own_socket(scope)
            scope.endpoints.add(self._port)

    def contact(self, scope: Scope) -> None:
        """Add a blind spot to the scope if contacting the address may bring it information from outside."""
        if self.path:
            if os.path.exists(self.path) and os.path.realpath(self.path) not in scope.endpoints:
                self._add_connection(scope, self.path)
        elif self._family == AF_UNIX:
            if self._data not in scope.endpoints:
                self._add_connection(scope, "@" + self._data[3:].rstrip(b"\0").decode(errors="replace"))
        elif self._family == AF_INET and len(self._data) >= 8:
            self._contact_host(scope, inet_ntop(AF_INET, self._data[4:8]))
        elif self._family == AF_INET6 and len(self._data) >= 24:
            self._contact_host(scope, inet_ntop(AF_INET6, self._data[8:24]).removeprefix(_IPV4_IN_IPV6))
        elif self._family not in (AF_UNSPEC, AF_NETLINK):  # One disconnects. The other asks the kernel, as /proc does.
            scope.observation.add_blind_spot(f"it used a socket of address family {self._family}")

    def _contact_host(self, scope: Scope, host: str) -> None:
        self._own_socket(scope)  # The kernel gives it a port, to which a server in the scope may reply.
        is_local = host.startswith("127.") or host in ("0.0.0.0", "::", "::1")
        if not (is_local and self._is_own_port(scope)):
            self._add_connection(scope, host, self._port)

    def _add_connection(self, scope: Scope, host: str, port: int = 0) -> None:
        shown = host
        if self._family != AF_UNIX:
            shown = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        argv = os.fsdecode(read_proc_file(f"/proc/{self._thread.tid}/cmdline")).removesuffix("\0").split("\0")
        scope.observation.add_connection(Connection(f"it connected to {shown}", argv, host, port))

    def _own_socket(self, scope: Scope) -> None:
        try:
            scope.endpoints.add(os.readlink(self._socket))
        except FileNotFoundError:
            return

    def _is_own_port(self, scope: Scope) -> bool:
        try:
            protocol = os.getxattr(self._socket, "system.sockprotoname")[:3].decode().lower()
        except OSError:
            return False
        if protocol not in ("tcp", "udp"):
            return False
        if not self._port:  # Nothing listens there. getaddrinfo connects to it in order to sort its results.
            return True
        holders = holders_of_port(self._thread.tid, protocol, self._port)
        return holders <= scope.endpoints if holders else self._port in scope.endpoints
