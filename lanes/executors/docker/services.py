"""The containers that run beside a job."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from docker.types import LogConfig

from lanes.config.model.container import Service, variable
from lanes.errors import JobError
from lanes.executors.docker import labels, ports
from lanes.executors.docker.container_logs import SERVICE_LOGS, last_words, save_service_log
from lanes.executors.docker.images.provide import Images, Inspected, name_of
from lanes.executors.docker.readiness import Readiness
from lanes.executors.docker.resources import SERVICE, Resources
from lanes.executors.docker.session_info import announce
from lanes.executors.docker.shell_protocol import SH
from lanes.system.signals import signals_blocked
from lanes.text import duration


class Services:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._ctx = resources.ctx
        self._daemon = resources.daemon
        self._wanted = self._ctx.job.definition.services
        self._containers: dict[str, str] = {}
        self._ready: set[str] = set()
        self.env: dict[str, str] = {}

    def start(self) -> None:
        images = Images(self._ctx, self._daemon)
        found = {name: images.get(service) for name, service in self._wanted.items()}
        if found:
            self._resources.create_network()
        for name in found:
            self._ctx.output.progress(f"starting the service {name}")
            self._containers[name] = self._resources.reserve(SERVICE, name)
        with signals_blocked(), ThreadPoolExecutor() as pool:
            list(pool.map(self._start, found, found.values()))

    def _start(self, name: str, image: Inspected) -> None:
        service, container, network = self._wanted[name], self._containers[name], self._resources.network
        script = isinstance(service.command, str)
        with self._daemon.trying(f"start the service {name} from {name_of(image)}", "Check its 'command'.") as api:
            api.create_container(
                name_of(image),
                name=container,
                entrypoint=[SH, "-ec"] if script else None,
                command=[str(service.command)] if script else service.command,
                environment={str(key): value for key, value in service.env.items()},
                labels=self._resources.labels | {labels.SERVICE: name},
                detach=True,
                ports=[*service.published],
                networking_config={"EndpointsConfig": {network: {"Aliases": [name]}}},
                host_config=api.create_host_config(
                    network_mode=network,
                    port_bindings=ports.bindings(service.published),
                    log_config=LogConfig(type="json-file"),  # the default may be one that cannot be read back
                ),
            )
            api.start(container)

    def wait(self) -> None:
        for name, service in self._wanted.items():
            self._ctx.output.progress(f"waiting for the service {name}")
            published = ports.published(self._wait(name, service))
            self._ready.add(name)
            announce(self._ctx, self._daemon, f"service {name}", self._containers[name], service.ports, published)
            beside = self._ctx.job.definition.container
            self.env[variable(name, "host")] = name if beside else ports.LOOPBACK
            for key, port in service.ports.items():
                self.env[variable(name, "port", key)] = str(port if beside else published[port])

    def _wait(self, name: str, service: Service) -> dict[str, Any]:
        container, deadline = self._containers[name], time.monotonic() + service.ready.timeout
        log = f"Its log is {SERVICE_LOGS}/{name}.log in the job's folder."
        with (
            self._daemon.trying(f"check on the service {name}") as api,
            closing(Readiness(self._daemon, container, service, deadline)) as readiness,
        ):
            while (inspected := api.inspect_container(container))["State"]["Running"]:
                if not (missing := readiness.missing(inspected)):
                    return dict(inspected)
                if time.monotonic() > deadline:
                    raise JobError(
                        f"the service {name} was not ready after {duration(service.ready.timeout)}: {missing}. "
                        f"{log} If it only needs longer, raise 'ready.timeout'."
                    )
                time.sleep(0.1)
            words = last_words(api, container, self._ctx.output.masker)
            raise JobError(f"the service {name} {_ending(inspected)} before it was ready{words}. {log}")

    def collect(self) -> None:
        for name, container in self._containers.items():
            with self._daemon.trying(f"save the log of the service {name}") as api:
                inspected = save_service_log(api, container, self._ctx.paths.folder, self._ctx.output.masker)
            if inspected and name in self._ready and not inspected["State"]["Running"]:
                self._ctx.output.note(f"The service {name} {_ending(inspected)} before the job had ended.")


def _ending(container: dict[str, Any]) -> str:
    state = container["State"]
    return "ran out of memory" if state["OOMKilled"] else f"exited with {state['ExitCode']}"
