"""What one job creates on the daemon. Each is on record before it exists, and until it is gone.

No stop may cut a creation short: the thing could then come into being just after its removal. `undisturbed`
goes outside `trying`, or a stop that has waited would replace the error that tells of a lost daemon.
"""

from __future__ import annotations

import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.engine.job_context import JobContext
from lanes.errors import JobError
from lanes.executors.docker import labels
from lanes.executors.docker.client.api_errors import Conflict, NotFound, Refused
from lanes.executors.docker.client.daemon import PATIENCE, Daemon
from lanes.executors.docker.client.sockets import check_patience
from lanes.system.signals import signals_blocked
from lanes.text import checksum, safe_name

if TYPE_CHECKING:
    from docker import APIClient

CONTAINER, SERVICE, NETWORK = "docker-container", "docker-service", "docker-network"
STRAYS = "docker-strays"  # what tests started with the run's label. It is on record only if it could not be removed


def this_machine() -> str:
    """Within which a process id means one process. Containers may share a host name, but not their ids."""
    with suppress(OSError):
        return f"{socket.gethostname()}/{os.stat('/proc/self/ns/pid').st_ino}"
    return socket.gethostname()


def labels_for(run_id: str, project: Path) -> dict[str, str]:
    """For something that this process is to remove."""
    return {labels.RUN: run_id, labels.PROJECT: str(project), labels.OWNER: f"{this_machine()}:{os.getpid()}"}


class Resources:
    def __init__(self, ctx: JobContext) -> None:
        self.ctx = ctx
        self.daemon = Daemon()
        self.labels = labels_for(ctx.run.id, ctx.paths.project) | {labels.JOB: ctx.job.id}
        self.network = ""
        self._reserved: list[tuple[str, str]] = []

    def reserve(self, kind: str, role: str = "") -> str:
        """A name that nothing else has."""
        run, job = self.ctx.run.id, self.ctx.job.id
        name = f"{safe_name(f'lanes-{job}-{role}')}-{checksum(f'{job} {role}')[:4]}-{safe_name(run)}"
        self.ctx.resources.record(kind, name)
        self._reserved.append((kind, name))
        return name

    @property
    def names(self) -> list[str]:
        return [name for _, name in self._reserved]

    def create_network(self) -> None:
        self.network = self.reserve(NETWORK)
        remedy = "`lanes sweep` frees those of dead runs."
        with signals_blocked(), self.daemon.trying("create the job's network", remedy) as api:
            api.create_network(self.network, labels=self.labels)

    def remove_all(self) -> None:
        """Remove everything, unless contact with the daemon was lost at some point.

        Evidence may then still be in the containers, so they stay on record for a teardown that saves it first.
        """
        problems = []
        with self.daemon:
            if self.daemon.loss and self._reserved:
                raise JobError(self.daemon.loss)
            while self._reserved:
                kind, name = self._reserved.pop()
                try:
                    remove(self.daemon, kind, name)
                    self.ctx.resources.release(kind, name)
                except JobError as error:
                    problems.append(error)
        if problems:
            raise problems[0]


def remove(daemon: Daemon, kind: str, name: str) -> None:
    """It may be gone already."""
    with daemon.trying(f"remove {name}") as api, suppress(NotFound):
        if kind == NETWORK:
            for container in api.inspect_network(name)["Containers"] or ():
                with suppress(Refused):
                    api.disconnect_container_from_network(container, name, force=True)
            api.remove_network(name)
        else:
            _remove_container(api, name)


def _remove_container(api: APIClient, name: str) -> None:
    began = time.monotonic()
    while True:
        try:
            return api.remove_container(name, v=True, force=True)
        except Conflict:
            if time.monotonic() > began + PATIENCE:
                raise
            check_patience(began)
            time.sleep(0.1)  # somebody else is removing it
