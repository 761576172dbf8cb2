"""The ways to tell that a service is ready. Each probe returns what it is still waiting for, or "" at last."""

import re
import shlex
import socket
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import requests

from lanes.config.model.container import Service
from lanes.config.model.field_types import Command
from lanes.errors import JobError
from lanes.executors.docker.client.api_errors import Refused
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.ports import LOOPBACK, published
from lanes.executors.docker.shell_protocol import SH, Shell, exit_code

_LISTEN = "0A"
_LOOPBACK_IN_PROC = re.compile(r"(0{16}FFFF0000)?[0-9A-F]{6}7F|0{24}01000000")
_SOCKETS = 'for table in /proc/net/tcp /proc/net/tcp6; do while read -r line; do echo "$line"; done <$table; done'
_PROBE_SECONDS = 5


class Readiness:
    def __init__(self, daemon: Daemon, container: str, service: Service, deadline: float) -> None:
        self._daemon = daemon
        self._container = container
        self._service = service
        self._deadline = deadline

    def missing(self, inspected: Mapping[str, Any]) -> str:
        """Every condition that is given must hold. With none, the image's own health check decides, if it has one."""
        ready, address = self._service.ready, self._service.http_address
        if not ready.conditions:
            health = inspected["State"].get("Health", {}).get("Status", "healthy")
            return "" if health == "healthy" else f"its image's health check says {health}"
        ports = published(inspected)
        if self._service.published - ports.keys():
            return "its ports are not published"
        try:
            return (
                (ready.log and self._log(ready.log))
                or (ready.tcp and self._tcp(ready.tcp, ports[ready.tcp]))
                or (address and self._http(*address, ports))
                or (ready.run and self._run(ready.run))
                or ""
            )
        except Refused as error:  # most often the service has just ended, which the next look tells
            return str(error)

    def close(self) -> None:
        if shell := vars(self).get("_shell"):
            shell.close()

    @cached_property
    def _shell(self) -> Shell | None:
        """None for an image that has no shell."""
        with suppress(Refused, ConnectionError):
            shell = Shell.beside(self._daemon.api, self._container)
            shell.ask(":", self._daemon.api.timeout)
            return shell
        return None

    def _log(self, wanted: str) -> str:
        log = self._daemon.api.logs(self._container).decode(errors="replace")
        with suppress(re.error):
            if re.search(wanted, log, re.MULTILINE):
                return ""
        return "" if wanted in log else f"its log does not say {wanted!r}"

    def _tcp(self, port: int, outside: int) -> str:
        """Asks the container's kernel, because Docker's proxy accepts a connection before the service does."""
        if not self._shell:
            return self._tcp_through_proxy(port, outside)
        try:
            table = self._shell.ask(_SOCKETS, self._daemon.api.timeout).decode()
        except ConnectionError:
            return "its container has ended"
        rows = [line.split() for line in table.splitlines()]
        local = [row[1].split(":") for row in rows if row[3] == _LISTEN]
        addresses = [address for address, number in local if int(number, 16) == port]
        if addresses and all(map(_LOOPBACK_IN_PROC.fullmatch, addresses)):
            return f"it listens on port {port} on its own loopback only, not on 0.0.0.0"
        return "" if addresses else f"nothing listens on port {port}"

    def _tcp_through_proxy(self, port: int, outside: int) -> str:
        """The proxy hangs up when the service refuses it."""
        if self._daemon.remote:
            raise JobError("on a remote daemon, 'ready: tcp' needs a shell in the service's image. Use 'log' or 'run'.")
        with suppress(OSError), socket.create_connection((LOOPBACK, outside), timeout=1) as connection:
            try:
                if connection.recv(1):
                    return ""
            except TimeoutError:
                return ""
        return f"nothing listens on port {port}"

    def _http(self, port: int, path: str, ports: Mapping[int, int]) -> str:
        if self._daemon.remote:
            url = shlex.quote(f"http://{LOOPBACK}:{port}{path}")
            return self._run(f"curl -fsS -o /dev/null {url} || wget -q -O /dev/null {url}")
        try:
            with requests.Session() as session:
                session.trust_env = False
                url = f"http://{LOOPBACK}:{ports[port]}{path}"
                status = session.get(url, timeout=_PROBE_SECONDS, allow_redirects=False, stream=True).status_code
        except requests.RequestException:
            return f"port {port} does not answer GET {path}"
        return "" if status < 400 else f"GET {path} gives status {status}"

    def _run(self, command: Command | str) -> str:
        api = self._daemon.api
        exec_id = api.exec_create(self._container, [SH, "-ec", command] if isinstance(command, str) else command)["Id"]
        api.exec_start(exec_id, detach=True)
        if (code := exit_code(api, exec_id, self._deadline + _PROBE_SECONDS)) is None:
            return "its 'ready' command does not end"
        return f"its 'ready' command exits with {code}" if code else ""
