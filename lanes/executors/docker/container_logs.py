"""Copies a container's logs and its `$LANES_JOB_DIR` to the host, because Docker deletes them with the container."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import msgspec

from lanes.executors.docker import labels
from lanes.executors.docker.client.api_errors import NotFound, Refused
from lanes.executors.docker.container_paths import JOB_FOLDER
from lanes.secrets.masker import Masker
from lanes.text import safe_name

if TYPE_CHECKING:
    from docker import APIClient

SERVICE_LOGS = "services"


def save_job_folder(api: APIClient, container: str, folder: Path) -> None:
    """Copy the container's `$LANES_JOB_DIR` into `folder`, without replacing any file that is already there.

    `junit.xml` is never copied. The reports trust that file, so only Lanes may write it.
    """
    from lanes.executors.docker.tar_archives import download

    def is_wanted(relative: PurePosixPath) -> bool:
        return str(relative) != "junit.xml" and not (folder / relative).exists()

    download(api, container, JOB_FOLDER, folder, is_wanted)


def save_service_log(api: APIClient, container: str, folder: Path, masker: Masker) -> dict[str, Any] | None:
    """Save a service's log as `services/<name>.log` in the job's folder.

    Return the container's `docker inspect` data, or None if the container is gone.
    """
    with suppress(NotFound):
        inspected: dict[str, Any] = api.inspect_container(container)
        name = inspected["Config"]["Labels"][labels.SERVICE]
        _save_log(api, container, folder / SERVICE_LOGS / f"{safe_name(name)}.log", masker)
        return inspected
    return None


def dump(api: APIClient, container: str, folder: Path, masker: Masker) -> None:
    """Save the state and the log of a container that a test started.

    Its settings are left out, because they may hold secrets that Lanes does not know.
    """
    with suppress(NotFound):
        inspected = api.inspect_container(container)
        name = safe_name(inspected["Name"])
        facts = {"name": name, "image": inspected["Config"]["Image"], "state": inspected["State"]}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"container-{name}.json").write_bytes(masker.mask(msgspec.json.format(msgspec.json.encode(facts))))
        with suppress(Refused):  # The container's log driver may not keep a log.
            _save_log(api, container, folder / f"container-{name}.log", masker)


def _save_log(api: APIClient, container: str, path: Path, masker: Masker) -> None:
    """Write a container's log to `path`, with its secrets masked."""
    chunks = api.logs(container, stream=True, follow=False)
    masked = masker.stream()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(map(masked.feed, chunks))
        file.write(masked.flush())


def quote_last_log_line(api: APIClient, container: str, masker: Masker) -> str:
    """Return ", saying <the last line of the log>" for the end of a sentence, or "" if the log is empty."""
    lines = masker.mask(api.logs(container, tail=100)).decode(errors="replace").strip().splitlines()
    return f", saying {lines[-1][:200]!r}" if lines else ""


def listed_name(listed: dict[str, Any]) -> str:
    """Return the name of a container from Docker's container list, or its id if it has no name."""
    names = listed["Names"] or [listed["Id"]]
    return str(names[0]).lstrip("/")
