"""URLs that name this machine's loopback address, which inside a container means the container."""

import re
import socket
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from lanes.config.model.job import Job
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.client.endpoint import is_loopback

GATEWAY = "host.docker.internal"

_URL = re.compile(
    r"(?P<scheme>(?<![a-z0-9])[a-z0-9]+)://(?:[^\s/]*@)?"
    r"(?P<host>localhost|127(?:\.\d{1,3}){3}|\[::1\])(?![\w.-]|[^\s/]*@)(?::(?P<port>\d+))?",
    re.IGNORECASE,
)
_DEFAULT_PORTS = {"http": 80, "https": 443, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379}


def inherited(job: Job, environ: Mapping[str, str]) -> dict[str, str]:
    """The job's `pass_env` and `secrets` that hold such a URL. What `env` sets is meant as it is typed."""
    names = [*job.pass_env, *(secret.name for secret in job.secrets)]
    return {
        name: value
        for name, value in environ.items()
        if name not in job.env and any(fnmatchcase(name, wanted) for wanted in names) and _URL.search(value)
    }


def rewrite(value: str) -> str:
    return _URL.sub(
        lambda url: value[url.start() : url.start("host")] + GATEWAY + value[url.end("host") : url.end()], value
    )


def gateway_address(daemon: Daemon, job: Job, environ: Mapping[str, str]) -> str:
    """What GATEWAY stands for. A rootless engine's own gateway is in a network namespace apart from this machine's."""
    if inherited(job, environ) and daemon.rootless:
        import psutil

        for addresses in psutil.net_if_addrs().values():
            for address in addresses:
                if address.family == socket.AF_INET and not is_loopback(address.address):
                    return address.address
    return "host-gateway"


def problems(job: Job, environ: Mapping[str, str], daemon: Daemon) -> Iterator[str]:
    """These name no part of a value, which may be a secret, except for its port."""
    for name, value in inherited(job, environ).items():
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
    return sorted({int(url["port"] or _DEFAULT_PORTS.get(url["scheme"].lower(), 0)) for url in _URL.finditer(value)})


def _listens_on_loopback_only(port: int) -> bool:
    """A port that nothing listens on is no problem: a job may start its server later."""
    import psutil

    sockets = psutil.net_connections("tcp")
    addresses = [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN and s.laddr and s.laddr.port == port]
    return bool(addresses) and all(map(is_loopback, addresses))
