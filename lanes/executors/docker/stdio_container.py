"""A container whose main process is used through its standard input and output, such as an MCP server."""

import re
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from docker import APIClient

from lanes.errors import JobError
from lanes.executors.docker import resources, tar_archives
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.images.pull import find_image, pull_image
from lanes.system.signals import signals_blocked
from lanes.text import duration


class StdioContainer:
    """Creates the container, copies folders in and out, and removes it. `start_command` runs it.

    Each method opens its own connection to the daemon. An `ssh` process that stayed open between calls would be
    mistaken for one of the server's processes, and ended with them.
    """

    def __init__(self, name_prefix: str) -> None:
        self._name = f"{name_prefix}-{uuid.uuid4().hex[:12]}"
        self._may_exist = False

    @property
    def start_command(self) -> list[str]:
        """The argv of a host process that starts the container, and relays its input, output and exit code."""
        return [sys.executable, "-P", "-m", "lanes.executors.docker.stdio_relay", self._name]

    def create(
        self, image: str, argv: Sequence[str], env: Mapping[str, str], labels: dict[str, str], pull_seconds: float
    ) -> None:
        """Create the container, after pulling its image if necessary. An empty `argv` means the image's command."""
        with Daemon() as daemon:
            if not find_image(daemon, image):
                _pull_in_time(daemon, image, pull_seconds)
            with signals_blocked(), daemon.trying(f"create a container from {image}") as api:
                self._may_exist = True
                api.create_container(
                    image,
                    list(argv) or None,
                    name=self._name,
                    environment=dict(env),
                    labels=labels,
                    stdin_open=True,
                    host_config=api.create_host_config(init=True),
                )

    def copy_in(self, host: Path, inside: str) -> None:
        """Copy a folder into the container, and give it to the user that the image runs as."""
        with Daemon() as daemon, daemon.trying(f"copy {host} into the container") as api:
            uid = _user_id(api, self._name)
            with tar_archives.upload(api, self._name, uid, gid=0) as archive:
                archive.add(host, inside)

    def copy_out(self, inside: str, host: Path) -> None:
        """Copy a folder out of the container to `host`, which must not exist yet."""
        with Daemon() as daemon, daemon.trying(f"copy {inside} out of the container") as api:
            tar_archives.download_tree(api, self._name, inside, host)

    def remove(self) -> None:
        """Remove the container by force. It is no error if it was never created, or is already gone."""
        if self._may_exist:
            with Daemon() as daemon:
                resources.remove(daemon, resources.CONTAINER, self._name)


def _user_id(api: APIClient, container: str) -> int:
    """Return the id of the user that a container will run as, or 0 if its /etc/passwd does not have that user.

    The daemon's own option for this, `docker cp --archive`, fails for a user that only the image knows:
    https://github.com/moby/moby/issues/34142
    """
    user = api.inspect_container(container)["Config"]["User"].partition(":")[0] or "0"
    if user.isdecimal():
        return int(user)
    passwd = tar_archives.read_file(api, container, "/etc/passwd").decode(errors="replace")
    entry = re.search(rf"^{re.escape(user)}:[^:]*:(\d+):", passwd, re.MULTILINE)
    return int(entry[1]) if entry else 0


def _pull_in_time(daemon: Daemon, image: str, seconds: float) -> None:
    """Pull an image, and raise `JobError` if the daemon still reports progress after `seconds`."""
    deadline = time.monotonic() + seconds

    def check_deadline(_message: object) -> None:
        if time.monotonic() > deadline:
            raise JobError(f"the image {image} was not pulled within {duration(seconds)}. Pull the image first.")

    pull_image(daemon, image, check_deadline)
