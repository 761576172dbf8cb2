"""Gives back to the caller the files that containers left to root."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from docker import APIClient
from docker.types import LogConfig, Mount

from lanes.containers import labels
from lanes.containers.daemon import Daemon
from lanes.errors import LanesError

_IMAGE = "lanes/empty:1"
_EMPTY_ARCHIVE = bytes(1024)
_SYSTEM = ("/bin", "/lib", "/lib64", "/usr", "/nix", "/run/current-system")
_MOUNTED = "/files"
_AT_ONCE = 500


def give_back(path: Path) -> int:
    """Returns how many files and folders have changed hands. Follows no link, and stays on one file system."""
    with Daemon() as daemon:
        # Folders first, since the caller cannot see into all of them. Then the files with several names, and only
        # those that have no name outside `path`.
        given = _chown(daemon, path, ["."], ["(", "-type", "d", "-o", "-links", "1", ")"]) if any(_roots(path)) else 0
        names: defaultdict[tuple[int, int], list[str]] = defaultdict(list)
        for entry, status in _roots(path):
            names[status.st_ino, status.st_nlink].append(f"./{entry.relative_to(path)}")
        whole = [found[0] for (_, links), found in names.items() if len(found) == links]
        for start in range(0, len(whole), _AT_ONCE):
            given += _chown(daemon, path, whole[start : start + _AT_ONCE], [])
    return given


def still_roots(path: Path) -> list[Path]:
    return [entry for entry, _ in _roots(path)]


def _roots(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    device, pending = path.lstat().st_dev, [path]
    while pending:
        entry = pending.pop()
        with suppress(OSError):
            status = entry.lstat()
            if status.st_dev == device:
                if status.st_uid == 0:
                    yield entry, status
                if stat.S_ISDIR(status.st_mode):
                    pending += entry.iterdir()


def _chown(daemon: Daemon, path: Path, starts: Sequence[str], tests: Sequence[str]) -> int:
    """Runs this machine's own `find` and `chown` in an empty image, so that there is nothing to pull or to trust."""
    if daemon.remote:
        raise LanesError(f"The daemon at {daemon.endpoint.url} cannot reach this machine's files. Use a local one.")
    owner = f"{os.getuid()}:{os.getgid()}"
    command = ["find", *(os.path.normpath(f"{_MOUNTED}/{start}") for start in starts), "-uid", "0", *tests]
    command += ["-printf", ".", "-execdir", "chown", "-h", owner, "{}", "+"]
    mounts = [Mount(folder, folder, "bind", read_only=True) for folder in _SYSTEM if os.path.isdir(folder)]
    files = Mount(_MOUNTED, str(path), "bind")
    files["BindOptions"] = {"NonRecursive": True}  # what is mounted below it is not the project's
    with daemon.trying(f"change the owner of {path}") as api:
        container = api.create_container(
            _empty_image(api),
            command,
            environment={"PATH": "/usr/bin:/bin:/run/current-system/sw/bin"},
            labels={labels.RUN: "fix-permissions"},
            network_disabled=True,
            host_config=api.create_host_config(
                mounts=[*mounts, files],
                security_opt=["label=disable"],
                userns_mode="host",
                log_config=LogConfig(type="json-file"),
            ),
        )["Id"]
        try:
            api.start(container)
            if api.wait(container)["StatusCode"]:
                complaint = api.logs(container, stdout=False, tail=1).decode(errors="replace").strip()
                raise LanesError(f"The owner of {path} could not be changed: {complaint}. Use `sudo chown -hR`.")
            return api.logs(container, stderr=False).count(b".")
        finally:
            api.remove_container(container, force=True)


def _empty_image(api: APIClient) -> str:
    if not api.images(_IMAGE):
        api.import_image_from_data(_EMPTY_ARCHIVE, *_IMAGE.split(":"))
    return _IMAGE
