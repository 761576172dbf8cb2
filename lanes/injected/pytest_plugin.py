"""The entry point of Lanes' pytest plugin, which reports the inventory, selects a worker's tests and streams results.

`$LANES_PYTEST` names the file with this worker's `WorkerConfig`. The hooks here read it, and register the plugins that
the other `pytest_*` modules define.

The next word keeps pytest from rewriting this module's assertions: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import pytest

from .pytest_identity import WorkerIdentity, is_xdist_node, use_shared_temp
from .pytest_locations import FailureLocator
from .pytest_options import LISTING_OPTIONS
from .pytest_pool_channel import PACKAGE_PARENT
from .pytest_pool_fresh import WORKER_PLUGIN, PytestStart
from .pytest_results import ResultReporter, SharedTeardownWatch
from .pytest_reuse_protocol import REUSE_PLUGIN
from .pytest_selection import ShareSelector
from .pytest_snapshots import restrict_inline_snapshot, rewrites_snapshots
from .pytest_stacks import NodeStacks, dump_stacks_on_request
from .pytest_stream import Stream, next_number
from .pytest_worker_config import WorkerConfig

if TYPE_CHECKING:
    from .pytest_pool import Pool
    from .pytest_pool_worker import PoolWorker

_CONFIG_VARIABLE = "LANES_PYTEST"
_worker_config_key = pytest.StashKey[WorkerConfig]()  # The stash holds this only until the session starts.
_identity_key = pytest.StashKey[WorkerIdentity]()
_in_first_worker_key = pytest.StashKey[bool]()
_pool_key: pytest.StashKey[Pool] = pytest.StashKey()
_starts: list[PytestStart] = []  # The last one belongs to the pytest that is starting.


def _read_worker_config(options: object) -> WorkerConfig | None:
    """Return the worker's settings, or None if Lanes did not start this pytest or its options make it run no test."""
    if _CONFIG_VARIABLE not in os.environ:
        return None
    if any(getattr(options, name, None) for name in LISTING_OPTIONS):
        return None
    return WorkerConfig.read(os.environ[_CONFIG_VARIABLE])


def _pool_worker(config: pytest.Config) -> PoolWorker | None:
    """Return the plugin that makes this process a worker of a pool, if it is one."""
    worker: Any = config.pluginmanager.get_plugin(WORKER_PLUGIN)
    return worker  # type: ignore[no-any-return]


def pytest_addoption() -> None:
    """Remember how the process was started, for fresh workers. No hook runs earlier than this one."""
    _starts[:] = [PytestStart(dict(os.environ), list(sys.path), list(sys.argv))]


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """Prepare a pool, or set the variables of an xdist worker, before any conftest.py is imported."""
    options = early_config.known_args_namespace
    worker_config = _read_worker_config(options)
    if worker_config and not worker_config.list_only:
        plugins = early_config.pluginmanager
        reuses_results = plugins.has_plugin(REUSE_PLUGIN) or plugins.has_plugin(f"{__package__}.pytest_reuse")
        if reuses_results or worker_config.rules.processes > 1:
            from .pytest_pool_setup import prepare_pool  # It is imported late, because most jobs have no use for it.

            early_config.stash[_pool_key] = prepare_pool(early_config, worker_config, _starts[0], reuses_results)
    if worker_config and worker_config.rules.workers > 1 and not is_xdist_node(worker_config):
        identity = WorkerIdentity(early_config, worker_config)
        early_config.stash[_identity_key] = identity
        uses_xdist = getattr(options, "numprocesses", None) or getattr(options, "tx", None)
        # Snapshot plugins refuse to rewrite files in a process that has the variables of an xdist worker.
        if not uses_xdist and not rewrites_snapshots(options):
            identity.set_variables()
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    """End the process of a pool's worker, once pytest is done."""
    outcome = yield
    if worker := _pool_worker(config):
        worker.exit(outcome.excinfo[1] if outcome.excinfo else None)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    """Adjust pytest's options for this worker, before the other plugins read them."""
    _remove_plugin_from_coverage()
    worker_config = _read_worker_config(config.option)
    if worker_config is None:
        if _CONFIG_VARIABLE in os.environ:
            _report_listing()
        return
    config.stash[_worker_config_key] = worker_config
    identity = config.stash.get(_identity_key, None)
    if hasattr(config, "workerinput"):  # This process is a node of xdist, or a fresh worker of a pool.
        use_shared_temp(config)
    elif identity and not _pool_worker(config):
        identity.separate_files()
        config.pluginmanager.register(identity)
    # This is decided once, because the options change below and all workers have to divide the tests alike.
    in_first_worker = rewrites_snapshots(config.option)
    config.stash[_in_first_worker_key] = in_first_worker
    if worker_config.is_partial(in_first_worker) or (_pool_key in config.stash and not in_first_worker):
        restrict_inline_snapshot(config)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Register the plugins that select tests and report their results.

    Plugins that are registered this late wrap all others, so the selection sees the final inventory.
    """
    config = session.config
    worker_config = config.stash.get(_worker_config_key, None)
    if worker_config is None:
        return
    del config.stash[_worker_config_key]
    fresh_worker = _pool_worker(config)
    xdist_input = None if fresh_worker else getattr(config, "workerinput", None)
    if fresh_worker:
        call = fresh_worker.orders.call
    else:
        call = xdist_input["lanes_call"] if xdist_input else _next_call(worker_config)
    stream = Stream(worker_config.stream, call)
    config.add_cleanup(stream.close)
    selector = ShareSelector(session, worker_config, stream, config.stash[_in_first_worker_key])
    config.pluginmanager.register(selector)
    config.pluginmanager.register(SharedTeardownWatch(stream))
    config.pluginmanager.register(FailureLocator(config))
    if xdist_input is None:  # Under xdist, only the controller reports results.
        reporter = ResultReporter(session, stream)
        config.pluginmanager.register(reporter)
        config.add_cleanup(reporter.report_end)
        if not fresh_worker:
            reporter.report_start(worker_config.needs_import_guard)
            dump_stacks_on_request(worker_config.stacks)
        if _pool_key in config.stash:
            config.stash[_pool_key].begin(selector, reporter, stream)
    else:
        config.pluginmanager.register(NodeStacks(worker_config.stacks, stream))
        if _pool_key in config.stash:
            config.stash[_pool_key].stop_watching()
    # xdist's controller runs no test, and has to pass the plugin's variables on to its nodes.
    if not config.pluginmanager.has_plugin("dsession"):
        _hide_plugin_from_tests(config)


def pytest_unconfigure(config: pytest.Config) -> None:
    """Report the end of a pytest that quit before its session started, as after `pytest.exit` in a conftest.py.

    Without that report, the command's other calls of pytest could make the job pass.
    """
    worker_config = config.stash.get(_worker_config_key, None)
    session = config.pluginmanager.get_plugin("session")
    is_subprocess = hasattr(config, "workerinput") or _pool_worker(config)
    if worker_config and isinstance(session, pytest.Session) and not is_subprocess:
        with closing(Stream(worker_config.stream, _next_call(worker_config))) as stream:
            reporter = ResultReporter(session, stream)
            reporter.report_start(worker_config.needs_import_guard)
            reporter.report_end()


def _report_listing() -> None:
    """Report that this call of pytest only lists something, such as tests. Such a call gets no number of its own."""
    worker_config = WorkerConfig.read(os.environ[_CONFIG_VARIABLE])
    with closing(Stream(worker_config.stream, call=0)) as stream:
        stream.write("listed")


def _remove_plugin_from_coverage() -> None:
    """Make a running coverage.py forget the plugin's modules, which older releases measure while they are imported.

    coverage.py then decides anew, and leaves them out because their `__file__` starts with "<". See `should_trace` in
    https://github.com/nedbat/coveragepy/blob/b33a5e889711d27610433ca0040cab67a9fb01f4/coverage/inorout.py
    """
    coverage_class = getattr(sys.modules.get("coverage"), "Coverage", None)
    if coverage_class is None or not hasattr(coverage_class, "current"):
        return
    collector = getattr(coverage_class.current(), "_collector", None)
    for attribute in ("should_trace_cache", "data"):
        by_file = getattr(collector, attribute, {})
        for file in list(by_file):
            if f"/{__package__}/" in file:
                del by_file[file]


def _next_call(worker_config: WorkerConfig) -> int:
    """Return this pytest's number, from 1, among the invocations of pytest that the worker's command makes."""
    return next_number(f"{worker_config.stream}.call")


def _hide_plugin_from_tests(config: pytest.Config) -> None:
    """Remove the plugin's variables until pytest ends, so that a nested pytest, started by a test, does not load it.

    The variables come back afterwards, because a later `pytest.main()` in this process is part of the suite.
    """
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.delenv(_CONFIG_VARIABLE)
    for name, separator in (("PYTEST_PLUGINS", ","), ("PYTHONPATH", os.pathsep)):
        entries = os.environ.get(name, "").split(separator)
        others = [entry for entry in entries if not entry.startswith((PACKAGE_PARENT, f"{__package__}."))]
        if others:
            patch.setenv(name, separator.join(others))
        else:
            patch.delenv(name, raising=False)
