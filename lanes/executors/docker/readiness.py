"""Waits until a service container is ready, by checking the conditions in its `ready` setting again and again.

Each `_check_*` method returns a phrase that says what is still missing, or an empty string once its condition holds.
"""

import re
import shlex
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

from lanes.config.model.container import Service
from lanes.config.model.field_types import Command
from lanes.errors import JobError
from lanes.executors.docker.client.api_errors import Refused
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.container_logs import SERVICE_LOGS, quote_last_log_line
from lanes.executors.docker.ports import LOOPBACK, published
from lanes.executors.docker.shell_protocol import SH, Shell, exit_code
from lanes.secrets.masker import Masker
from lanes.text import duration

_LISTEN = "0A"  # The state of a listening socket in /proc/net/tcp.
# That file writes addresses as little-endian hex. This matches 127.x.x.x, its IPv6-mapped form, and ::1.
_LOOPBACK_IN_PROC = re.compile(r"(0{16}FFFF0000)?[0-9A-F]{6}7F|0{24}01000000")
_PRINT_SOCKETS = 'for table in /proc/net/tcp /proc/net/tcp6; do while read -r line; do echo "$line"; done <$table; done'
_PROBE_SECONDS = 5


def wait_for_service(daemon: Daemon, name: str, container: str, service: Service, masker: Masker) -> dict[str, Any]:
    """Wait until the service `name` is ready, and return the `docker inspect` data of its container.

    Raise `JobError` if the container ends first, or if `ready.timeout` passes.
    """
    deadline = time.monotonic() + service.ready.timeout
    log_hint = f"Its log is {SERVICE_LOGS}/{name}.log in the job's folder."
    with (
        daemon.trying(f"check on the service {name}") as api,
        closing(Readiness(daemon, container, service, deadline)) as readiness,
    ):
        while (inspected := api.inspect_container(container))["State"]["Running"]:
            missing = readiness.unmet_condition(inspected)
            if not missing:
                return dict(inspected)
            if time.monotonic() > deadline:
                raise JobError(
                    f"the service {name} was not ready after {duration(service.ready.timeout)}: {missing}. "
                    f"{log_hint} If it only needs longer, raise 'ready.timeout'."
                )
            time.sleep(0.1)
        last_line = quote_last_log_line(api, container, masker)
        raise JobError(f"the service {name} {describe_end(inspected)} before it was ready{last_line}. {log_hint}")


def describe_end(container: dict[str, Any]) -> str:
    """Return a phrase such as "exited with 1" that says how an inspected container has ended."""
    state = container["State"]
    return "ran out of memory" if state["OOMKilled"] else f"exited with {state['ExitCode']}"


class Readiness:
    """Checks once, on each call of `unmet_condition`, whether one service is ready."""

    def __init__(self, daemon: Daemon, container: str, service: Service, deadline: float) -> None:
        self._daemon = daemon
        self._container = container
        self._service = service
        self._deadline = deadline

    def unmet_condition(self, inspected: Mapping[str, Any]) -> str:
        """Return what the service is still waiting for, or an empty string if it is ready.

        Every condition in `ready` must hold. If there is none, the image's own health check decides, if it has one.
        """
        if not self._service.ready.has_conditions:
            health = inspected["State"].get("Health", {}).get("Status", "healthy")
            return "" if health == "healthy" else f"its image's health check says {health}"
        ports = published(inspected)
        if self._service.published - ports.keys():
            return "its ports are not published"
        try:
            for unmet in self._check_conditions(ports):
                if unmet:
                    return unmet
        except Refused as error:  # Most often the service has just ended, which the caller's next inspection shows.
            return str(error)
        return ""

    def _check_conditions(self, ports: Mapping[int, int]) -> Iterator[str]:
        """Run the check of each condition in `ready`, one at a time, and yield its result."""
        ready = self._service.ready
        if ready.log:
            yield self._check_log(ready.log)
        if ready.tcp:
            yield self._check_tcp(ready.tcp, ports[ready.tcp])
        if self._service.http_address:
            port, path = self._service.http_address
            yield self._check_http(port, path, ports)
        if ready.run:
            yield self._check_command(ready.run)

    def close(self) -> None:
        """Close the shell that the checks have opened in the container, if they have opened one."""
        if shell := vars(self).get("_shell"):
            shell.close()

    @cached_property
    def _shell(self) -> Shell | None:
        """A shell in the service's container, or None if its image has no shell."""
        with suppress(Refused, ConnectionError):
            shell = Shell.start_in(self._daemon.api, self._container)
            shell.ask(":", self._daemon.api.timeout)
            return shell
        return None

    def _check_log(self, pattern: str) -> str:
        """Look for `pattern` in the log, both as a regular expression and as plain text."""
        log = self._daemon.api.logs(self._container).decode(errors="replace")
        with suppress(re.error):
            if re.search(pattern, log, re.MULTILINE):
                return ""
        return "" if pattern in log else f"its log does not say {pattern!r}"

    def _check_tcp(self, port: int, published_port: int) -> str:
        """Look for a listening socket in the container's own socket table.

        Connecting from outside would prove nothing, because Docker's proxy accepts connections before the service
        listens: https://github.com/moby/moby/issues/16976
        """
        if not self._shell:
            return self._check_tcp_through_proxy(port, published_port)
        try:
            table = self._shell.ask(_PRINT_SOCKETS, self._daemon.api.timeout).decode()
        except ConnectionError:
            return "its container has ended"
        addresses = _listening_addresses(table, port)
        if not addresses:
            return f"nothing listens on port {port}"
        if all(map(_LOOPBACK_IN_PROC.fullmatch, addresses)):
            return f"it listens on port {port} on its own loopback only, not on 0.0.0.0"
        return ""

    def _check_tcp_through_proxy(self, port: int, published_port: int) -> str:
        """Connect through Docker's proxy, which closes the connection at once if the service does not listen yet."""
        if self._daemon.remote:
            raise JobError("on a remote daemon, 'ready: tcp' needs a shell in the service's image. Use 'log' or 'run'.")
        with suppress(OSError), socket.create_connection((LOOPBACK, published_port), timeout=1) as connection:
            try:
                if connection.recv(1):
                    return ""
            except TimeoutError:
                return ""
        return f"nothing listens on port {port}"

    def _check_http(self, port: int, path: str, ports: Mapping[int, int]) -> str:
        """Request `path`, and expect a status below 400. With a remote daemon, the request is made in the container."""
        if self._daemon.remote:
            url = shlex.quote(f"http://{LOOPBACK}:{port}{path}")
            return self._check_command(f"curl -fsS -o /dev/null {url} || wget -q -O /dev/null {url}")
        import requests

        try:
            with requests.Session() as session:
                session.trust_env = False
                url = f"http://{LOOPBACK}:{ports[port]}{path}"
                status = session.get(url, timeout=_PROBE_SECONDS, allow_redirects=False, stream=True).status_code
        except requests.RequestException:
            return f"port {port} does not answer GET {path}"
        return "" if status < 400 else f"GET {path} gives status {status}"

    def _check_command(self, command: Command | str) -> str:
        """Run a command in the service's container, and expect the exit code 0."""
        api = self._daemon.api
        argv = [SH, "-ec", command] if isinstance(command, str) else command
        exec_id = api.exec_create(self._container, argv)["Id"]
        api.exec_start(exec_id, detach=True)
        code = exit_code(api, exec_id, self._deadline + _PROBE_SECONDS)
        if code is None:
            return "its 'ready' command does not end"
        return f"its 'ready' command exits with {code}" if code else ""


def _listening_addresses(socket_table: str, port: int) -> list[str]:
    """Return the addresses in the text of /proc/net/tcp on which a socket listens at `port`."""
    addresses = []
    for line in socket_table.splitlines():
        fields = line.split()
        local_address, state = fields[1], fields[3]
        address, _, hex_port = local_address.partition(":")
        if state == _LISTEN and int(hex_port, 16) == port:
            addresses.append(address)
    return addresses
