"""Defines a job's `container` and `services` keys."""

import re
from typing import Annotated, Literal

from msgspec import field

from lanes.config.model.field_types import Command, Duration, Positive, Section, Size, Variable

_MAX_PORT = 65535
_HTTP_ADDRESS = re.compile(r"(?:http://[^/:]+)?(?::?(?P<port>\d+))?(?P<path>/\S*)?")


def variable(*words: str) -> str:
    """Return the name of a variable that tells a job where a service is: ("db", "port", "pg") gives DB_PORT_PG."""
    return re.sub(r"[^A-Z0-9]", "_", "_".join(words).upper())


class Build(Section, frozen=True, kw_only=True):
    """An image that Lanes builds from a Dockerfile."""

    shorthand = "context"
    context: Annotated[str, "The folder that holds the Dockerfile."]
    args: Annotated[dict[str, str], "The values for the Dockerfile's ARG instructions."] = {}
    base: Annotated[str | None, "The folder of another image to build first, for `FROM ${BASE}`."] = None


class Image(Section, frozen=True, kw_only=True):
    """The keys that both a job's container and a service accept."""

    shorthand = "image"
    image: Annotated[str | None, "The name of an image, which is pulled if the Docker daemon lacks it."] = None
    build: Annotated[Build | None, "An image to build, instead of `image`."] = None
    ports: Annotated[dict[str, Positive], "Container ports by name. Each is published on a free loopback port."] = {}

    def __post_init__(self) -> None:
        if bool(self.image) == bool(self.build):
            raise ValueError("give either 'image' or 'build'.")
        for port in self.published:
            if not 0 < port <= _MAX_PORT:
                raise ValueError(f"{port} is not a port. Give a number from 1 to {_MAX_PORT}.")

    @property
    def published(self) -> set[int]:
        """The container's ports that are published on the host."""
        return set(self.ports.values())


class Container(Image, frozen=True, kw_only=True):
    """The container that a job's commands run in."""

    user: Annotated[str | None, "The user inside the container. The default is the image's user."] = None
    docker_socket: Annotated[bool, "Mount the Docker socket, so that the job can start containers."] = False
    memory: Annotated[Size | None, "The container's memory limit, such as 2GiB."] = None
    network: Annotated[
        Literal["none"] | bool, "With `none` or `false`, the container reaches only itself and the job's services."
    ] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ports and not self.has_network:
            raise ValueError("a container without a network cannot publish 'ports'. Remove 'ports' or 'network'.")

    @property
    def has_network(self) -> bool:
        """Whether the container can reach the host and other machines."""
        return self.network is True


class Ready(Section, frozen=True, kw_only=True):
    """The conditions that show that a service is ready for the job."""

    tcp: Annotated[Positive | None, "Wait until the service listens on this port."] = None
    http: Annotated[str | None, "Wait until this port and path, such as 8080/health, give a status below 400."] = None
    run: Annotated[Command | None, "Wait until this command succeeds inside the service."] = None
    log: Annotated[str | None, "Wait until the service's log has this text, or matches this regular expression."] = None
    timeout: Annotated[Duration, "How long to wait for the service."] = Duration(60)

    @property
    def has_conditions(self) -> bool:
        """Whether any readiness condition is set."""
        return bool(self.tcp or self.http or self.run or self.log)


class Service(Image, frozen=True, kw_only=True):
    """A container, such as a database, that runs beside a job."""

    env: Annotated[dict[Variable, str], "The service's environment variables."] = {}
    command: Annotated[
        Command | None, "A list is passed to the image's entrypoint. A string is a script that runs instead."
    ] = None
    ready: Annotated[Ready, "What the job waits for. The default is the image's health check."] = field(
        default_factory=Ready
    )

    @property
    def http_address(self) -> tuple[int, str] | None:
        """The port and the path of `ready.http`, or None without that key.

        The port may be left out if the service has exactly one entry in `ports`.
        """
        if not self.ready.http:
            return None
        if address := _HTTP_ADDRESS.fullmatch(self.ready.http):
            ports = [int(address["port"])] if address["port"] else list(self.ports.values())
            if len(ports) == 1:
                return ports[0], address["path"] or "/"
        raise ValueError(f"'ready.http' is {self.ready.http!r}. Give a port and a path, such as 8080/health.")

    @property
    def published(self) -> set[int]:
        """The ports that are published on the host: those in `ports`, and those that the readiness checks use."""
        ports: set[int] = set(self.ports.values())
        if self.ready.tcp:
            ports.add(self.ready.tcp)
        if address := self.http_address:
            http_port, _ = address
            ports.add(http_port)
        return ports
