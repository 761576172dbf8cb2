"""The executor of a job that has a container, services, or both."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lanes.engine.workspace_protocol import Workspace
from lanes.executors.docker.job_container import JobContainer
from lanes.executors.docker.leaked_containers import LeakedContainers
from lanes.executors.docker.resources import DockerResources
from lanes.executors.docker.services import Services
from lanes.executors.host.host_executor import HostExecutor

if TYPE_CHECKING:
    from lanes.executors.docker.container_executor import ContainerExecutor


class DockerExecutor:
    """Wraps the executor that runs a job's commands. It also starts the services, and removes the Docker objects.

    Each part of the `Executor` protocol that this class does not define is forwarded to the wrapped executor.
    """

    supports_hold = True
    removes_leaked_containers = True

    def __init__(
        self,
        create_commands: Callable[[], HostExecutor | ContainerExecutor],
        container: JobContainer | None,
        services: Services,
        resources: DockerResources,
        leaked_containers: LeakedContainers,
    ) -> None:
        self._create_commands = create_commands
        self._container = container
        self._services = services
        self._resources = resources
        self._leaked_containers = leaked_containers

    @cached_property
    def _commands(self) -> HostExecutor | ContainerExecutor:
        """The wrapped executor. It is created late, so that its modules are imported while the container starts."""
        return self._create_commands()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._commands, name)

    @property
    def env(self) -> dict[str, str]:
        return self._services.env | self._commands.env

    def begin_opening(self) -> None:
        if self._container:
            self._container.begin_opening()

    def open(self, workspace: Workspace) -> None:
        """Start the services, prepare the job's container while they come up, and wait until they are ready."""
        self._services.start()
        self._commands.open(workspace)
        self._services.wait_until_ready()

    def save_container_evidence(self) -> None:
        """Save the container's `$LANES_JOB_DIR` and the services' logs in the job's folder.

        Then remove the containers that the job's own commands left behind, after saving their state and logs.
        """
        resources = self._resources
        with ExitStack() as steps:  # The steps run from last to first, and each runs even if another has failed.
            if resources.names:
                steps.callback(self._leaked_containers.remove, resources.daemon, resources.names)
            steps.callback(self._services.save_logs)
            steps.callback(self._commands.save_container_evidence)

    def close(self) -> None:
        """Close the wrapped executor, and remove the job's containers and its network."""
        try:
            self._commands.close()
        finally:
            self._resources.remove_all()
