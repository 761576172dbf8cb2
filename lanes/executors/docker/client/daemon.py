"""A connection to the Docker daemon, whose failures come with a cause and a remedy."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

from lanes.errors import JobError
from lanes.executors.docker.client import endpoint
from lanes.executors.docker.client.api_errors import Refused, ShellEnded, cause
from lanes.executors.docker.client.socket_client import LocalClient
from lanes.executors.docker.client.sockets import connect_to_path, give_up_if_stopping
from lanes.system import OS
from lanes.system.signals import signals_blocked

if TYPE_CHECKING:
    from lanes.executors.docker.client.sdk import Client
    from lanes.executors.docker.client.sdk_transport import Dial
    from lanes.executors.docker.client.ssh import SshDialer

PATIENCE = 60  # seconds, for one answer from a daemon that is known to work
_QUICK_ANSWER = 15  # for a question that takes it no work
_PING_EVERY = 2
_AFTER_SILENCE = 2  # every step of a teardown still tries, so each has to give up soon
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")


class Daemon:
    def __init__(self) -> None:
        self.endpoint = endpoint.find()
        self.loss = ""  # how contact with the daemon was first lost, which is the cause of all failures that follow
        self._ssh: SshDialer | None = None
        self._next_ping = time.monotonic() + _PING_EVERY

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def api(self) -> Client:
        with signals_blocked():  # an import that a stop cuts short would leave the SDK broken for the teardown
            from lanes.executors.docker.client.sdk import Client

        version = self._local.api_version if self._local else None
        with self._reaching():
            api = Client(self.endpoint, version, _QUICK_ANSWER, self._dialer())
        api.timeout = self.patience
        return api

    def _dialer(self) -> Dial | None:
        if path := self.endpoint.socket_path:
            return partial(connect_to_path, path)
        if self.endpoint.is_ssh:
            from lanes.executors.docker.client.ssh import SshDialer

            self._ssh = self._ssh or SshDialer(self.endpoint.url)
            return self._ssh.connect
        return None

    @cached_property
    def _local(self) -> LocalClient | None:
        if not (path := self.endpoint.socket_path):
            return None
        local = LocalClient(path, _QUICK_ANSWER)
        with self._reaching():
            local.agree_on_version()
        return local

    @property
    def patience(self) -> int:
        return _AFTER_SILENCE if self.loss else PATIENCE

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (Refused, OSError, ValueError) as error:
            give_up_if_stopping()
            why = (self._ssh and self._ssh.complaint()) or cause(error)
            raise JobError(f"Docker is not reachable at {self.endpoint.url}: {why}. {self._remedy()}") from error

    def _remedy(self) -> str:
        if self.endpoint.is_ssh:
            return "Check that `ssh` logs in there without a prompt, and that the `docker` command works there."
        path = self.endpoint.socket_path
        if path and os.path.exists(path) and not os.access(path, os.W_OK):
            return "Join the group that owns the socket (usually `docker`) and log in again."
        return "Start Docker, or point DOCKER_HOST or `docker context use` at a daemon that runs."

    @contextmanager
    def trying(self, purpose: str, remedy: str = "") -> Iterator[Client]:
        """Every call to the daemon is made inside this, or inside `launching`. `purpose` follows "could not"."""
        api = self.api
        from lanes.executors.docker.client.sdk import plain_errors

        api.timeout = self.patience
        with self._explaining(purpose, remedy), plain_errors():
            yield api

    @contextmanager
    def launching(self, purpose: str, remedy: str = "") -> Iterator[Client | LocalClient]:
        """For the calls up to a container's start. A local daemon then works on that while the SDK is imported."""
        if local := self._local:
            local.timeout = self.patience
            with self._explaining(purpose, remedy):
                yield local
        else:
            with self.trying(purpose, remedy) as api:
                yield api

    @contextmanager
    def _explaining(self, purpose: str, remedy: str) -> Iterator[None]:
        try:
            yield
        except (Refused, ShellEnded) as error:
            raise JobError(f"Docker could not {purpose}: {cause(error)}. {remedy}".strip()) from error
        except (ConnectionError, TimeoutError) as error:
            give_up_if_stopping()
            self.loss = self.loss or (
                f"Lanes lost the Docker daemon at {self.endpoint.url} and could not {purpose}: {cause(error)}. "
                "Once it is back, `lanes sweep` saves the evidence and removes what is left."
            )
            raise JobError(self.loss) from error

    def check_pulse(self) -> None:
        """A daemon that hangs looks just like a job that prints nothing."""
        if time.monotonic() > self._next_ping:
            with self.trying("follow the job") as api:
                api.get(f"{api.base_url}/_ping", timeout=_QUICK_ANSWER)
            self._next_ping = time.monotonic() + _PING_EVERY

    def close(self) -> None:
        if "api" in vars(self):
            self.api.close()
        if self._ssh:
            self._ssh.close()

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
