"""Looks an image up on the daemon, and pulls an image from its registry."""

from collections.abc import Callable
from typing import Any

from lanes.executors.docker.client.api_errors import NotFound, Refused
from lanes.executors.docker.client.daemon import Daemon

# The daemon's answer to `docker image inspect`, with the name that was asked for added as "Name".
InspectedImage = dict[str, Any]
# One of the JSON objects in which the daemon reports the progress of a pull or a build.
ProgressMessage = dict[str, Any]


def find_image(daemon: Daemon, name: str) -> InspectedImage | None:
    """Return the image of this name if the daemon has it, and otherwise None."""
    with daemon.trying_early(f"look up the image {name}", "Check its name.") as api:
        try:
            return {**api.inspect_image(name), "Name": name}
        except NotFound:
            return None


def pull_image(daemon: Daemon, name: str, on_progress: Callable[[ProgressMessage], None]) -> None:
    """Pull an image with the user's login for its registry, and pass each of the daemon's messages to `on_progress`."""
    purpose = f"pull the image {name}"
    remedy = "Check the image's name and tag, and run `docker login` if its registry is private."
    with daemon.trying(purpose, remedy) as api:
        login = api.login_for(name)
    with daemon.trying(purpose, f"{remedy} {login.helper_failure}") as api:
        for message in api.pull(name, stream=True, decode=True, auth_config=login.credentials):
            raise_if_error(message)
            on_progress(message)


def raise_if_error(message: ProgressMessage) -> None:
    """Raise `Refused` if a progress message of a pull or a build reports an error.

    The HTTP status does not show such an error, because the daemon sends it before the work begins.
    """
    if error := message.get("error") or message.get("errorDetail", {}).get("message"):
        raise Refused(error)
