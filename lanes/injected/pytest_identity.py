"""Makes each of a job's workers look like a pytest-xdist worker, with an identity such as `gw0`.

Plugins and fixtures look for that identity to keep processes apart, as pytest-django does with its databases. With
`worker_mode: command` there is no controller, though. So each worker has the identity while it collects and runs tests,
and is its own controller before and after: it writes its own JUnit, coverage report and cache, and makes its own final
checks. The workers of a pool do have a controller, and get their identity from `pytest_pool_launcher`.

xdist documents the identity in https://github.com/pytest-dev/pytest-xdist/blob/v3.8.0/docs/how-to.rst. A node is a
process that xdist itself starts, when a worker's command has `-n`.
"""

from __future__ import annotations

import fcntl
import itertools
import os
import shutil
import sys
from collections.abc import Generator, Mapping
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from .pytest_stream import next_number
from .pytest_worker_config import WorkerConfig

# Each of xdist's variables maps to the key of `config.workerinput` that has the same value.
_VARIABLES = {
    "PYTEST_XDIST_WORKER": "workerid",
    "PYTEST_XDIST_WORKER_COUNT": "workercount",
    "PYTEST_XDIST_TESTRUNUID": "testrunuid",
}
_SHARED_TEMP = "lanes_shared_temp"


def is_xdist_node(worker_config: WorkerConfig) -> bool:
    """Return whether pytest-xdist started this process, because the command of one of Lanes' workers has `-n`.

    This works before xdist has added `workerinput` to pytest's config.
    """
    return os.environ.get("PYTEST_XDIST_TESTRUNUID", "").startswith(worker_config.attempt_id)


def xdist_identity(config: pytest.Config, number: int, count: int, run_id: str) -> dict[str, Any]:
    """Return the `workerinput` of the worker with this number, from 0. The option `--testrunuid` replaces `run_id`."""
    own_run_id = getattr(config.known_args_namespace, "testrunuid", None)
    return {"workerid": f"gw{number}", "workercount": count, "testrunuid": own_run_id or run_id}


def identity_variables(worker_input: Mapping[str, Any]) -> dict[str, str]:
    """Return the environment variables that xdist sets in a worker."""
    return {variable: str(worker_input[key]) for variable, key in _VARIABLES.items()}


def call_node_hooks(config: pytest.Config, name: str, **arguments: object) -> None:
    """Call the implementations of one of xdist's hooks, with a stand-in for its node. xdist need not be installed."""
    for hook in getattr(config.hook, name).get_hookimpls():
        with suppress(AttributeError, KeyError):  # The hook needs a real node, as those of pytest-cov do.
            hook.function(*[arguments[name] for name in hook.argnames])


def use_shared_temp(node_config: Any) -> None:
    """Put the temporary folder of an xdist subprocess under the parent folder that all of the job's workers share."""
    shared = node_config.workerinput.get(_SHARED_TEMP)
    if shared:
        node_config.option.basetemp = os.path.join(shared, f"popen-{node_config.workerinput['workerid']}")


class WorkerIdentity:
    """A pytest plugin that makes one worker look like a worker of xdist, with files of its own."""

    def __init__(self, config: pytest.Config, worker_config: WorkerConfig) -> None:
        self._config = config
        self._worker_config = worker_config
        self._start_number = next_number(f"{worker_config.stream}.start")  # A command may start pytest several times.
        self._node_numbers = itertools.count()
        self._shared_temp = Path(worker_config.temp)
        self._environment = pytest.MonkeyPatch()
        self._attributes = pytest.MonkeyPatch()
        config.add_cleanup(self._environment.undo)

    def _identity(self, node_number: int = 0, nodes: int = 1) -> dict[str, Any]:
        """Return the xdist id, worker count and run id for this worker, or for one of its xdist subprocesses."""
        workers = self._worker_config.rules.workers
        # The workers' numbers interleave, so that the replacement for a crashed node gets a free one too.
        number = node_number * workers + self._worker_config.worker - 1
        run_id = f"{self._worker_config.attempt_id}{self._start_number:04x}"
        return xdist_identity(self._config, number, nodes * workers, run_id)

    def set_variables(self) -> None:
        """Set xdist's variables. Settings modules and conftest.py files read them as they are imported."""
        for variable, value in identity_variables(self._identity()).items():
            self._environment.setenv(variable, value)

    def separate_files(self) -> None:
        """Keep the workers from overwriting each other's JUnit, and from wiping each other's temporary files."""
        option = self._config.option
        worker = self._worker_config.worker
        if worker > 1 and getattr(option, "xmlpath", None):
            stem, ending = os.path.splitext(os.path.normpath(option.xmlpath))
            option.xmlpath = f"{stem}-{worker}{ending}"
        root = self._worker_config.temp
        if option.basetemp:
            root = os.path.abspath(option.basetemp)
            self._empty_once(root)
        # Workers share files through the parent of their folders, so it has to be new for each run of the tests.
        self._shared_temp = Path(root, f"pytest-{self._worker_config.attempt_id[:6]}-{self._start_number}")
        self._shared_temp.mkdir(mode=0o700, parents=True, exist_ok=True)
        option.basetemp = str(self._shared_temp / f"worker-{worker}")

    def _empty_once(self, folder: str) -> None:
        """Remove what earlier runs left in `--basetemp`, as pytest does, but only once for the whole job."""
        with open(Path(self._worker_config.temp, "pytest-emptied"), "a+", encoding="utf-8") as emptied:
            fcntl.flock(emptied, fcntl.LOCK_EX)
            emptied.seek(0)
            if folder not in emptied.read().splitlines():
                shutil.rmtree(folder, ignore_errors=True)
                emptied.write(f"{folder}\n")

    def _is_controller(self) -> bool:
        """Return whether this worker runs pytest-xdist with subprocesses of its own, as with `-n 2`."""
        return self._config.pluginmanager.has_plugin("dsession")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._is_controller():  # A conftest.py may have turned `-n` on after the variables were set.
            self._environment.undo()

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Give an xdist subprocess a worker id that is unique among the subprocesses of all the job's workers."""
        if self._is_controller():
            node.workerinput.update(self._identity(next(self._node_numbers), node.workerinput["workercount"]))
            node.workerinput[_SHARED_TEMP] = str(self._shared_temp)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, None, None]:
        """Add the attributes of an xdist worker to pytest's config, for the collection and the tests."""
        if not self._is_controller():
            worker_input = _WorkerInput(self._config, {**self._identity(), "mainargv": sys.argv})
            self._attributes.setattr(self._config, "workerinput", worker_input, raising=False)
            self._attributes.setattr(self._config, "workeroutput", {}, raising=False)
        yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, None, None]:
        """Remove the attributes of an xdist worker after the last test.

        pytest-cov writes its report in an outer wrapper of this hook, and would write none in an xdist worker.
        """
        yield
        self._attributes.undo()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        """Stop looking like an xdist worker, in which other plugins would skip their reports and final checks."""
        self._attributes.undo()
        self._environment.undo()
        yield


class _WorkerInput(dict[str, Any]):
    """A worker's `config.workerinput`. On the first missing key, it runs the `pytest_configure_node` hooks.

    Under xdist, plugins add their own keys in those hooks. The hooks do not run sooner, because they may create things
    that only a real xdist controller removes.
    """

    def __init__(self, config: pytest.Config, identity: dict[str, Any]) -> None:
        super().__init__(identity)
        self._config = config
        self._is_configured = False

    def __missing__(self, key: str) -> Any:
        if self._is_configured:
            raise KeyError(key)
        self._is_configured = True
        node = SimpleNamespace(config=self._config, workerinput=self, gateway=SimpleNamespace(id=self["workerid"]))
        call_node_hooks(self._config, "pytest_configure_node", node=node)
        return self[key]
