"""Removes what a job's own teardown could not: after a kill, or because its tests made it."""

from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import psutil
from msgspec import Struct
from msgspec.structs import replace

from lanes.containers import evidence, labels, resources
from lanes.containers.control import Control
from lanes.containers.daemon import Daemon
from lanes.containers.files import Files
from lanes.containers.layout import SCRATCH, Work
from lanes.containers.refusals import NotFound, Refused
from lanes.secrets.masker import Masker


class TestResults(Struct, frozen=True):
    """Where on the host those of an unfinished job go."""

    declared: Path  # takes its `junit` files
    scratch: Path
    in_scratch: tuple[str, ...]  # globs


def remove(kind: str, name: str, run_id: str, job_folder: Path, project: str, tests: TestResults | None) -> None:
    """One entry of a journal. Its evidence goes to the job's folder, where it has yet to be masked."""
    with Daemon() as daemon:
        with daemon.trying(f"save what {name} holds") as api:
            try:
                found = api.inspect_network(name) if kind == resources.NETWORK else api.inspect_container(name)
            except NotFound:
                return
            if (found.get("Config", found)["Labels"] or {}).get(labels.RUN) != run_id:
                return
            if kind == resources.SERVICE:
                evidence.save_service_log(api, name, job_folder, Masker())
            elif kind == resources.CONTAINER:
                evidence.save_job_folder(api, name, job_folder)
                _save_files(daemon, found, project, job_folder / "artifacts", tests)
        resources.remove(daemon, kind, name)


def _save_files(
    daemon: Daemon, container: dict[str, Any], project: str, artifacts: Path, tests: TestResults | None
) -> None:
    work = replace(msgspec.json.decode(container["Config"]["Labels"][labels.WORK], type=Work), project=project)
    if not (work.artifacts or tests):
        return
    with suppress(Refused):  # it has stopped by itself, as it does when Lanes is killed
        daemon.api.kill(container["Id"])
    # One that cannot start must still be removed.
    with closing(Control(daemon, container["Id"])) as control, suppress(Refused):
        control.restart()
        files, created = Files(control, work, note=lambda _: None), datetime.fromisoformat(container["Created"])
        files.bring(files.written_since(work.artifacts, created), artifacts)
        if tests:
            files.bring(files.written_since(work.junit, created), tests.declared)
            for name in control.files(SCRATCH, tests.in_scratch):
                files.fetch(f"{SCRATCH}/{name}", tests.scratch / name)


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
