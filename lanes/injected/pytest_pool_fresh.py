"""Starts pytest anew in a worker that cannot be forked, as the controller was started."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from .pytest_pool_channel import PACKAGE_PARENT, Channel

WORKER_PLUGIN = "lanes-pool-worker"  # Any worker, forked or fresh, registers its `PoolWorker` under this name.
connection: list[Channel] = []  # In a fresh worker, this holds the channel to the controller.


class PytestStart(NamedTuple):
    """The state of the controller's process before any conftest.py could change it."""

    environment: Mapping[str, str]
    path: list[str]
    argv: list[str]

    def send_to(self, worker: Channel, invocation: Any, environment: Mapping[str, str]) -> None:
        """Make a new process of `spawn_server` run pytest. `invocation` is pytest's `config.invocation_params`."""
        import subprocess

        # `-c` puts the current folder on the path, where a file of the project could hide a standard module.
        path = f"[{PACKAGE_PARENT!r}, *filter(None, sys.path)]"
        code = f"import sys; sys.path[:] = {path}; import {__name__} as fresh; fresh.main()"
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        worker.send(str(invocation.dir), [sys.executable, *flags, "-c", code], environment)
        worker.send(self.path, self.argv, invocation.args, invocation.plugins)


def main() -> None:
    """Run pytest in a fresh worker."""
    channel = Channel(int(sys.argv[1]))
    os.set_inheritable(channel.fileno(), False)
    connection.append(channel)
    sys.path[:], sys.argv[:], arguments, plugins = channel.receive()
    import pytest

    sys.exit(pytest.main(list(arguments), plugins))
