"""Creates, lists and removes the named volumes that hold the `caches` of container jobs from run to run."""

from pathlib import Path

from msgspec import Struct

from lanes.executors.docker import labels
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.resources import DockerResources
from lanes.text import checksum, safe_name


class CacheVolume(Struct, frozen=True):
    """The volume that holds one cached folder of one job."""

    name: str
    job: str
    path: str  # The cached folder, as it is written in the config.
    size: int | None = None  # Always None: Docker can only measure all volumes and containers at once.
    kind: str = "volume"


def ensure(resources: DockerResources, path: str, user: str) -> str:
    """Return the name of the job's volume for the cache `path`, and create the volume if it does not exist.

    Each container user gets a separate volume, because one user could not write to the files of another.
    """
    project, job_id = str(resources.project), resources.job_id
    readable = safe_name(f"{job_id}-{path}")
    distinct = checksum(repr([job_id, path, user]))
    name = f"lanes-cache-{checksum(project)}-{readable}-{distinct}"
    volume_labels = {labels.RUN: resources.run_id, labels.JOB: job_id, labels.PROJECT: project, labels.CACHE: path}
    with resources.daemon.trying(f"create a volume for the cache {path}") as api:
        api.create_volume(name, labels=volume_labels)
    return name


def caches(root: Path) -> list[CacheVolume]:
    """Return the cache volumes of the project in `root`, sorted by name."""
    with Daemon() as daemon, daemon.trying("list the caches") as api:
        volumes = api.volumes(filters={"label": [f"{labels.PROJECT}={root}", labels.CACHE]})["Volumes"] or []
    return [
        CacheVolume(volume["Name"], volume["Labels"][labels.JOB], volume["Labels"][labels.CACHE])
        for volume in sorted(volumes, key=lambda volume: volume["Name"])
    ]


def clear(volume: CacheVolume) -> None:
    """Remove a cache volume. This fails while a job is using it."""
    purpose = f"remove the cache {volume.path} of {volume.job}"
    with Daemon() as daemon, daemon.trying(purpose, "Try again when the job has ended.") as api:
        api.remove_volume(volume.name)
