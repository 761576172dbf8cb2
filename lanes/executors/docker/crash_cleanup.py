"""Removes what a job's own teardown could not: after a kill, or because its tests made it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import psutil
from docker import APIClient
from msgspec.structs import replace

from lanes.engine.journal import read_journal
from lanes.executors.docker import container_logs, labels, resources
from lanes.executors.docker.client.api_errors import NotFound
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.container_paths import Work
from lanes.executors.docker.control_shell import Control
from lanes.executors.docker.file_transfer import Files
from lanes.secrets.masker import Masker


class RecoveredFiles(Files):
    """The files in the container of a job that was killed."""

    def __init__(self, control: Control, work: Work, created: datetime) -> None:
        super().__init__(control, work)
        self.created = created


@contextmanager
def job_files(name: str, run_id: str, project: str) -> Iterator[RecoveredFiles | None]:
    """Restart a killed job's container to read its files. Yield None if it is gone, is not the run's, or cannot run."""
    with Daemon() as daemon, closing(Control(daemon, name)) as control:
        with daemon.trying(f"save what {name} holds") as api:
            found = _inspect(api, resources.CONTAINER, name, run_id)
            runs = found is not None and control.revive()
        if found is None or not runs:
            yield None
            return
        work = msgspec.json.decode(found["Config"]["Labels"][labels.WORK], type=Work)
        yield RecoveredFiles(control, replace(work, project=project), datetime.fromisoformat(found["Created"]))


def save_evidence(kind: str, name: str, run_id: str, job_folder: Path) -> None:
    """Save a service's log, or a job's `$LANES_JOB_DIR`, in the job's folder. It has yet to be masked there."""
    with Daemon() as daemon, daemon.trying(f"save what {name} holds") as api:
        if kind == resources.SERVICE and _inspect(api, kind, name, run_id):
            container_logs.save_service_log(api, name, job_folder, Masker())
        elif kind == resources.CONTAINER and _inspect(api, kind, name, run_id):
            container_logs.save_job_folder(api, name, job_folder)


def remove(kind: str, name: str, run_id: str) -> None:
    """Remove one entry of a journal. Call it only once its evidence is saved."""
    with Daemon() as daemon, daemon.trying(f"remove {name}") as api:
        if _inspect(api, kind, name, run_id):
            resources.remove(daemon, kind, name)


def _inspect(api: APIClient, kind: str, name: str, run_id: str) -> dict[str, Any] | None:
    """Return the container or network, unless it is gone or belongs to another run."""
    if kind == resources.STRAYS:  # `remove_run` sees to those. This fails, and keeps them on record, if it could not
        api.containers(all=True, filters={"label": f"{labels.RUN}={run_id}"})
        return None
    try:
        found = api.inspect_network(name) if kind == resources.NETWORK else api.inspect_container(name)
    except NotFound:
        return None
    its_labels = found.get("Config", found)["Labels"] or {}
    return dict(found) if its_labels.get(labels.RUN) == run_id else None


def remove_run(run_id: str, folder: Path, masker: Masker | None = None) -> list[str]:
    """Remove everything that carries the label of a run that is over, and return what that was.

    Caches stay. So does what the run's journal still has on record, because its evidence has yet to be saved.
    """
    removed = []
    of_run = {"label": f"{labels.RUN}={run_id}"}
    with Daemon() as daemon, daemon.trying("remove what the run left") as api:
        for container in api.containers(all=True, filters=of_run):
            if _is_on_record(container_logs.listed_name(container), container["Labels"]):
                continue
            container_logs.dump(api, container["Id"], folder / "dumps", masker or Masker())
            resources.remove(daemon, resources.CONTAINER, container["Id"])
            removed.append(f"container {container_logs.listed_name(container)}")
        for network in api.networks(filters=of_run):
            if _is_on_record(network["Name"], network["Labels"]):
                continue
            resources.remove(daemon, resources.NETWORK, network["Id"])
            removed.append(f"network {network['Name']}")
        for volume in api.volumes(filters=of_run)["Volumes"] or ():
            if labels.CACHE not in volume["Labels"]:
                with suppress(NotFound):
                    api.remove_volume(volume["Name"])
                removed.append(f"volume {volume['Name']}")
    return removed


def _is_on_record(name: str, its_labels: dict[str, str]) -> bool:
    if labels.PROJECT not in its_labels:
        return False
    account = read_journal(Path(its_labels[labels.PROJECT], ".lanes", "runs", its_labels[labels.RUN]))
    return account is not None and any(resource.name == name for resource in account.resources)


def runs_with_objects(root: Path) -> dict[str, bool]:
    """Each run that has something on the daemon, and whether its labels alone prove it a dead run of this project."""
    of_any_run = {"label": labels.RUN}
    with Daemon() as daemon, daemon.trying("list what runs have left") as api:
        found = [*api.containers(all=True, filters=of_any_run), *api.networks(filters=of_any_run)]
        found += api.volumes(filters=of_any_run)["Volumes"] or ()
    owners: dict[str, list[bool]] = {}
    for its in (each["Labels"] for each in found if labels.CACHE not in each["Labels"]):
        dead = owners.setdefault(its[labels.RUN], [])
        if labels.OWNER in its:
            dead.append(its.get(labels.PROJECT) == str(root) and _is_dead(its[labels.OWNER]))
    return {run: bool(dead) and all(dead) for run, dead in owners.items()}


def _is_dead(owner: str) -> bool:
    machine, _, pid = owner.rpartition(":")
    if machine != resources.this_machine() or not pid.isdecimal():
        return False
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
