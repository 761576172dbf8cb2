"""Names, records and removes the containers and the network that Lanes creates for one job.

Each is recorded in the journal before it is created, and stays recorded until it has been removed.

Create them with signals blocked. If a stop interrupted the request, the daemon could create the object just after the
teardown had tried to remove it. Put `signals_blocked` outside `Daemon.trying`, or a delayed stop would replace the
error that reports a lost daemon.
"""

from __future__ import annotations

import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.engine.job_resources import JobResources
from lanes.errors import JobError
from lanes.executors.docker import labels
from lanes.executors.docker.client.api_errors import Conflict, NotFound, Refused
from lanes.executors.docker.client.daemon import MAX_ANSWER_SECONDS, Daemon
from lanes.executors.docker.client.sockets import raise_if_silent_too_long
from lanes.system.signals import signals_blocked
from lanes.text import checksum, safe_name

if TYPE_CHECKING:
    from docker import APIClient

# These are the kinds of resource in the journal.
CONTAINER = "docker-container"
SERVICE = "docker-service"
NETWORK = "docker-network"
# This kind stands for everything that tests created with the run's label. It is recorded only if removal fails.
LEAKED = "docker-strays"


def this_machine() -> str:
    """Return the host name and, on Linux, the id of the PID namespace. A process id is unique only within those.

    The host name alone is not enough, because containers may share a host name but have separate process ids.
    """
    with suppress(OSError):
        return f"{socket.gethostname()}/{os.stat('/proc/self/ns/pid').st_ino}"
    return socket.gethostname()


def labels_for(run_id: str, project: Path) -> dict[str, str]:
    """Return the labels for an object that the current process is responsible for removing."""
    return {labels.RUN: run_id, labels.PROJECT: str(project), labels.OWNER: f"{this_machine()}:{os.getpid()}"}


class DockerResources:
    """The containers and the network that Lanes has created for one job."""

    def __init__(self, daemon: Daemon, run_id: str, job_id: str, project: Path, records: JobResources) -> None:
        self.daemon = daemon
        self.run_id = run_id
        self.job_id = job_id
        self.project = project
        self.labels = labels_for(run_id, project) | {labels.JOB: job_id}
        self.network = ""  # Its name, once it has been created.
        self.internal_network = ""  # The same for the network of a container that may reach only its services.
        self._records = records
        self._reserved: list[tuple[str, str]] = []

    def reserve(self, kind: str, role: str = "") -> str:
        """Return a unique name for a new container or network, after recording it in the journal."""
        readable = safe_name(f"lanes-{self._records.owner}-{role}")
        distinct = checksum(f"{self._records.owner} {role}")[:4]
        name = f"{readable}-{distinct}-{safe_name(self.run_id)}"
        self._records.record(kind, name)
        self._reserved.append((kind, name))
        return name

    @property
    def names(self) -> list[str]:
        """The names of the objects that have been reserved and not yet removed."""
        return [name for _, name in self._reserved]

    def create_network(self) -> None:
        """Create the network that connects the job's container and its services."""
        self.network = self.reserve(NETWORK)
        self._create_network(self.network, internal=False)

    def create_internal_network(self) -> None:
        """Create a second network, from which neither the host nor another machine can be reached."""
        self.internal_network = self.reserve(NETWORK, "internal")
        self._create_network(self.internal_network, internal=True)

    def _create_network(self, name: str, internal: bool) -> None:
        # Even on an internal network, the host's servers answer at the bridge's address. This option leaves that out.
        options = {"com.docker.network.bridge.inhibit_ipv4": "true"} if internal else None
        remedy = "Run `lanes sweep` to remove the networks that killed runs have left."
        with signals_blocked(), self.daemon.trying("create the job's network", remedy) as api:
            api.create_network(name, labels=self.labels, internal=internal, options=options)

    def remove_all(self) -> None:
        """Remove the job's containers and its network, and close the connection to the daemon.

        If contact with the daemon was lost at some point, remove nothing and raise `JobError`. The containers may then
        hold unsaved evidence, so they stay in the journal for `lanes teardown`, which saves it.
        """
        problems = []
        with self.daemon:
            if self.daemon.loss_message and self._reserved:
                raise JobError(self.daemon.loss_message)
            while self._reserved:
                kind, name = self._reserved.pop()
                try:
                    remove(self.daemon, kind, name)
                    self._records.release(kind, name)
                except JobError as error:
                    problems.append(error)
        if problems:
            raise problems[0]


def remove(daemon: Daemon, kind: str, name: str) -> None:
    """Remove a container or a network by force. It is no error if it is already gone."""
    with daemon.trying(f"remove {name}") as api, suppress(NotFound):
        if kind == NETWORK:
            for container in api.inspect_network(name)["Containers"] or ():
                with suppress(Refused):
                    api.disconnect_container_from_network(container, name, force=True)
            api.remove_network(name)
        else:
            _remove_container(api, name)


def _remove_container(api: APIClient, name: str) -> None:
    """Remove a container. If another process is already removing it, wait until that is done.

    The daemon rejects a second removal while the first is in progress: https://github.com/moby/moby/pull/26074
    """
    began = time.monotonic()
    while True:
        try:
            return api.remove_container(name, v=True, force=True)
        except Conflict:
            if time.monotonic() > began + MAX_ANSWER_SECONDS:
                raise
            raise_if_silent_too_long(began)
            time.sleep(0.1)
