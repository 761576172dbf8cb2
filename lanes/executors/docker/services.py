"""Starts a job's `services`, which are containers that run beside it, gives it their addresses and saves their logs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lanes.config.model.container import Service, variable
from lanes.config.model.job import Job
from lanes.engine.job_output import JobOutput
from lanes.executors.docker import labels, ports
from lanes.executors.docker.container_logs import save_service_log
from lanes.executors.docker.images.provide import ImageProvider, name_of
from lanes.executors.docker.images.pull import InspectedImage
from lanes.executors.docker.readiness import describe_end, wait_for_service
from lanes.executors.docker.resources import SERVICE, DockerResources
from lanes.executors.docker.session_info import SessionInfo
from lanes.executors.docker.shell_protocol import SH
from lanes.system.signals import signals_blocked


class Services:
    """The services of one job."""

    def __init__(
        self,
        job: Job,
        resources: DockerResources,
        images: ImageProvider,
        session_info: SessionInfo,
        job_folder: Path,
        output: JobOutput,
    ) -> None:
        self._services = job.services
        self._job_is_on_network = job.container is not None
        self._job_is_offline = job.container is not None and not job.container.has_network
        self._resources = resources
        self._daemon = resources.daemon
        self._images = images
        self._session_info = session_info
        self._job_folder = job_folder
        self._output = output
        self._containers: dict[str, str] = {}  # The name of each service's container.
        self._ready: set[str] = set()
        self.env: dict[str, str] = {}  # The variables that tell the job where each ready service listens.

    def start(self) -> None:
        """Create the job's network, and start all services at once, without waiting until they are ready."""
        images = {name: self._images.get(service) for name, service in self._services.items()}
        if not images:
            return
        from concurrent.futures import ThreadPoolExecutor

        self._resources.create_network()
        if self._job_is_offline:  # The services stay on the first network too, which publishes their ports.
            self._resources.create_internal_network()
        for name in images:
            self._output.progress(f"starting the service {name}")
            self._containers[name] = self._resources.reserve(SERVICE, name)
        with signals_blocked(), ThreadPoolExecutor() as pool:
            list(pool.map(self._start, images, images.values()))

    def _start(self, name: str, image: InspectedImage) -> None:
        """Create and start one service's container. A `command` that is a string is run by the image's shell."""
        service = self._services[name]
        container = self._containers[name]
        network = self._resources.network
        entrypoint = None
        command: str | Sequence[str] | None = service.command
        if isinstance(command, str):
            entrypoint = [SH, "-ec"]
            command = [command]
        with self._daemon.trying(f"start the service {name} from {name_of(image)}", "Check its 'command'.") as api:
            from docker.types import LogConfig

            api.create_container(
                name_of(image),
                name=container,
                entrypoint=entrypoint,
                command=None if command is None else list(command),
                environment={str(key): value for key, value in service.env.items()},
                labels=self._resources.labels | {labels.SERVICE: name},
                detach=True,
                ports=[*service.published],
                networking_config={"EndpointsConfig": {network: {"Aliases": [name]}}},
                host_config=api.create_host_config(
                    network_mode=network,
                    port_bindings=ports.bindings(service.published),
                    log_config=LogConfig(type="json-file"),  # The daemon's default driver may not be readable.
                ),
            )
            if self._job_is_offline:
                api.connect_container_to_network(container, self._resources.internal_network, aliases=[name])
            api.start(container)

    def wait_until_ready(self) -> None:
        """Wait for each service in turn, and raise `JobError` if one ends or is not ready in time."""
        for name, service in self._services.items():
            self._output.progress(f"waiting for the service {name}")
            inspected = wait_for_service(self._daemon, name, self._containers[name], service, self._output.masker)
            published = ports.published(inspected)
            self._ready.add(name)
            self._session_info.announce(f"service {name}", self._containers[name], service.ports, published)
            self._set_variables(name, service, published)

    def _set_variables(self, name: str, service: Service, published: Mapping[int, int]) -> None:
        """Set the variables that give the job the service's host and ports.

        A job in a container reaches the service by name on their shared network. A job on the host uses the ports that
        are published on the loopback address.
        """
        self.env[variable(name, "host")] = name if self._job_is_on_network else ports.LOOPBACK
        for port_name, port in service.ports.items():
            reachable_port = port if self._job_is_on_network else published[port]
            self.env[variable(name, "port", port_name)] = str(reachable_port)

    def save_logs(self) -> None:
        """Save each service's log in the job's folder, and add a note for a service that ended before the job did."""
        for name, container in self._containers.items():
            with self._daemon.trying(f"save the log of the service {name}") as api:
                inspected = save_service_log(api, container, self._job_folder, self._output.masker)
            if inspected and name in self._ready and not inspected["State"]["Running"]:
                self._output.note(f"The service {name} {describe_end(inspected)} before the job had ended.")
