"""Makes the Docker SDK send its requests through `DaemonSocket`, whatever kind of address the daemon has."""

import ssl
from collections.abc import Callable
from typing import Any

from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection

from lanes.executors.docker.client.sockets import DaemonSocket

Dial = Callable[[float | None], DaemonSocket]

_MAX_CONNECT_SECONDS = 10  # a stop cannot cut short the making of a TCP or TLS connection


class _TlsDaemonSocket(DaemonSocket, ssl.SSLSocket):
    pass


class _Connection(HTTPConnection):
    def __init__(self, *arguments: Any, dial: Dial | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._dial = dial

    def connect(self) -> None:
        timeout = _timeout_of(self)
        if self._dial:
            self.sock = self._dial(timeout)
        else:
            _connect_soon(self, super().connect)
            self.sock = DaemonSocket.take_over(self.sock, timeout)


class _TlsConnection(HTTPSConnection):
    def connect(self) -> None:
        _connect_soon(self, super().connect)
        self.sock.__class__ = _TlsDaemonSocket  # a TLS session cannot be handed to another object
        self.sock.settimeout(_timeout_of(self))


def _timeout_of(connection: HTTPConnection) -> float | None:
    return connection.timeout if isinstance(connection.timeout, int | float) else None


def _connect_soon(connection: HTTPConnection, connect: Callable[[], None]) -> None:
    timeout = _timeout_of(connection)
    connection.timeout = min(timeout or _MAX_CONNECT_SECONDS, _MAX_CONNECT_SECONDS)
    try:
        connect()
    finally:
        connection.timeout = timeout


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsPool(HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


class DaemonAdapter(HTTPAdapter):
    """`dial` makes each connection. Without it, they go to the host and port of the request's URL."""

    def __init__(self, dial: Dial | None) -> None:
        super().__init__()

        def plain_pool(*arguments: Any, **options: Any) -> _Pool:
            return _Pool(*arguments, dial=dial, **options)

        self.poolmanager.pool_classes_by_scheme = {"http": plain_pool, "https": _TlsPool}
