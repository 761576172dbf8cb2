"""The place of a job that has a container, services, or both."""

from contextlib import ExitStack
from typing import Any, cast

from lanes.containers import strays
from lanes.containers.place import ContainerPlace
from lanes.containers.resources import Resources
from lanes.containers.services import Services
from lanes.engine.context import JobContext
from lanes.engine.protocols import Place, Workspace


def place_for(ctx: JobContext, workspace: Workspace, host: Place) -> Place:
    resources, container = Resources(ctx), ctx.job.definition.container
    return cast(Place, WithDocker(resources, ContainerPlace(resources, container, workspace) if container else host))


class WithDocker:
    """A place, and everything that its job has on the daemon."""

    def __init__(self, resources: Resources, place: Place) -> None:
        self._resources = resources
        self._place = place
        self._services = Services(resources)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._place, name)

    @property
    def env(self) -> dict[str, str]:
        return self._services.env | self._place.env

    def open(self) -> None:
        self._services.start()
        self._place.open()
        self._services.wait()

    def collect(self) -> None:
        resources = self._resources
        with ExitStack() as steps:  # each runs, last to first, even if another fails
            if resources.names:
                steps.callback(strays.settle, resources.ctx, resources.daemon, resources.names)
            steps.callback(self._services.collect)
            steps.callback(self._place.collect)

    def close(self) -> None:
        try:
            self._place.close()
        finally:
            self._resources.remove_all()
