"""Reports pytest's inventory, selects this worker's share, and streams each result. PYTEST_DONT_REWRITE

`$LANES_PYTEST` names the file with this worker's `WorkerConfig`.
`lanes.runners.pytest.worker_events` reads what is written here.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest

from .partition import divide
from .pytest_dependencies import Dependencies, DependencyWatch, DependsMarkerWatch
from .pytest_groups import declared_groups
from .pytest_identity import WorkerIdentity, is_xdist_node, use_shared_temp
from .pytest_narrowing import narrowed_by
from .pytest_results import DistinctIds, Results, SharedTeardowns, Stream, next_number, skip_reason
from .pytest_snapshots import SyrupyGuard, restrict_inline_snapshot, rewrites_snapshots
from .pytest_worker_config import WorkerConfig
from .split_groups import DeclaredGroups

_CONFIG_VARIABLE = "LANES_PYTEST"
_RUNS_NO_TEST = ("collectonly", "showfixtures", "show_fixtures_per_test", "setuponly", "cacheshow")
_worker_config_key = pytest.StashKey[WorkerConfig]()
_identity_key = pytest.StashKey[WorkerIdentity]()
_in_first_worker_key = pytest.StashKey[bool]()


def _read_worker_config(options: object) -> WorkerConfig | None:
    """Return None where this pytest is no part of the suite."""
    if _CONFIG_VARIABLE not in os.environ or any(getattr(options, name, None) for name in _RUNS_NO_TEST):
        return None
    return WorkerConfig.read(os.environ[_CONFIG_VARIABLE])


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """Give the worker its identity before any of the project's code is imported."""
    options = early_config.known_args_namespace
    worker_config = _read_worker_config(options)
    if worker_config and worker_config.rules.workers > 1 and not is_xdist_node(worker_config):
        identity = early_config.stash[_identity_key] = WorkerIdentity(early_config, worker_config)
        uses_xdist = getattr(options, "numprocesses", None) or getattr(options, "tx", None)
        # Snapshot plugins do not rewrite files in what they take for one of several workers.
        if not uses_xdist and not rewrites_snapshots(options):
            identity.set_variables()
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    _leave_coverage()
    if (worker_config := _read_worker_config(config.option)) is None:
        if _CONFIG_VARIABLE in os.environ:
            with closing(Stream(WorkerConfig.read(os.environ[_CONFIG_VARIABLE]).stream, call=0)) as stream:
                stream.write("listed")
        return
    config.stash[_worker_config_key] = worker_config
    if hasattr(config, "workerinput"):
        use_shared_temp(config)
    elif identity := config.stash.get(_identity_key, None):
        identity.separate_files()
        config.pluginmanager.register(identity)
    # This is decided once, because the options change below and all workers have to divide the tests alike.
    in_first_worker = config.stash[_in_first_worker_key] = rewrites_snapshots(config.option)
    if worker_config.is_partial(in_first_worker):
        restrict_inline_snapshot(config)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Plugins registered this late wrap all others, so the selection sees the final inventory."""
    config = session.config
    if (worker_config := config.stash.get(_worker_config_key, None)) is None:
        return
    del config.stash[_worker_config_key]
    xdist_input = getattr(config, "workerinput", None)
    stream = Stream(worker_config.stream, xdist_input["lanes_call"] if xdist_input else _next_call(worker_config))
    config.add_cleanup(stream.close)
    config.pluginmanager.register(Selection(config, worker_config, stream))
    config.pluginmanager.register(SharedTeardowns(stream))
    if xdist_input is None:  # under xdist, results come from the controller
        results = Results(session, stream, worker_config.needs_import_guard)
        config.pluginmanager.register(results)
        config.add_cleanup(results.end)
    if not config.pluginmanager.has_plugin("dsession"):  # the controller runs no test, and its workers need us
        _hide_from_tests(config)
    _dump_stacks_on_request(worker_config.stacks)


def pytest_unconfigure(config: pytest.Config) -> None:
    """A session that ended before its start, as by `pytest.exit` in a conftest, must not hide behind other calls."""
    worker_config, session = config.stash.get(_worker_config_key, None), config.pluginmanager.get_plugin("session")
    if worker_config and isinstance(session, pytest.Session) and not hasattr(config, "workerinput"):
        with closing(Stream(worker_config.stream, _next_call(worker_config))) as stream:
            Results(session, stream, worker_config.needs_import_guard).end()


def _leave_coverage() -> None:
    """An older `coverage run` has measured these modules as they loaded. Asked anew, it goes by their `__file__`."""
    coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
    collector = getattr(getattr(coverage, "current", lambda: None)(), "_collector", None)
    for by_file in (getattr(collector, "should_trace_cache", {}), getattr(collector, "data", {})):
        for file in [file for file in list(by_file) if f"/{__package__}/" in file]:
            del by_file[file]


def _next_call(worker_config: WorkerConfig) -> int:
    return next_number(f"{worker_config.stream}.call")


def _hide_from_tests(config: pytest.Config) -> None:
    """A pytest that a test starts is no part of the suite. A later `pytest.main()` in this process is."""
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.delenv(_CONFIG_VARIABLE)
    ours = (__name__, os.path.dirname(os.path.dirname(__spec__.origin or "")))
    for name, separator in (("PYTEST_PLUGINS", ","), ("PYTHONPATH", os.pathsep)):
        if others := [entry for entry in os.environ.get(name, "").split(separator) if entry not in ours]:
            patch.setenv(name, separator.join(others))
        else:
            patch.delenv(name, raising=False)


def _dump_stacks_on_request(path: str) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    # It stays until the process ends: a thread that a test has left may hang the interpreter's exit.
    faulthandler.register(signal.SIGURG, descriptor, chain=True)


def _distinct_ids(config: pytest.Config, items: Sequence[pytest.Item]) -> dict[pytest.Item, str]:
    """Return an id with the file's whole path for each test that shares pytest's id with one in another file.

    pytest shortens the ids of files outside its rootdir: https://github.com/pytest-dev/pytest/issues/11245.
    """
    if len({item.nodeid for item in items}) == len(items):
        return {}
    files: dict[str, set[Path]] = defaultdict(set)
    for item in items:
        files[item.nodeid].add(item.path)
    ids = {}
    for item in items:
        if len(files[item.nodeid]) > 1:
            file = os.path.relpath(item.path, config.invocation_params.dir)
            ids[item] = f"{file}::{item.nodeid.partition('::')[2]}"
    return ids


class Selection:
    def __init__(self, config: pytest.Config, worker_config: WorkerConfig, stream: Stream) -> None:
        self._worker_config = worker_config
        self._stream = stream
        self._skipped_modules: dict[str, str] = {}
        self._may_run_nothing = False
        self._in_first_worker = config.stash[_in_first_worker_key]
        self._syrupy = None
        if "syrupy" in sys.modules:
            self._syrupy = SyrupyGuard(config, stream, worker_config.is_partial(self._in_first_worker))
            config.pluginmanager.register(self._syrupy)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self._skipped_modules[report.nodeid] = skip_reason(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        collected = list(items)
        yield
        kept = set(map(id, items))
        deselected = [item for item in collected if id(item) not in kept]
        if distinct := _distinct_ids(config, items):
            config.pluginmanager.register(DistinctIds(distinct))
        ids = [distinct.get(item, item.nodeid) for item in items] if distinct else [item.nodeid for item in items]
        declared = self._follow_plugins(config, dict(zip(ids, items)))
        self._report(config, ids, deselected, declared)

        share = self._share(ids, declared)
        # Otherwise pytest's "no tests" exit stands, and keeps the rest of the job's command from running.
        self._may_run_nothing = share is not None and bool(ids or self._worker_config.may_be_empty)
        getattr(config, "workeroutput", {})["lanes_may_run_nothing"] = self._may_run_nothing
        share = share or set()
        if others := [item for test, item in zip(ids, items) if test not in share]:
            items[:] = [item for test, item in zip(ids, items) if test in share]
            config.hook.pytest_deselected(items=others)

    def _follow_plugins(self, config: pytest.Config, tests: dict[str, pytest.Item]) -> DeclaredGroups:
        """Start to watch the plugins that a split would mislead, and return the groups that the tests declare."""
        if self._syrupy:
            self._syrupy.collected(tests)
        dependencies = Dependencies(config, tests)
        if dependencies:
            config.pluginmanager.register(DependencyWatch(dependencies, tests, self._stream))
        declared = declared_groups(config, tests, dependencies)
        if declared.prerequisites:
            config.pluginmanager.register(DependsMarkerWatch(declared.prerequisites, tests, self._stream))
        return declared

    def _report(
        self, config: pytest.Config, ids: list[str], deselected: list[pytest.Item], declared: DeclaredGroups
    ) -> None:
        rules = self._worker_config.rules
        has_patterns = rules.split or rules.local_only  # Only patterns need the ids of deselected tests.
        self._stream.write(
            "collected",
            tests=sorted(ids),
            deselected=sorted({item.nodeid for item in deselected}.difference(ids)) if has_patterns else [],
            deselected_count=len(deselected),
            skipped_modules=self._skipped_modules,
            narrowed_by=narrowed_by(config, self._worker_config.inherited_addopts, bool(deselected)),
            declared=declared,
            in_first_worker=self._in_first_worker,
        )

    def _share(self, ids: list[str], declared: DeclaredGroups) -> set[str] | None:
        worker_config, call = self._worker_config, self._stream.call
        if (again := worker_config.retry_tests.get(str(call))) is not None:
            return set(again)
        division = divide(worker_config.rules, ids, self._skipped_modules, call, declared, self._in_first_worker)
        if division.disputed or worker_config.list_only:
            return None
        return set(division.parts[worker_config.worker - 1])

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["lanes_call"] = self._stream.call

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._may_run_nothing |= getattr(node, "workeroutput", {}).get("lanes_may_run_nothing", False)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._may_run_nothing and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
