"""The connection to the Docker daemon. It turns a failed request into an error that gives the cause and a remedy."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from lanes.errors import JobError
from lanes.executors.docker.client import endpoint
from lanes.executors.docker.client.api_errors import Refused, ShellEnded, cause
from lanes.executors.docker.client.socket_client import SocketClient
from lanes.executors.docker.client.sockets import connect_to_path, give_up_if_stopping
from lanes.system import OS
from lanes.system.signals import signals_blocked

if TYPE_CHECKING:
    from lanes.executors.docker.client.sdk import Client
    from lanes.executors.docker.client.sdk_transport import Dial
    from lanes.executors.docker.client.ssh import SshDialer

MAX_ANSWER_SECONDS = 60  # The seconds to wait for one answer from a daemon that is known to work.
_QUICK_ANSWER_SECONDS = 15  # The seconds to wait for a ping, which takes the daemon no work.
_PING_INTERVAL_SECONDS = 2
_SECONDS_AFTER_LOSS = 2  # Every step of a teardown still tries a daemon that was lost, so each must give up soon.
_CONTAINER_MARKERS = ("/.dockerenv", "/run/.containerenv")  # One of these files exists inside a container.


def import_sdk() -> None:
    """Import the Docker SDK. If a stop interrupted that, the SDK would be unusable for the teardown that follows."""
    with signals_blocked():
        import_module("lanes.executors.docker.client.sdk")


class Daemon:
    """A connection to the Docker daemon, which is opened by the first request. Make requests inside `trying`."""

    def __init__(self) -> None:
        self.endpoint = endpoint.find()
        # This message says how contact with the daemon was first lost. It is the cause of every later failure.
        self.loss_message = ""
        self._version = ""  # The daemon's API version, if it is known before the SDK connects.
        self._ssh: SshDialer | None = None
        self._next_ping = time.monotonic() + _PING_INTERVAL_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def api(self) -> Client:
        """The SDK's client. The first use connects, and raises `JobError` if the daemon cannot be reached."""
        import_sdk()
        from lanes.executors.docker.client.sdk import Client

        try:
            api = Client(self.endpoint, _QUICK_ANSWER_SECONDS, self._dialer(), self._version)
        except (Refused, OSError, ValueError) as error:
            raise self._unreachable(error) from error
        api.timeout = self._timeout
        return api

    def _unreachable(self, error: Exception) -> JobError:
        """Return the error for a daemon that has not answered its first request."""
        give_up_if_stopping()
        reason = cause(error)
        if self._ssh:
            reason = self._ssh.last_error() or reason
        return JobError(f"Docker is not reachable at {self.endpoint.url}: {reason}. {self._remedy()}")

    def _dialer(self) -> Dial | None:
        """Return a function that opens a connection to the daemon, or None if the daemon has a TCP address."""
        if path := self.endpoint.socket_path:
            return partial(connect_to_path, path)
        if self.endpoint.is_ssh:
            from lanes.executors.docker.client.ssh import SshDialer

            self._ssh = self._ssh or SshDialer(self.endpoint.url)
            return self._ssh.connect
        return None

    @property
    def _timeout(self) -> int:
        return _SECONDS_AFTER_LOSS if self.loss_message else MAX_ANSWER_SECONDS

    def _remedy(self) -> str:
        """Return what the user should do about a daemon that cannot be reached."""
        if self.endpoint.is_ssh:
            return "Check that `ssh` logs in there without a prompt, and that the `docker` command works there."
        path = self.endpoint.socket_path
        if path and os.path.exists(path) and not os.access(path, os.W_OK):
            return "Join the group that owns the socket (usually `docker`) and log in again."
        return "Start Docker, or point DOCKER_HOST or `docker context use` at a daemon that runs."

    @contextmanager
    def trying(self, purpose: str, remedy: str = "") -> Iterator[Client]:
        """Yield the client, and turn any request that fails in the block into a `JobError`.

        `purpose` completes the sentence "Docker could not ...". `remedy` is added if the daemon rejects the request.
        """
        api = self.api
        from lanes.executors.docker.client.sdk import translate_sdk_errors

        api.timeout = self._timeout
        with self._explaining(purpose, remedy), translate_sdk_errors():
            yield api

    @contextmanager
    def trying_early(self, purpose: str, remedy: str = "") -> Iterator[Client | SocketClient]:
        """Do the same as `trying`, for the requests up to a container's start, but without the SDK if possible."""
        client = self._socket_client
        if client is None:
            with self.trying(purpose, remedy) as api:
                yield api
        else:
            client.timeout = self._timeout
            with self._explaining(purpose, remedy):
                yield client

    @cached_property
    def _socket_client(self) -> SocketClient | None:
        """A client for an ordinary local daemon. For any other, the SDK has to connect, or to say why it cannot."""
        path = self.endpoint.socket_path
        if not path or endpoint.has_custom_headers():
            return None
        client = SocketClient(path, _QUICK_ANSWER_SECONDS)
        try:
            client.negotiate_version()
        except TimeoutError as error:  # The SDK would wait just as long again.
            raise self._unreachable(error) from error
        except (Refused, OSError):
            return None
        self._version = client.version
        return client if client.version else None

    @contextmanager
    def _explaining(self, purpose: str, remedy: str) -> Iterator[None]:
        """Turn a request that fails in the block into a `JobError`, and remember if the daemon was lost."""
        try:
            yield
        except (Refused, ShellEnded) as error:
            raise JobError(f"Docker could not {purpose}: {cause(error)}. {remedy}".strip()) from error
        except (ConnectionError, TimeoutError) as error:
            give_up_if_stopping()
            self.loss_message = self.loss_message or (
                f"Lanes lost the Docker daemon at {self.endpoint.url} and could not {purpose}: {cause(error)}. "
                "Once it is back, `lanes sweep` saves the evidence and removes what is left."
            )
            raise JobError(self.loss_message) from error

    def ping_if_due(self) -> None:
        """Ping the daemon if the last ping was over two seconds ago, and raise `JobError` if it does not answer.

        Without a ping, a daemon that hangs looks just like a job that prints nothing.
        """
        if time.monotonic() > self._next_ping:
            with self.trying("follow the job") as api:
                api.get(f"{api.base_url}/_ping", timeout=_QUICK_ANSWER_SECONDS)
            self._next_ping = time.monotonic() + _PING_INTERVAL_SECONDS

    def close(self) -> None:
        """Close the connections, and end any `ssh` processes that carry them."""
        if "api" in vars(self):
            self.api.close()
        if self._ssh:
            self._ssh.close()

    @cached_property
    def info(self) -> dict[str, Any]:
        """The daemon's answer to `docker info`."""
        with self.trying("describe itself") as api:
            return dict(api.info())

    @property
    def remote(self) -> bool:
        """Whether the daemon does not share this process's `localhost` and file system.

        That is true of a daemon on another machine, and also when Lanes runs inside one of the daemon's containers.
        """
        is_in_container = any(map(os.path.exists, _CONTAINER_MARKERS))
        return self.endpoint.remote or (is_in_container and self.info["Name"] != socket.gethostname())

    @property
    def rootless(self) -> bool:
        """Whether the daemon runs without root privileges."""
        return "name=rootless" in (self.info.get("SecurityOptions") or ())

    @property
    def in_virtual_machine(self) -> bool:
        """Whether the daemon runs in a local virtual machine that forwards ports, as Docker Desktop and Colima do."""
        return not self.remote and (OS != "linux" or "Docker Desktop" in self.info["OperatingSystem"])
