"""Rewrites URLs such as http://localhost:5432 in a job's variables, so that they reach the host from a container.

Inside a container, the loopback address means the container itself.
"""

import re
import socket
from collections.abc import Iterator, Mapping

from lanes.config.model.job import Job
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.client.endpoint import is_loopback
from lanes.system.inherited_variables import matches_any

GATEWAY = "host.docker.internal"

_URL = re.compile(
    r"(?P<scheme>(?<![a-z0-9])[a-z0-9]+)://(?:[^\s/]*@)?"
    r"(?P<host>localhost|127(?:\.\d{1,3}){3}|\[::1\])(?![\w.-]|[^\s/]*@)(?::(?P<port>\d+))?",
    re.IGNORECASE,
)
_DEFAULT_PORTS = {"http": 80, "https": 443, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379}


def variables_to_rewrite(job: Job, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables from the job's `pass_env` and `secrets` that hold a loopback URL.

    A variable that the job's `env` sets is left as it is written. So are all variables of a container without a
    network, which has no way to the host.
    """
    if job.container and not job.container.has_network:
        return {}
    patterns = [*job.pass_env, *(secret.name for secret in job.secrets)]
    variables = {}
    for name, value in environ.items():
        is_inherited = name not in job.env and matches_any(name, patterns)
        if is_inherited and _URL.search(value):
            variables[name] = value
    return variables


def rewrite(value: str) -> str:
    """Return `value` with the host of each loopback URL replaced by `GATEWAY`."""

    def replace_host(url: re.Match[str]) -> str:
        return value[url.start() : url.start("host")] + GATEWAY + value[url.end("host") : url.end()]

    return _URL.sub(replace_host, value)


def gateway_address(daemon: Daemon, job: Job, environ: Mapping[str, str]) -> str:
    """Return the address that the name `GATEWAY` resolves to in the job's container.

    That is normally Docker's `host-gateway`. A rootless engine's gateway is in a separate network namespace, so there
    one of the host's own addresses is used. See https://github.com/docker/docs/issues/21986
    """
    if variables_to_rewrite(job, environ) and daemon.rootless:
        import psutil

        for addresses in psutil.net_if_addrs().values():
            for address in addresses:
                if address.family == socket.AF_INET and not is_loopback(address.address):
                    return address.address
    return "host-gateway"


def problems(job: Job, environ: Mapping[str, str], daemon: Daemon) -> Iterator[str]:
    """Yield a message for each loopback URL that the job's container could not reach even after rewriting.

    A message quotes only the port of a URL, because the rest may be a secret.
    """
    for name, value in variables_to_rewrite(job, environ).items():
        if daemon.remote:
            yield (
                f"${name} names this machine's loopback address, which a container on the remote {daemon.endpoint.url} "
                "cannot reach. Use an address that the daemon's machine can reach, or a local daemon."
            )
        elif not daemon.in_virtual_machine:
            for port in filter(_listens_on_loopback_only, _ports(value)):
                yield (
                    f"${name} names port {port}, whose server listens on loopback only, so a container cannot reach "
                    f"it at {GATEWAY}. Make it listen on 0.0.0.0, or on the address of Docker's bridge."
                )


def _ports(value: str) -> list[int]:
    """Return the ports of the loopback URLs in `value`, with 0 for a scheme whose default port is unknown."""
    ports = set()
    for url in _URL.finditer(value):
        default = _DEFAULT_PORTS.get(url["scheme"].lower(), 0)
        ports.add(int(url["port"] or default))
    return sorted(ports)


def _listens_on_loopback_only(port: int) -> bool:
    """Return whether a server listens on the port, and only on loopback addresses.

    A port that nothing listens on is no problem, because a job may start its server later.
    """
    import psutil

    addresses = []
    for connection in psutil.net_connections("tcp"):
        if connection.status == psutil.CONN_LISTEN and connection.laddr and connection.laddr.port == port:
            addresses.append(connection.laddr.ip)
    return bool(addresses) and all(map(is_loopback, addresses))
