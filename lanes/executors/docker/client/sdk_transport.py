"""Makes the Docker SDK send its requests through `DaemonSocket`, whatever kind of address the daemon has."""

import ssl
from collections.abc import Callable
from typing import Any

from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection

from lanes.executors.docker.client.sockets import DaemonSocket

# A function that takes a timeout, and opens a connection to the daemon.
Dial = Callable[[float | None], DaemonSocket]

_MAX_CONNECT_SECONDS = 10  # A stop cannot interrupt a TCP or TLS handshake, so that must not take long.


class _TlsDaemonSocket(DaemonSocket, ssl.SSLSocket):
    """A TLS socket that, like `DaemonSocket`, gives up on a silent daemon while the run is stopping."""


class _Connection(HTTPConnection):
    """An HTTP connection over a `DaemonSocket`, which `dial` opens if it is given."""

    def __init__(self, *arguments: Any, dial: Dial | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._dial = dial

    def connect(self) -> None:
        timeout = _timeout_of(self)
        if self._dial:
            self.sock = self._dial(timeout)
        else:
            _connect_with_short_timeout(self, super().connect)
            self.sock = DaemonSocket.take_over(self.sock, timeout)


class _TlsConnection(HTTPSConnection):
    """An HTTPS connection that uses a `_TlsDaemonSocket`."""

    def connect(self) -> None:
        _connect_with_short_timeout(self, super().connect)
        # A TLS session cannot be moved to another socket object, so this object changes its class.
        self.sock.__class__ = _TlsDaemonSocket
        self.sock.settimeout(_timeout_of(self))


def _timeout_of(connection: HTTPConnection) -> float | None:
    """Return the connection's timeout in seconds. urllib3 may hold a sentinel object there, which gives None."""
    return connection.timeout if isinstance(connection.timeout, int | float) else None


def _connect_with_short_timeout(connection: HTTPConnection, connect: Callable[[], None]) -> None:
    """Call `connect` while the connection's timeout is at most `_MAX_CONNECT_SECONDS`."""
    timeout = _timeout_of(connection)
    connection.timeout = min(timeout or _MAX_CONNECT_SECONDS, _MAX_CONNECT_SECONDS)
    try:
        connect()
    finally:
        connection.timeout = timeout


class _Pool(HTTPConnectionPool):
    """A pool of HTTP connections that use `DaemonSocket`."""

    ConnectionCls = _Connection


class _TlsPool(HTTPSConnectionPool):
    """A pool of HTTPS connections that use `DaemonSocket`."""

    ConnectionCls = _TlsConnection


class DaemonAdapter(HTTPAdapter):
    """A `requests` adapter that opens each connection with `dial`, or else to the host and port of the URL."""

    def __init__(self, dial: Dial | None) -> None:
        super().__init__()

        def plain_pool(*arguments: Any, **options: Any) -> _Pool:
            return _Pool(*arguments, dial=dial, **options)

        self.poolmanager.pool_classes_by_scheme = {"http": plain_pool, "https": _TlsPool}
