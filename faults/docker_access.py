"""Gives a round access to the Docker daemon, both directly and through a proxy that the round can cut off."""

from pathlib import Path

from lanes.executors.docker import labels
from lanes.executors.docker.client.daemon import Daemon
from tests.executors.docker import sample_images
from tests.executors.docker.proxy import Proxy


class DockerAccess:
    def __init__(self, project: Path) -> None:
        daemon = Daemon()
        self.url = daemon.endpoint.url
        self.image: str = sample_images.make(daemon.api, sample_images.busybox)
        self.proxy = Proxy(daemon.endpoint.socket_path)
        self._api = daemon.api
        self._project_filter = {"label": f"{labels.PROJECT}={project}"}

    def remove_leftovers(self) -> list[str]:
        """Remove the containers and networks that carry the project's label, and return their names."""
        containers = self._api.containers(all=True, filters=self._project_filter)
        for container in containers:
            self._api.remove_container(container["Id"], force=True)
        networks = self._api.networks(filters=self._project_filter)
        for network in networks:
            self._api.remove_network(network["Id"])
        return [f"container {each['Names'][0]}" for each in containers] + [
            f"network {each['Name']}" for each in networks
        ]
