"""Makes the first few requests to a local daemon without the Docker SDK, which takes about 0.09 s to import.

Nearly every run asks whether it has left a container, even if its config uses no Docker. A job can also start its
container this way, and prepare its workspace and import the SDK while the daemon works. All other requests use the SDK.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import msgspec

from lanes.errors import JobError
from lanes.executors.docker import labels
from lanes.executors.docker.client import endpoint
from lanes.executors.docker.client.api_errors import CUT_OFF, NO_ANSWER, Refused, error_for_status
from lanes.executors.docker.client.sockets import DaemonSocket, connect_to_path

_SECONDS_FOR_LISTING = 2


class _Head(NamedTuple):
    """The start of an HTTP reply."""

    status: int
    reason: str
    headers: dict[str, str]  # The names are in lower case.


class PendingReply:
    """The reply to a request on which the daemon is still working."""

    def __init__(self, connection: DaemonSocket) -> None:
        self._connection = connection

    def wait(self) -> None:
        """Wait for the reply. Raise `Refused` unless the request has succeeded."""
        with self._connection:
            _successful_head(self._connection)

    def close(self) -> None:
        self._connection.close()


class SocketClient:
    """A client for a daemon on a Unix socket. Its requests have the same names and errors as those of `sdk.Client`."""

    def __init__(self, path: str, timeout: int) -> None:
        self.timeout = timeout
        self.version = ""
        self._path = path

    def negotiate_version(self) -> None:
        """Set `version` to the daemon's API version. It stays empty if the daemon does not name one."""
        with self._send("GET", "/_ping") as connection:
            self.version = _successful_head(connection).headers.get("api-version", "")

    def has_containers(self, label: str) -> bool:
        query = urlencode({"all": 1, "filters": msgspec.json.encode({"label": [label]})})
        return bool(self._ask("GET", f"/containers/json?{query}"))

    def inspect_image(self, image: str) -> Any:
        return self._ask("GET", f"/images/{quote(image, safe='/:')}/json")

    def create_container_from_config(self, config: Mapping[str, object], name: str) -> Any:
        return self._ask("POST", f"/containers/create?{urlencode({'name': name})}", msgspec.json.encode(config))

    def attach_socket(self, container: str, params: Mapping[str, int]) -> DaemonSocket:
        with ExitStack() as on_failure:
            path = f"/containers/{container}/attach?{urlencode(params)}"
            connection = on_failure.enter_context(self._send("POST", path, upgrade=True))
            _successful_head(connection)
            on_failure.pop_all()
        return connection

    def request_start(self, container: str) -> PendingReply:
        """Ask the daemon to start a container, without waiting until it has."""
        return PendingReply(self._send("POST", f"/containers/{container}/start"))

    def _ask(self, method: str, path: str, body: bytes = b"") -> Any:
        """Make a request, and return the JSON of its reply."""
        with self._send(method, path, body) as connection:
            content = _read_body(connection, _successful_head(connection))
        try:
            return msgspec.json.decode(content)
        except msgspec.DecodeError:
            raise ConnectionError(CUT_OFF) from None

    def _send(self, method: str, path: str, body: bytes = b"", upgrade: bool = False) -> DaemonSocket:
        """Send a request on a new connection, and return that."""
        prefix = f"/v{self.version}" if self.version else ""
        # A reply to HTTP/1.0 is never chunked, and ends when the daemon closes the connection.
        protocol = "HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: tcp" if upgrade else "HTTP/1.0"
        headers = f"Host: docker\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        try:
            with ExitStack() as on_failure:
                connection = on_failure.enter_context(connect_to_path(self._path, self.timeout))
                connection.sendall(f"{method} {prefix}{path} {protocol}\r\n{headers}\r\n\r\n".encode() + body)
                on_failure.pop_all()
        except OSError as error:  # The socket's file may be gone, for example.
            raise ConnectionError from error
        return connection


def _successful_head(connection: DaemonSocket) -> _Head:
    """Read the head of a reply. Raise `Refused`, with the daemon's explanation, unless the request has succeeded."""
    head = _read_head(connection)
    if head.status < 300:
        return head
    content = _read_body(connection, head)
    try:
        explanation = str(msgspec.json.decode(content)["message"])
    except (msgspec.DecodeError, LookupError, TypeError):
        explanation = content.decode(errors="replace").strip()
    raise error_for_status(head.status, explanation or f"status {head.status} {head.reason}")


def _read_head(connection: DaemonSocket) -> _Head:
    """Read the status and the headers, one byte at a time, because a container's output may follow them."""
    received = bytearray()
    while not received.endswith(b"\r\n\r\n"):
        byte = connection.recv(1)
        if not byte:
            raise ConnectionError(NO_ANSWER)
        received += byte
    status_line, *lines = received.decode("latin-1").rstrip().split("\r\n")
    status, _, reason = status_line.partition(" ")[2].partition(" ")
    if not status.isdecimal():
        raise ConnectionError(NO_ANSWER)
    headers = {}
    for line in lines:
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    return _Head(int(status), reason, headers)


def _read_body(connection: DaemonSocket, head: _Head) -> bytes:
    length = head.headers.get("content-length", "")
    with connection.makefile("rb") as reply:
        return reply.read(int(length) if length.isdecimal() else -1)


def has_containers(run_id: str) -> bool:
    """Return whether a daemon on a Unix socket has a container with the run's label. Any failure means False."""
    try:
        path = endpoint.find().socket_path
        return bool(path) and SocketClient(str(path), _SECONDS_FOR_LISTING).has_containers(f"{labels.RUN}={run_id}")
    except (OSError, JobError, Refused):
        return False
