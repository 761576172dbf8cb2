"""The place of a job that has a container, services, or both."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, cast

from lanes.engine.job_context import JobContext
from lanes.engine.protocols import Executor, Workspace
from lanes.executors.docker.job_container import JobContainer
from lanes.executors.docker.resources import Resources
from lanes.system.signals import signals_blocked

if TYPE_CHECKING:
    from lanes.executors.docker.container_executor import ContainerExecutor
    from lanes.executors.docker.services import Services


def executor_for(ctx: JobContext, host: Executor) -> Executor:
    return cast(Executor, DockerExecutor(Resources(ctx), host))


class DockerExecutor:
    """A place, and everything that its job has on the daemon. What needs the SDK is imported only after `begin`."""

    supports_hold = True
    removes_leaked_containers = True

    def __init__(self, resources: Resources, host: Executor) -> None:
        self._resources = resources
        wanted = resources.ctx.job.definition.container
        self._container = JobContainer(resources, wanted) if wanted else None
        self.works_on_copy = wanted is not None
        self.sees_host_files = wanted is None
        self._place: Executor | ContainerExecutor = host
        self._services: Services | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._place, name)

    @property
    def env(self) -> dict[str, str]:
        return (self._services.env if self._services else {}) | self._place.env

    def begin(self) -> None:
        if self._container:
            self._container.begin()

    def open(self, workspace: Workspace) -> None:
        with signals_blocked():
            from lanes.executors.docker.container_executor import ContainerExecutor
            from lanes.executors.docker.services import Services

        if self._container:
            self._place = ContainerExecutor(self._resources, self._container)
        self._services = Services(self._resources)
        self._services.start()
        self._place.open(workspace)
        self._services.wait()

    def collect(self) -> None:
        from lanes.executors.docker import leaked_containers

        resources = self._resources
        with ExitStack() as steps:  # each runs, last to first, even if another fails
            if resources.names:
                steps.callback(
                    leaked_containers.remove_leaked_containers, resources.ctx, resources.daemon, resources.names
                )
            if self._services:
                steps.callback(self._services.collect)
            steps.callback(self._place.collect)

    def close(self) -> None:
        with ExitStack() as steps:
            steps.callback(self._resources.remove_all)
            if self._container:
                steps.callback(self._container.close)
            self._place.close()
