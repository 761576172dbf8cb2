"""Saves and removes the Docker objects that a job's own teardown did not handle.

Those are the objects of a job that was killed, and those that tests created with the run's label.
"""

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
from lanes.executors.docker.container_paths import ContainerWorkspace
from lanes.executors.docker.control_shell import ControlShell
from lanes.executors.docker.file_transfer import FileTransfer
from lanes.secrets.masker import Masker


class RecoveredFiles(FileTransfer):
    """The files in the container of a job that was killed."""

    def __init__(self, control: ControlShell, workspace: ContainerWorkspace, created: datetime) -> None:
        super().__init__(control, workspace)
        self.created = created


@contextmanager
def job_files(name: str, run_id: str, project: str) -> Iterator[RecoveredFiles | None]:
    """Restart a killed job's container, and yield an object through which its files can be read.

    Yield None if the container is gone, belongs to another run, or cannot be started.
    """
    with Daemon() as daemon, closing(ControlShell(daemon, name)) as control:
        with daemon.trying(f"save what {name} holds") as api:
            container = _inspect(api, resources.CONTAINER, name, run_id)
            is_running = container is not None and control.kill_and_restart()
        if container is None or not is_running:
            yield None
            return
        workspace = msgspec.json.decode(container["Config"]["Labels"][labels.WORK], type=ContainerWorkspace)
        created = datetime.fromisoformat(container["Created"])
        yield RecoveredFiles(control, replace(workspace, project=project), created)


def save_evidence(kind: str, name: str, run_id: str, job_folder: Path) -> None:
    """Save a service's log, or a job's `$LANES_JOB_DIR`, in the job's folder. The caller must mask it there."""
    with Daemon() as daemon, daemon.trying(f"save what {name} holds") as api:
        if kind == resources.SERVICE and _inspect(api, kind, name, run_id):
            container_logs.save_service_log(api, name, job_folder, Masker())
        elif kind == resources.CONTAINER and _inspect(api, kind, name, run_id):
            container_logs.save_job_folder(api, name, job_folder)


def remove(kind: str, name: str, run_id: str) -> None:
    """Remove a container or network that the journal lists. Call this only once its evidence is saved."""
    with Daemon() as daemon, daemon.trying(f"remove {name}") as api:
        if _inspect(api, kind, name, run_id):
            resources.remove(daemon, kind, name)


def _inspect(api: APIClient, kind: str, name: str, run_id: str) -> dict[str, Any] | None:
    """Return the container or network, unless it is gone or belongs to another run."""
    if kind == resources.LEAKED:
        # `remove_run` removes those. If the daemon is unreachable, this request fails, so they stay in the journal.
        api.containers(all=True, filters={"label": f"{labels.RUN}={run_id}"})
        return None
    try:
        if kind == resources.NETWORK:
            inspected = api.inspect_network(name)
            object_labels = inspected["Labels"] or {}
        else:
            inspected = api.inspect_container(name)
            object_labels = inspected["Config"]["Labels"] or {}
    except NotFound:
        return None
    return dict(inspected) if object_labels.get(labels.RUN) == run_id else None


def remove_run(run_id: str, folder: Path, masker: Masker | None = None) -> list[str]:
    """Remove the containers, networks and volumes with a finished run's label, and return a description of each.

    Each container's state and log are first saved in `folder`/dumps. Cache volumes stay. So do the objects that the
    run's journal still lists, because their evidence has yet to be saved.
    """
    removed = []
    with_run_label = {"label": f"{labels.RUN}={run_id}"}
    with Daemon() as daemon, daemon.trying("remove what the run left") as api:
        for container in api.containers(all=True, filters=with_run_label):
            if _is_in_journal(container_logs.listed_name(container), container["Labels"]):
                continue
            container_logs.dump(api, container["Id"], folder / "dumps", masker or Masker())
            resources.remove(daemon, resources.CONTAINER, container["Id"])
            removed.append(f"container {container_logs.listed_name(container)}")
        for network in api.networks(filters=with_run_label):
            if _is_in_journal(network["Name"], network["Labels"]):
                continue
            resources.remove(daemon, resources.NETWORK, network["Id"])
            removed.append(f"network {network['Name']}")
        for volume in api.volumes(filters=with_run_label)["Volumes"] or ():
            if labels.CACHE not in volume["Labels"]:
                with suppress(NotFound):
                    api.remove_volume(volume["Name"])
                removed.append(f"volume {volume['Name']}")
    return removed


def _is_in_journal(name: str, object_labels: dict[str, str]) -> bool:
    """Return whether a container or network is still listed in the journal of the run that its labels name."""
    if labels.PROJECT not in object_labels:
        return False
    journal = read_journal(Path(object_labels[labels.PROJECT], ".lanes", "runs", object_labels[labels.RUN]))
    return journal is not None and any(resource.name == name for resource in journal.resources)


def runs_with_objects(root: Path) -> dict[str, bool]:
    """Map the id of each run that has containers, networks or volumes on the daemon to whether it is abandoned.

    A run counts as abandoned if its objects' labels name the project in `root`, and every process that they name as an
    owner has ended. Cache volumes are ignored.
    """
    of_any_run = {"label": labels.RUN}
    with Daemon() as daemon, daemon.trying("list what runs have left") as api:
        docker_objects = api.containers(all=True, filters=of_any_run) + api.networks(filters=of_any_run)
        docker_objects += api.volumes(filters=of_any_run)["Volumes"] or []
    verdicts_by_run: dict[str, list[bool]] = {}  # For each object that has an owner, whether it is abandoned.
    for docker_object in docker_objects:
        object_labels = docker_object["Labels"]
        if labels.CACHE in object_labels:
            continue
        verdicts = verdicts_by_run.setdefault(object_labels[labels.RUN], [])
        if labels.OWNER in object_labels:
            is_of_project = object_labels.get(labels.PROJECT) == str(root)
            verdicts.append(is_of_project and _is_dead(object_labels[labels.OWNER]))
    return {run_id: bool(verdicts) and all(verdicts) for run_id, verdicts in verdicts_by_run.items()}


def _is_dead(owner: str) -> bool:
    """Return whether the process in an owner label has certainly ended. That is never known for another machine."""
    machine, _, pid = owner.rpartition(":")
    if machine != resources.this_machine() or not pid.isdecimal():
        return False
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
