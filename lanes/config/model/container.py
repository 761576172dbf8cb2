"""A job's container and services."""

import re
from typing import Annotated

from msgspec import field

from lanes.config.model.field_types import Command, Duration, Positive, Section, Size, Variable

_HIGHEST_PORT = 65535
_HTTP = re.compile(r"(?:http://[^/:]+)?(?::?(?P<port>\d+))?(?P<path>/\S*)?")


def variable(*words: str) -> str:
    """That tells a job where a service is, such as DB_PORT_PG."""
    return re.sub(r"[^A-Z0-9]", "_", "_".join(words).upper())


class Build(Section, frozen=True, kw_only=True):
    shorthand = "context"
    context: Annotated[str, "The folder that holds the Dockerfile."]
    args: Annotated[dict[str, str], "Build arguments."] = {}
    base: Annotated[str | None, "The folder of an image that is built first, for `FROM ${BASE}`."] = None


class Image(Section, frozen=True, kw_only=True):
    shorthand = "image"
    image: Annotated[str | None, "An image name; pulled when the daemon lacks it."] = None
    build: Annotated[Build | None, "Build the image instead."] = None
    ports: Annotated[dict[str, Positive], "Named ports, published on loopback at free numbers."] = {}

    def __post_init__(self) -> None:
        if bool(self.image) == bool(self.build):
            raise ValueError("give either 'image' or 'build'.")
        for port in self.published:
            if not 0 < port <= _HIGHEST_PORT:
                raise ValueError(f"{port} is not a port. Give a number from 1 to {_HIGHEST_PORT}.")

    @property
    def published(self) -> set[int]:
        return set(self.ports.values())


class Container(Image, frozen=True, kw_only=True):
    user: Annotated[str | None, "The user inside the container; by default the image's."] = None
    docker_socket: Annotated[bool, "Mount the Docker socket."] = False
    memory: Annotated[Size | None, "A memory limit."] = None


class Ready(Section, frozen=True, kw_only=True):
    tcp: Annotated[Positive | None, "A port that it listens on."] = None
    http: Annotated[str | None, "A port and a path, such as 8080/health, that answer with a status below 400."] = None
    run: Annotated[Command | None, "A command that succeeds inside the service."] = None
    log: Annotated[str | None, "Text, or a regular expression, that its log holds."] = None
    timeout: Annotated[Duration, "How long to wait."] = Duration(60)

    @property
    def conditions(self) -> bool:
        return bool(self.tcp or self.http or self.run or self.log)


class Service(Image, frozen=True, kw_only=True):
    env: Annotated[dict[Variable, str], "Its variables."] = {}
    command: Annotated[Command | None, "A list goes to the image's entrypoint; text is a script in its place."] = None
    ready: Annotated[Ready, "What the job waits for; by default the image's health check."] = field(
        default_factory=Ready
    )

    @property
    def http_address(self) -> tuple[int, str] | None:
        """The port and the path of `ready.http`."""
        if not self.ready.http:
            return None
        if typed := _HTTP.fullmatch(self.ready.http):
            ports = [int(typed["port"])] if typed["port"] else list(self.ports.values())
            if len(ports) == 1:
                return ports[0], typed["path"] or "/"
        raise ValueError(f"'ready.http' is {self.ready.http!r}. Give a port and a path, such as 8080/health.")

    @property
    def published(self) -> set[int]:
        """Also the ports that tell when it is ready."""
        address = self.http_address
        return {*self.ports.values(), *filter(None, [self.ready.tcp]), *(address[:1] if address else ())}
