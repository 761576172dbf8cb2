"""Changes the owner of files on the host, by running `find` and `chown` as root in a container.

The container has an empty image and mounts this machine's own programs, so there is no image to pull or to trust.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from docker import APIClient
from docker.types import LogConfig, Mount

from lanes.errors import LanesError
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.resources import labels_for

_IMAGE = "lanes/empty:1"
_EMPTY_ARCHIVE = bytes(1024)
_SYSTEM_FOLDERS = ("/bin", "/lib", "/lib64", "/usr", "/nix", "/run/current-system")
_MOUNT_POINT = "/files"


def chown(path: Path, project: Path, starts: Sequence[str], tests: Sequence[str], of_any_user: bool) -> int:
    """Give the current user the files that a `find` command selects, and return how many there were.

    `find` begins at `starts`, which are relative to `path`. `tests` are further arguments for it, such as `-type d`. It
    selects only root's files, or with `of_any_user` those of any other user.
    """
    with Daemon() as daemon, daemon.trying(f"change the owner of {path}") as api:
        if daemon.remote:
            raise LanesError(f"The daemon at {daemon.endpoint.url} cannot reach this machine's files. Use a local one.")
        # In a container of a rootless engine, the caller appears as root.
        uid, gid = (0, 0) if daemon.rootless else (os.getuid(), os.getgid())
        command = ["find"]
        command += [os.path.normpath(f"{_MOUNT_POINT}/{start}") for start in starts]
        command += ["!", "-uid", str(uid)]
        if not of_any_user:
            command += ["-uid", "0"]
        # `find` prints one dot for each file, so that the files can be counted.
        command += [*tests, "-printf", ".", "-execdir", "chown", "-h", f"{uid}:{gid}", "{}", "+"]
        container = _create_container(api, command, path, project)
        try:
            api.start(container)
            if api.wait(container)["StatusCode"]:
                last_error = api.logs(container, stdout=False, tail=1).decode(errors="replace").strip()
                raise LanesError(f"The owner of {path} could not be changed: {last_error}. Use `sudo chown -hR`.")
            return api.logs(container, stderr=False).count(b".")
        finally:
            api.remove_container(container, force=True)


def _create_container(api: APIClient, command: list[str], path: Path, project: Path) -> str:
    """Create a container that runs `command` with `path` mounted at /files, and return its id."""
    if not api.images(_IMAGE):
        api.import_image_from_data(_EMPTY_ARCHIVE, *_IMAGE.split(":"))
    mounts = [Mount(folder, folder, "bind", read_only=True) for folder in _SYSTEM_FOLDERS if os.path.isdir(folder)]
    files = Mount(_MOUNT_POINT, str(path), "bind")
    files["BindOptions"] = {"NonRecursive": True}  # File systems that are mounted below `path` are not the project's.
    container = api.create_container(
        _IMAGE,
        command,
        environment={"PATH": "/usr/bin:/bin:/run/current-system/sw/bin"},
        # With a run id of its own, `lanes sweep` removes the container if this process is killed.
        labels=labels_for(f"fix-permissions-{os.getpid()}", project),
        network_disabled=True,
        host_config=api.create_host_config(
            mounts=[*mounts, files],
            security_opt=["label=disable"],
            userns_mode="host",
            log_config=LogConfig(type="json-file"),
        ),
    )
    return str(container["Id"])
