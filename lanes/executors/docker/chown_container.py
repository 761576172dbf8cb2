"""Runs this machine's own `find` and `chown` in an empty image, so that there is nothing to pull or to trust."""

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
_SYSTEM = ("/bin", "/lib", "/lib64", "/usr", "/nix", "/run/current-system")
_MOUNTED = "/files"


def chown(path: Path, project: Path, starts: Sequence[str], tests: Sequence[str], anyones: bool) -> int:
    """Makes the caller the owner of what `find` picks, from `starts` below `path`. Returns how many those were."""
    with Daemon() as daemon, daemon.trying(f"change the owner of {path}") as api:
        if daemon.remote:
            raise LanesError(f"The daemon at {daemon.endpoint.url} cannot reach this machine's files. Use a local one.")
        uid, gid = (0, 0) if daemon.rootless else (os.getuid(), os.getgid())  # the caller, as a container sees them
        command = ["find", *(os.path.normpath(f"{_MOUNTED}/{start}") for start in starts)]
        command += ["!", "-uid", str(uid), *([] if anyones else ["-uid", "0"]), *tests]
        command += ["-printf", ".", "-execdir", "chown", "-h", f"{uid}:{gid}", "{}", "+"]
        container = _create(api, command, path, project)
        try:
            api.start(container)
            if api.wait(container)["StatusCode"]:
                complaint = api.logs(container, stdout=False, tail=1).decode(errors="replace").strip()
                raise LanesError(f"The owner of {path} could not be changed: {complaint}. Use `sudo chown -hR`.")
            return api.logs(container, stderr=False).count(b".")
        finally:
            api.remove_container(container, force=True)


def _create(api: APIClient, command: list[str], path: Path, project: Path) -> str:
    if not api.images(_IMAGE):
        api.import_image_from_data(_EMPTY_ARCHIVE, *_IMAGE.split(":"))
    mounts = [Mount(folder, folder, "bind", read_only=True) for folder in _SYSTEM if os.path.isdir(folder)]
    files = Mount(_MOUNTED, str(path), "bind")
    files["BindOptions"] = {"NonRecursive": True}  # what is mounted below it is not the project's
    container = api.create_container(
        _IMAGE,
        command,
        environment={"PATH": "/usr/bin:/bin:/run/current-system/sw/bin"},
        labels=labels_for(f"fix-permissions-{os.getpid()}", project),  # a run of its own, which a sweep can find dead
        network_disabled=True,
        host_config=api.create_host_config(
            mounts=[*mounts, files],
            security_opt=["label=disable"],
            userns_mode="host",
            log_config=LogConfig(type="json-file"),
        ),
    )
    return str(container["Id"])
