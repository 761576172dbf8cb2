"""Removes what a job's own teardown could not: after a kill, or because its tests made it."""

from contextlib import suppress
from pathlib import Path

from docker.errors import NotFound

from lanes.containers import evidence, labels, resources
from lanes.containers.daemon import Daemon
from lanes.secrets.masker import Masker


def remove(kind: str, name: str, run_id: str, job_folder: Path) -> None:
    """One entry of a journal. Its evidence goes to the job's folder, where it has yet to be masked."""
    with Daemon() as daemon:
        with daemon.trying(f"save what {name} holds") as api:
            try:
                found = (
                    api.inspect_network(name) if kind == resources.NETWORK else api.inspect_container(name)["Config"]
                )
            except NotFound:
                return
            if (found["Labels"] or {}).get(labels.RUN) != run_id:
                return
            if kind == resources.SERVICE:
                evidence.save_service_log(api, name, job_folder, Masker())
            elif kind == resources.CONTAINER:
                evidence.save_job_folder(api, name, job_folder)
        resources.remove(daemon, kind, name)


def remove_run(run_id: str, folder: Path, masker: Masker | None = None) -> list[str]:
    """Everything that carries the label of a run that is over, except for caches. Returns what that was."""
    removed = []
    of_run = {"label": f"{labels.RUN}={run_id}"}
    with Daemon() as daemon, daemon.trying("remove what the run left") as api:
        for container in api.containers(all=True, filters=of_run):
            evidence.dump(api, container["Id"], folder / "dumps", masker or Masker())
            resources.remove(daemon, resources.CONTAINER, container["Id"])
            removed.append(f"container {evidence.listed_name(container)}")
        for network in api.networks(filters=of_run):
            resources.remove(daemon, resources.NETWORK, network["Id"])
            removed.append(f"network {network['Name']}")
        for volume in api.volumes(filters=of_run)["Volumes"] or ():
            if labels.CACHE not in volume["Labels"]:
                with suppress(NotFound):
                    api.remove_volume(volume["Name"])
                removed.append(f"volume {volume['Name']}")
    return removed
