"""Starts the workers of a pool, forked or fresh, each with an identity and a temporary folder of its own."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import pytest

from .pytest_identity import call_node_hooks, identity_variables, xdist_identity
from .pytest_pool_channel import Channel
from .pytest_pool_coverage import fresh_worker_environment
from .pytest_pool_fresh import PytestStart
from .pytest_pool_server import WorkerServer, spawn_server
from .pytest_pool_worker import Orders
from .pytest_stream import Stream
from .pytest_worker_config import WorkerConfig

_SEED_OPTIONS = ("randomly_seed", "random_order_seed")  # pytest-randomly and pytest-random-order draw these at start.


class Launcher:
    """Starts workers through `forking_server`. Without one, it starts fresh processes, and a note gives `hazard`."""

    def __init__(
        self, config: pytest.Config, stream: Stream, start: PytestStart, worker_config: WorkerConfig, processes: int
    ) -> None:
        self.forking_server: WorkerServer | None = None
        self.hazard = ""
        self._fresh_server: WorkerServer | None = None
        self._config = config
        self._stream = stream
        self._start = start
        self._worker_config = worker_config
        self._processes = processes
        self._serials = itertools.count()
        self._used_slots: set[int] = set()
        config.add_cleanup(self.close)

    @property
    def server(self) -> WorkerServer:
        if self.forking_server:
            return self.forking_server
        if self._fresh_server is None:
            self._fresh_server = spawn_server()
            self._stream.write("note", text=f"The workers were started as fresh processes, because {self.hazard}.")
        return self._fresh_server

    def launch(self, slot: int, files: Sequence[str] | None) -> tuple[int, Channel, Any]:
        """Start a worker. Return its serial, its channel, and the object that stands for it in xdist's hooks."""
        config = self._config
        serial = next(self._serials)
        channel = self.server.start_worker()
        seeds = {name: getattr(config.option, name) for name in _SEED_OPTIONS if hasattr(config.option, name)}
        node = self._node(slot) if self._processes > 1 else None
        variables = identity_variables(node.workerinput) if node else {}
        if self._worker_config.rules.workers == 1:
            variables["LANES_WORKER"] = str(slot + 1)
        worker_input = node.workerinput if node else None
        basetemp = self._basetemp(slot, serial)
        orders = Orders(self._stream.call, serial == 0, worker_input, variables, basetemp, files, seeds)
        with suppress(OSError):  # The server is going to report the worker's death.
            if self.server.is_fresh:
                environment = fresh_worker_environment(config, {**self._start.environment, **variables})
                # With different seeds, one id could stand for different tests, as when they come from a set.
                if not environment.get("PYTHONHASHSEED", "").isdecimal():
                    environment["PYTHONHASHSEED"] = str(int(self._worker_config.attempt_id[:7], 16))
                self._start.send_to(channel, config.invocation_params, environment)
            channel.send(*orders)
        return serial, channel, node

    def _node(self, slot: int) -> SimpleNamespace:
        """Return the stand-in for an xdist node. The job may run its command several times, each with a pool."""
        commands = self._worker_config.rules.workers
        number = slot * commands + self._worker_config.worker - 1
        run_id = f"{self._worker_config.attempt_id}{self._stream.call:04x}"
        identity = {**xdist_identity(self._config, number, self._processes * commands, run_id), "mainargv": sys.argv}
        node = SimpleNamespace(config=self._config, workerinput=identity, gateway=SimpleNamespace(id=f"gw{number}"))
        call_node_hooks(self._config, "pytest_configure_node", node=node)
        return node

    def _basetemp(self, slot: int, serial: int) -> str | None:
        """Return a new folder in the controller's. Workers share files through that parent, as they do under xdist."""
        factory = getattr(self._config, "_tmp_path_factory", None)
        if factory is None:
            return None
        name = f"popen-gw{slot}-{serial}" if slot in self._used_slots else f"popen-gw{slot}"
        self._used_slots.add(slot)
        return str(factory.getbasetemp() / name)

    def report_output(self, node: Any, output: Mapping[str, Any]) -> None:
        """Hand a worker's `config.workeroutput` to the plugins that gather it under xdist."""
        if node is not None:
            node.workeroutput = output
            call_node_hooks(self._config, "pytest_testnodedown", node=node, error=None)

    def close(self) -> None:
        """End all processes that are left."""
        for server in (self.forking_server, self._fresh_server):
            if server:
                server.close()
