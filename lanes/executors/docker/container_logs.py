"""What has to reach the disk before a container is removed, because Docker deletes it with the container."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from docker import APIClient

from lanes.executors.docker import labels
from lanes.executors.docker.client.api_errors import NotFound, Refused
from lanes.executors.docker.container_paths import JOB_FOLDER
from lanes.executors.docker.tar_archives import download
from lanes.secrets.masker import Masker
from lanes.text import safe_name

SERVICE_LOGS = "services"


def save_job_folder(api: APIClient, container: str, folder: Path) -> None:
    """Replaces nothing that Lanes has written. The reports trust `junit.xml`, so that never comes from the job."""
    download(
        api, container, JOB_FOLDER, folder, lambda below: str(below) != "junit.xml" and not (folder / below).exists()
    )


def save_service_log(api: APIClient, container: str, folder: Path, masker: Masker) -> dict[str, Any] | None:
    """Returns the inspected container, if there is one."""
    with suppress(NotFound):
        inspected: dict[str, Any] = api.inspect_container(container)
        name = inspected["Config"]["Labels"][labels.SERVICE]
        _save_log(api, container, folder / SERVICE_LOGS / f"{safe_name(name)}.log", masker)
        return inspected
    return None


def dump(api: APIClient, container: str, folder: Path, masker: Masker) -> None:
    """For a container that a test started. Its settings are left out: they hold whatever the test put there."""
    with suppress(NotFound):
        inspected = api.inspect_container(container)
        name = safe_name(inspected["Name"])
        facts = {"name": name, "image": inspected["Config"]["Image"], "state": inspected["State"]}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"container-{name}.json").write_text(masker.mask_text(json.dumps(facts, indent=2)), "utf-8")
        with suppress(Refused):  # its log driver may keep nothing
            _save_log(api, container, folder / f"container-{name}.log", masker)


def _save_log(api: APIClient, container: str, path: Path, masker: Masker) -> None:
    chunks, masked = api.logs(container, stream=True, follow=False), masker.stream()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(map(masked.feed, chunks))
        file.write(masked.flush())


def last_words(api: APIClient, container: str, masker: Masker) -> str:
    """The last line of its log, ready to end a sentence."""
    lines = masker.mask(api.logs(container, tail=100)).decode(errors="replace").strip().splitlines()
    return f", saying {lines[-1][:200]!r}" if lines else ""


def listed_name(listed: dict[str, Any]) -> str:
    return str((listed["Names"] or [listed["Id"]])[0]).lstrip("/")
