"""The few requests that a local daemon gets before the SDK is imported, under the names that the SDK has for them.

Even `http.client` takes longer to import than these take to answer.
"""

import re
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import msgspec

from lanes.errors import JobError
from lanes.executors.docker import labels
from lanes.executors.docker.client import endpoint
from lanes.executors.docker.client.api_errors import Refused, error_for_status
from lanes.executors.docker.client.sockets import connect_to_path

_STATUS = re.compile(rb"HTTP/1\.\d (\d{3})")
_UPGRADE = "HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: tcp"
_PLAIN = "HTTP/1.0"  # whose body is never chunked, and ends with the connection


class _Reply(NamedTuple):
    headers: dict[str, str]
    body: bytes


class LocalClient:
    def __init__(self, path: str, timeout: float) -> None:
        self.timeout = timeout
        self.api_version: str | None = None
        self._path = path

    def agree_on_version(self) -> None:
        self.api_version = self._ask("GET", "/_ping").headers.get("api-version")

    def inspect_image(self, image: str) -> Any:
        try:
            return msgspec.json.decode(self._ask("GET", f"/images/{quote(image, '/:')}/json").body)
        except msgspec.DecodeError:
            raise ConnectionError("its answer was cut off") from None

    def create_container_from_config(self, config: Mapping[str, Any], name: str) -> None:
        self._ask("POST", f"/containers/create?name={name}", msgspec.json.encode(config))

    def attach_socket(self, container: str, params: Mapping[str, int]) -> socket.socket:
        """Only to one that is stopped: output that came along with the reply would be lost."""
        connection = self._send("POST", f"/containers/{container}/attach?{urlencode(params)}", protocol=_UPGRADE)
        _read(connection, has_body=False)
        return connection

    def begin_start(self, container: str) -> Callable[[], object]:
        """Returns a function that waits until it has started."""
        return partial(_answer, self._send("POST", f"/containers/{container}/start"))

    def has_containers(self, label: str) -> bool:
        query = urlencode({"all": 1, "filters": msgspec.json.encode({"label": [label]})})
        return b'"Id"' in self._ask("GET", f"/containers/json?{query}").body

    def _ask(self, method: str, path: str, body: bytes = b"") -> _Reply:
        return _answer(self._send(method, path, body))

    def _send(self, method: str, path: str, body: bytes = b"", protocol: str = _PLAIN) -> socket.socket:
        version = f"/v{self.api_version}" if self.api_version else ""
        head = f"{method} {version}{path} {protocol}\r\nHost: docker\r\nContent-Type: application/json\r\n"
        try:
            connection = connect_to_path(self._path, self.timeout)
        except OSError as error:
            raise ConnectionError from error
        try:
            connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        except OSError as error:
            connection.close()
            raise ConnectionError from error
        return connection


def _answer(connection: socket.socket) -> _Reply:
    with connection:
        return _read(connection, has_body=True)


def _read(connection: socket.socket, has_body: bool) -> _Reply:
    with connection.makefile("rb") as reply:
        if not (status := _STATUS.match(reply.readline())):
            raise ConnectionError("it gave no answer")
        lines = iter(lambda: reply.readline().decode("latin-1").strip(), "")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        body = reply.read() if has_body else b""
    if (code := int(status[1])) >= 300:  # the daemon redirects a name that has // in it
        raise error_for_status(code, _message(body) or f"status {code}")
    return _Reply(headers, body)


def _message(body: bytes) -> str:
    with suppress(msgspec.DecodeError, KeyError):
        return msgspec.json.decode(body, type=dict[str, str])["message"]
    return body.decode(errors="replace")


def has_containers(run_id: str) -> bool:
    """Whether a local daemon has a container with the run's label. Cheap enough for a run that needs no Docker."""
    with suppress(OSError, Refused, JobError):
        if path := endpoint.find().socket_path:
            return LocalClient(path, timeout=2).has_containers(f"{labels.RUN}={run_id}")
    return False
