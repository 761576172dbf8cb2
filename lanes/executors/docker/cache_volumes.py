"""`caches` in a container: named volumes that each cell keeps from run to run."""

from pathlib import Path

from msgspec import Struct

from lanes.engine.job_context import JobContext
from lanes.executors.docker import labels
from lanes.executors.docker.client.daemon import Daemon
from lanes.text import checksum, safe_name


class CacheVolume(Struct, frozen=True):
    name: str
    job: str
    path: str  # as it was typed
    size: int | None = None  # Docker gives it only by measuring every volume and container that it has


def ensure(ctx: JobContext, daemon: Daemon, path: str, user: str) -> str:
    """The volume's name. Each user has its own, because one could not write to the files of another."""
    root = ctx.paths.project
    readable, distinct = safe_name(f"{ctx.job.id}-{path}"), checksum(repr([ctx.job.id, path, user]))
    name = f"lanes-cache-{checksum(str(root))}-{readable}-{distinct}"
    owner = {labels.RUN: ctx.run.id, labels.JOB: ctx.job.id, labels.PROJECT: str(root), labels.CACHE: path}
    with daemon.trying(f"create a volume for the cache {path}") as api:
        api.create_volume(name, labels=owner)
    return name


def caches(root: Path) -> list[CacheVolume]:
    with Daemon() as daemon, daemon.trying("list the caches") as api:
        volumes = api.volumes(filters={"label": [f"{labels.PROJECT}={root}", labels.CACHE]})["Volumes"] or []
    return [
        CacheVolume(volume["Name"], volume["Labels"][labels.JOB], volume["Labels"][labels.CACHE])
        for volume in sorted(volumes, key=lambda volume: volume["Name"])
    ]


def clear(volume: CacheVolume) -> None:
    purpose = f"remove the cache {volume.path} of {volume.job}"
    with Daemon() as daemon, daemon.trying(purpose, "Try again when the job has ended.") as api:
        api.remove_volume(volume.name)
