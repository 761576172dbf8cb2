"""A connection to the Docker daemon, whose failures come with a cause and a remedy."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self, TypeVar

import requests
import urllib3
from docker import APIClient
from docker.errors import APIError, DockerException
from docker.tls import TLSConfig

from lanes.containers import endpoint
from lanes.errors import JobError
from lanes.system import OS

T = TypeVar("T")

PATIENCE = 60  # seconds, for one answer from a daemon that is known to work
_QUICK_ANSWER = 15  # for a question that takes it no work
_PING_EVERY = 2
_AFTER_SILENCE = 2  # every step of a teardown still tries, so each has to give up soon
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")
_CONNECTION_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError, TimeoutError)


class _Client(APIClient):
    """Ignores the variables of `requests`: REQUESTS_CA_BUNDLE would replace the daemon's own certificate authority."""

    trust_env = property(lambda _: False, lambda *_: None)

    def _retrieve_server_version(self) -> str:
        """As the `docker` command does. The SDK asks /version, for which the daemon starts two programs."""
        reply = self.get(f"{self.base_url}/_ping", timeout=self.timeout)
        return reply.headers.get("API-Version") or str(self.version(api_version=False)["ApiVersion"])


class Daemon:
    def __init__(self) -> None:
        self.endpoint = endpoint.find()
        self._pool = ThreadPoolExecutor()
        self._loss = ""  # the first one is the cause of all that follow
        self._next_ping = time.monotonic() + _PING_EVERY

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def api(self) -> APIClient:
        where = self.endpoint
        try:
            api = _Client(where.url, tls=_tls(where), timeout=_QUICK_ANSWER)
        except (DockerException, OSError, ValueError) as error:
            raise JobError(f"Docker is not reachable at {where.url}: {_cause(error)}. {self._remedy()}") from error
        api.timeout = PATIENCE
        return api

    def _remedy(self) -> str:
        path = self.endpoint.socket_path
        if path and os.path.exists(path) and not os.access(path, os.W_OK):
            return "Join the group that owns the socket (usually `docker`) and log in again."
        return "Start Docker, or point DOCKER_HOST or `docker context use` at a daemon that runs."

    @contextmanager
    def trying(self, purpose: str, remedy: str = "") -> Iterator[APIClient]:
        """Every call to the daemon is made inside this. `purpose` follows "could not"."""
        api = self.api
        try:
            yield api
        except DockerException as error:
            raise JobError(f"Docker could not {purpose}: {_cause(error)}. {remedy}".strip()) from error
        except _CONNECTION_ERRORS as error:
            api.timeout = _AFTER_SILENCE
            self._loss = self._loss or (
                f"Lanes lost the Docker daemon at {self.endpoint.url} and could not {purpose}: {_cause(error)}. "
                "Once it is back, `lanes sweep` removes what is left."
            )
            raise JobError(self._loss) from error

    def check_pulse(self) -> None:
        """A daemon that hangs looks just like a job that prints nothing."""
        if time.monotonic() > self._next_ping:
            with self.trying("follow the job") as api:
                api.get(f"{api.base_url}/_ping", timeout=_QUICK_ANSWER)
            self._next_ping = time.monotonic() + _PING_EVERY

    def begin(self, work: Callable[[], T]) -> Future[T]:
        """Runs `work` to its end even if the caller is interrupted."""
        return self._pool.submit(work)

    def settle(self) -> None:
        """Waits for what was begun. Otherwise a container could come into being just after its removal."""
        self._pool.shutdown()
        self._pool = ThreadPoolExecutor()

    def close(self) -> None:
        self._pool.shutdown()
        if "api" in vars(self):
            self.api.close()

    @cached_property
    def info(self) -> dict[str, Any]:
        with self.trying("describe itself") as api:
            return dict(api.info())

    @property
    def remote(self) -> bool:
        """Whether its loopback address and its paths are other than ours, as also from inside one of its containers."""
        contained = any(map(os.path.exists, _CONTAINER_MARKS))
        return self.endpoint.remote or (contained and self.info["Name"] != socket.gethostname())

    @property
    def rootless(self) -> bool:
        return "name=rootless" in (self.info.get("SecurityOptions") or ())

    @property
    def in_virtual_machine(self) -> bool:
        """As with Docker Desktop and Colima, which forward between their machine and this one."""
        return not self.remote and (OS != "linux" or "Docker Desktop" in self.info["OperatingSystem"])


def _tls(where: endpoint.Endpoint) -> TLSConfig | bool:
    if where.socket_path or not (folder := where.certificates):
        return False
    authority, certificate, key = (folder / f"{name}.pem" for name in ("ca", "cert", "key"))
    return TLSConfig(
        client_cert=(str(certificate), str(key)) if certificate.exists() else None,
        ca_cert=str(authority) if authority.exists() else None,
        verify=where.verify,
    )


def _cause(error: BaseException) -> str:
    """The innermost message, without the layers that requests and urllib3 wrap around it."""
    while not isinstance(error, APIError) and (inner := error.__cause__ or error.__context__):
        error = inner
    text = getattr(error, "explanation", None) or getattr(error, "strerror", None) or error
    return str(text).strip().rstrip(".") or type(error).__name__
