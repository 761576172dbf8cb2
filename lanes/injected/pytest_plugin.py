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

import pytest

from .pytest_identity import WorkerIdentity, is_xdist_node, use_shared_temp
from .pytest_locations import FailureLocator
from .pytest_options import LISTING_OPTIONS
from .pytest_results import ResultReporter, SharedTeardownWatch
from .pytest_selection import ShareSelector
from .pytest_snapshots import restrict_inline_snapshot, rewrites_snapshots
from .pytest_stacks import NodeStacks, dump_stacks_on_request
from .pytest_stream import Stream, next_number
from .pytest_worker_config import WorkerConfig

_CONFIG_VARIABLE = "LANES_PYTEST"
_worker_config_key = pytest.StashKey[WorkerConfig]()  # The stash holds this only until the session starts.
_identity_key = pytest.StashKey[WorkerIdentity]()
_in_first_worker_key = pytest.StashKey[bool]()


def _read_worker_config(options: object) -> WorkerConfig | None:
    """Return the worker's settings, or None if Lanes did not start this pytest or its options make it run no test."""
    if _CONFIG_VARIABLE not in os.environ:
        return None
    if any(getattr(options, name, None) for name in LISTING_OPTIONS):
        return None
    return WorkerConfig.read(os.environ[_CONFIG_VARIABLE])


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """Set the variables of an xdist worker, if the job has several workers, before any conftest.py is imported."""
    options = early_config.known_args_namespace
    worker_config = _read_worker_config(options)
    if worker_config and worker_config.rules.workers > 1 and not is_xdist_node(worker_config):
        identity = WorkerIdentity(early_config, worker_config)
        early_config.stash[_identity_key] = identity
        uses_xdist = getattr(options, "numprocesses", None) or getattr(options, "tx", None)
        # Snapshot plugins refuse to rewrite files in a process that has the variables of an xdist worker.
        if not uses_xdist and not rewrites_snapshots(options):
            identity.set_variables()
    yield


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
    if hasattr(config, "workerinput"):  # This process is a node of xdist.
        use_shared_temp(config)
    elif identity:
        identity.separate_files()
        config.pluginmanager.register(identity)
    # This is decided once, because the options change below and all workers have to divide the tests alike.
    in_first_worker = rewrites_snapshots(config.option)
    config.stash[_in_first_worker_key] = in_first_worker
    if worker_config.is_partial(in_first_worker):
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
    xdist_input = getattr(config, "workerinput", None)
    call = xdist_input["lanes_call"] if xdist_input else _next_call(worker_config)
    stream = Stream(worker_config.stream, call)
    config.add_cleanup(stream.close)
    config.pluginmanager.register(ShareSelector(session, worker_config, stream, config.stash[_in_first_worker_key]))
    config.pluginmanager.register(SharedTeardownWatch(stream))
    config.pluginmanager.register(FailureLocator(config))
    if xdist_input is None:  # Under xdist, only the controller reports results.
        reporter = ResultReporter(session, stream, worker_config.needs_import_guard)
        config.pluginmanager.register(reporter)
        config.add_cleanup(reporter.report_end)
        dump_stacks_on_request(worker_config.stacks)
    else:
        config.pluginmanager.register(NodeStacks(worker_config.stacks, stream))
    # xdist's controller runs no test, and has to pass the plugin's variables on to its nodes.
    if not config.pluginmanager.has_plugin("dsession"):
        _hide_plugin_from_tests(config)


def pytest_unconfigure(config: pytest.Config) -> None:
    """Report the end of a pytest that quit before its session started, as after `pytest.exit` in a conftest.py.

    Without that report, the command's other calls of pytest could make the job pass.
    """
    worker_config = config.stash.get(_worker_config_key, None)
    session = config.pluginmanager.get_plugin("session")
    if worker_config and isinstance(session, pytest.Session) and not hasattr(config, "workerinput"):
        with closing(Stream(worker_config.stream, _next_call(worker_config))) as stream:
            ResultReporter(session, stream, worker_config.needs_import_guard).report_end()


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
    path_entry = os.path.dirname(os.path.dirname(__spec__.origin or ""))
    for name, separator, own_entry in (("PYTEST_PLUGINS", ",", __name__), ("PYTHONPATH", os.pathsep, path_entry)):
        other_entries = [entry for entry in os.environ.get(name, "").split(separator) if entry != own_entry]
        if other_entries:
            patch.setenv(name, separator.join(other_entries))
        else:
            patch.delenv(name, raising=False)
