"""A job's container and services."""

from typing import Annotated

from lanes.config.model.values import Command, Duration, Positive, Section, Size, Variable


class Build(Section, frozen=True, kw_only=True):
    shorthand = "context"
    context: Annotated[str, "The folder that holds the Dockerfile."]
    args: Annotated[dict[str, str], "Build arguments."] = {}
    base: Annotated[str | None, "The folder of an image that this one is built on."] = None


class Image(Section, frozen=True, kw_only=True):
    shorthand = "image"
    image: Annotated[str | None, "An image name; pulled when the daemon lacks it."] = None
    build: Annotated[Build | None, "Build the image instead."] = None
    ports: Annotated[dict[str, Positive], "Named ports, published on loopback at free numbers."] = {}

    def __post_init__(self) -> None:
        if (self.image is None) == (self.build is None):
            raise ValueError("give either 'image' or 'build'.")


class Container(Image, frozen=True, kw_only=True):
    user: Annotated[str | None, "The user inside the container; by default the image's."] = None
    docker_socket: Annotated[bool, "Mount the Docker socket."] = False
    memory: Annotated[Size | None, "A memory limit."] = None


class Ready(Section, frozen=True, kw_only=True):
    tcp: Positive | None = None
    http: str | None = None
    run: Command | None = None
    log: str | None = None
    timeout: Duration = Duration(60)


class Service(Image, frozen=True, kw_only=True):
    env: dict[Variable, str] = {}
    command: Command | None = None
    ready: Ready | None = None
