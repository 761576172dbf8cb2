"""Reports the tests that pytest has collected, and deselects those that are not this worker's."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from .grouping import NO_GROUPS, DeclaredGroups
from .partition import Division, divide
from .pytest_dependencies import Dependencies, DependencyWatch, DependsMarkerWatch
from .pytest_groups import MarkedTests, declared_groups, marked_tests
from .pytest_narrowing import narrowed_by
from .pytest_needed_files import NeededFiles, is_test_file, may_span_files
from .pytest_results import skip_reason
from .pytest_reuse_protocol import FileInventory
from .pytest_snapshots import SyrupyGuard
from .pytest_stream import Stream
from .pytest_worker_config import WorkerConfig


class ShareSelector:
    """A pytest plugin that reports the inventory, and keeps only the tests that this worker has to run.

    With `in_first_worker`, the first worker keeps all of the job's tests, and the other workers keep nothing.
    """

    def __init__(
        self, session: pytest.Session, worker_config: WorkerConfig, stream: Stream, in_first_worker: bool
    ) -> None:
        config = session.config
        self.tests: dict[str, pytest.Item] = {}  # These are all that pytest would run, by Lanes' id.
        self.deselected: list[pytest.Item] = []
        self.declared = NO_GROUPS
        self.share: Sequence[str] | None = None  # It stays None if this pytest must not run any test.
        self._marked: MarkedTests = {}
        self._stand_ins: Mapping[str, FileInventory] = {}
        self._tests_span_files: Callable[[], None] | None = None
        self._is_unit = False
        self._worker_config = worker_config
        self._stream = stream
        self._in_first_worker = in_first_worker
        self._skipped_modules: dict[str, str] = {}
        self._may_run_nothing = False  # If this is set, pytest's exit code for "no tests" becomes 0.
        self._needed_files = NeededFiles(session, worker_config, stream)
        if self._needed_files and not worker_config.collects_all:
            config.pluginmanager.register(self._needed_files)
        self._syrupy = None
        if "syrupy" in sys.modules:
            self._syrupy = SyrupyGuard(config, stream, worker_config.is_partial(in_first_worker))
            config.pluginmanager.register(self._syrupy)

    def use_stand_ins(self, stand_ins: Mapping[str, FileInventory], tests_span_files: Callable[[], None]) -> None:
        """Add the recorded inventories of files that are not collected. Call back if a group may span files."""
        self._stand_ins = stand_ins
        self._tests_span_files = tests_span_files
        for inventory in stand_ins.values():
            self._skipped_modules.update(inventory.skipped_modules)

    def become_controller(self) -> None:
        """Learn that the workers of a pool run the tests."""
        if self._syrupy:
            self._syrupy.leave_to_workers()

    def become_worker(self, is_unit: bool) -> None:
        """Learn that this process is a worker of a pool. A unit collects only its own files, and selects nothing."""
        self._is_unit = is_unit
        if self._syrupy:
            self._syrupy.become_worker()

    def items_by_id(self, session: pytest.Session) -> dict[str, list[pytest.Item]]:
        """Return the items that pytest is about to run, in its order. An id has several only if a test is repeated."""
        id_of = {id(item): test for test, item in self.tests.items() if test != item.nodeid}
        items: dict[str, list[pytest.Item]] = {}
        for item in session.items:
            items.setdefault(id_of.get(id(item), item.nodeid), []).append(item)
        return items

    def file_inventories(self, files: Iterable[str]) -> dict[str, FileInventory]:
        """Return what this process has collected from each of the files."""
        found: dict[str, Any] = {file: FileInventory([], [], {}, [], []) for file in files}
        if not found:
            return found
        elsewhere: Any = FileInventory([], [], {}, [], [])
        for test, item in self.tests.items():
            inventory = found.get(_file_id(item), elsewhere)
            inventory.tests.append(test)
            if _has_active_marker(self._marked.get(test, ()), "skip", "skipif"):
                inventory.marked_skip.append(test)
            if _has_active_marker(self._marked.get(test, ()), "xfail"):
                inventory.marked_xfail.append(test)
        for item in self.deselected:
            found.get(_file_id(item), elsewhere).deselected.append(item.nodeid)
        for module, reason in self._skipped_modules.items():
            found.get(module.partition("::")[0], elsewhere).skipped_modules[module] = reason
        return found

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self._skipped_modules[report.nodeid] = skip_reason(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """Wait until all other hooks have changed the items. Then report them, and remove other workers' tests."""
        collected = list(items)
        yield
        remaining = set(map(id, items))
        self.deselected = [item for item in collected if id(item) not in remaining]
        collected_ids = _assign_ids(config, items)
        self.tests = tests = dict(zip(collected_ids, items))
        dependencies = Dependencies(config, tests)
        self._marked = marked_tests(tests)
        self.declared = declared = declared_groups(config, tests, self._marked, dependencies)
        self._watch_plugins(config, tests, dependencies, declared)
        if self._is_unit:
            return
        if self._tests_span_files and may_span_files(tests, dependencies):
            self._tests_span_files()
            if self._stand_ins:
                self._stream.write("restricted")
                items.clear()
                return
        ids = [*collected_ids, *(test for inventory in self._stand_ins.values() for test in inventory.tests)]

        share = self._worker_config.retry_tests.get(str(self._stream.call))
        is_restricted = self._needed_files.has_left_out_files
        if share is None:
            division = self._divide(ids, declared)
            if is_restricted and not self._needed_files.are_enough(tests, division, dependencies):
                items.clear()
                return
            if not division.disputed and not self._worker_config.list_only:
                share = division.parts[self._worker_config.worker - 1]
        self._report_inventory(config, ids)
        self.share = share

        # In the other cases, pytest's exit code for "no tests" stands, and stops the rest of the job's command.
        self._may_run_nothing = share is not None and bool(ids or is_restricted or self._worker_config.may_be_empty)
        getattr(config, "workeroutput", {})["lanes_may_run_nothing"] = self._may_run_nothing
        _keep_only(config, items, collected_ids, set(share or ()))

    def _watch_plugins(
        self, config: pytest.Config, tests: dict[str, pytest.Item], dependencies: Dependencies, declared: DeclaredGroups
    ) -> None:
        """Start to watch syrupy and the dependency plugins, which assume that one process runs all tests."""
        if self._syrupy:
            self._syrupy.remember_tests(tests)
        if dependencies:
            config.pluginmanager.register(DependencyWatch(dependencies, tests, self._stream))
        if declared.prerequisites:
            config.pluginmanager.register(DependsMarkerWatch(declared.prerequisites, tests, self._stream))

    def _report_inventory(self, config: pytest.Config, ids: list[str]) -> None:
        rules = self._worker_config.rules
        deselected = [item.nodeid for item in self.deselected]
        marked_skip = [test for test, marks in self._marked.items() if _has_active_marker(marks, "skip", "skipif")]
        marked_xfail = [test for test, marks in self._marked.items() if _has_active_marker(marks, "xfail")]
        for inventory in self._stand_ins.values():
            deselected += inventory.deselected
            marked_skip += inventory.marked_skip
            marked_xfail += inventory.marked_xfail
        deselected_ids: set[str] = set()
        if rules.split or rules.local_only:  # Only the check for patterns that match no test needs these ids.
            deselected_ids = set(deselected).difference(ids)
        self._stream.write(
            "collected",
            tests=sorted(ids),
            deselected=sorted(deselected_ids),
            deselected_count=len(deselected),
            skipped_modules=self._skipped_modules,
            narrowed_by=narrowed_by(config, self._worker_config.inherited_addopts, bool(deselected)),
            declared=self.declared,
            marked_skip=marked_skip,
            marked_xfail=marked_xfail,
            in_first_worker=self._in_first_worker,
        )

    def _divide(self, ids: list[str], declared: DeclaredGroups) -> Division:
        rules = self._worker_config.rules
        return divide(rules, ids, self._skipped_modules, self._stream.call, declared, self._in_first_worker)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Pass the number of this invocation of pytest on to an xdist subprocess, which puts it in its records."""
        node.workerinput["lanes_call"] = self._stream.call

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Learn from an xdist subprocess whether running no test is fine, because the controller collects no tests."""
        self._may_run_nothing |= getattr(node, "workeroutput", {}).get("lanes_may_run_nothing", False)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._may_run_nothing and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK


class UniqueIds:
    """A pytest plugin that adds Lanes' id to the reports of each test that shares pytest's id with another.

    xdist passes the added attribute on to its controller.
    """

    def __init__(self, ids: Mapping[pytest.Item, str]) -> None:
        self._ids = ids

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        if item in self._ids:
            outcome.get_result().lanes_id = self._ids[item]


def _assign_ids(config: pytest.Config, items: Sequence[pytest.Item]) -> list[str]:
    """Return Lanes' id for each item. It is pytest's id, unless a test in another file has the same one.

    pytest shortens the ids of files outside its rootdir: https://github.com/pytest-dev/pytest/issues/11245. Tests that
    collide for that reason get an id with the file's whole path.
    """
    node_ids = [item.nodeid for item in items]
    if len(set(node_ids)) == len(items):
        return node_ids
    files: dict[str, set[Path]] = defaultdict(set)
    for item in items:
        files[item.nodeid].add(item.path)
    longer_ids = {}
    for item in items:
        if len(files[item.nodeid]) > 1:
            file = os.path.relpath(item.path, config.invocation_params.dir)
            longer_ids[item] = f"{file}::{item.nodeid.partition('::')[2]}"
    if longer_ids:
        config.pluginmanager.register(UniqueIds(longer_ids))
    return [longer_ids.get(item, item.nodeid) for item in items]


def _file_id(item: pytest.Item) -> Any:
    """Return pytest's id of the file that the test was collected from, or None if a folder or a hook has made it."""
    return next((node.nodeid for node in item.listchain() if is_test_file(node)), None)


def _has_active_marker(marks: Sequence[pytest.Mark], *names: str) -> bool:
    """Return whether one of these markers applies whatever other tests do. A string condition is evaluated later."""
    for mark in marks:
        if mark.name in names:
            condition = mark.kwargs.get("condition", mark.args[0] if mark.args else True)
            if mark.name == "skip" or condition is True:
                return True
    return False


def _keep_only(config: pytest.Config, items: list[pytest.Item], ids: Sequence[str], share: set[str]) -> None:
    """Remove the items whose id is not in `share`, and tell pytest that they are deselected."""
    kept = []
    removed = []
    for test, item in zip(ids, items):
        if test in share:
            kept.append(item)
        else:
            removed.append(item)
    if removed:
        items[:] = kept
        config.hook.pytest_deselected(items=removed)
