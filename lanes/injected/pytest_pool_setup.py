"""Prepares the controller or a fresh worker of a pool, before pytest imports any conftest.py."""

from __future__ import annotations

import os
from collections.abc import Generator

import pytest

from .pytest_pool import Pool
from .pytest_pool_coverage import start_in_worker
from .pytest_pool_fresh import WORKER_PLUGIN, PytestStart, connection
from .pytest_pool_reports import silence_reporters
from .pytest_pool_worker import PoolWorker
from .pytest_worker_config import WorkerConfig


def prepare_pool(config: pytest.Config, worker_config: WorkerConfig, start: PytestStart, reuses_results: bool) -> Pool:
    """Return the pool. If this process is a fresh worker, also register the plugin that makes it one."""
    processes = worker_config.rules.processes
    if reuses_results and (xdist_processes := _take_over_from_xdist(config)) and processes == 1:
        processes = xdist_processes
    if connection:
        worker = PoolWorker(config, connection[0])
        config.pluginmanager.register(worker, WORKER_PLUGIN)
        config.pluginmanager.register(_QuietStart())
        start_in_worker(config)
        # Without xdist, a plugin that finds `workerinput` this early may miss the keys that it adds only under xdist.
        if config.pluginmanager.has_plugin("xdist") or config.pluginmanager.has_plugin("xdist.plugin"):
            worker.take_identity()
        else:
            worker.show_identity_to_the_project()
    return Pool(config, worker_config, processes, start)


def _take_over_from_xdist(config: pytest.Config) -> int:
    """Turn xdist's `-n` off, and return the number of processes that it asks for, or 0 if it is not given."""
    options = config.known_args_namespace
    count = getattr(options, "numprocesses", None)
    if not count:
        return 0
    if not isinstance(count, int):  # It is "auto" or "logical".
        wanted = os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS", "")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        count = int(wanted) if wanted.isdecimal() else cores
    _WithoutXdist.turn_off(options)  # pytest-cov reads these early options.
    config.pluginmanager.register(_WithoutXdist())
    return max(1, min(count, getattr(options, "maxprocesses", None) or count))


class _WithoutXdist:
    """A pytest plugin that turns xdist's distribution off in the final options."""

    @staticmethod
    def turn_off(options: object) -> None:
        vars(options).update(numprocesses=0, dist="no", distload=False, tx=[])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, None, None]:
        self.turn_off(config.option)
        yield


class _QuietStart:
    """A pytest plugin that keeps a fresh worker from printing pytest's header, which the controller has printed."""

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        silence_reporters(config)
