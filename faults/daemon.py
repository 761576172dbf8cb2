"""The Docker daemon, as a round sees it: directly, and through a proxy that can be cut."""

from pathlib import Path

from lanes.executors.docker import labels
from lanes.executors.docker.client.daemon import Daemon
from tests.executors.docker import sample_images
from tests.executors.docker.proxy import Proxy


class Docker:
    def __init__(self, project: Path) -> None:
        daemon = Daemon()
        self.url = daemon.endpoint.url
        self.image: str = sample_images.make(daemon.api, sample_images.busybox)
        self.proxy = Proxy(daemon.endpoint.socket_path)
        self._api = daemon.api
        self._own = {"label": f"{labels.PROJECT}={project}"}

    def remove_leftovers(self) -> list[str]:
        containers = self._api.containers(all=True, filters=self._own)
        for container in containers:
            self._api.remove_container(container["Id"], force=True)
        networks = self._api.networks(filters=self._own)
        for network in networks:
            self._api.remove_network(network["Id"])
        return [f"container {each['Names'][0]}" for each in containers] + [
            f"network {each['Name']}" for each in networks
        ]
