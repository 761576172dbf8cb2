"""Finds all test files and loads all conftest.py files before pytest imports any test file.

pytest itself goes through the folders one after the other, and imports each test file as it comes to it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import AbstractContextManager
from typing import Any

import pytest

from .pytest_needed_files import is_test_file


class FileWalk:
    """A pytest plugin that collects all folders ahead of time, in the context `walking`, and then calls `when_done`.

    pytest later gets each folder's report from memory, without the files that have been removed from it.
    """

    def __init__(
        self, walking: Callable[[], AbstractContextManager[None]], when_done: Callable[[FileWalk], None]
    ) -> None:
        self.files: list[pytest.File] = []
        self._walking = walking
        self._when_done = when_done
        self._reports: dict[object, pytest.CollectReport] = {}
        self._session: pytest.Session | None = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if self._session is not None or not isinstance(collector, pytest.Session):
            yield
            return
        self._session = collector
        with self._walking():
            outcome = yield
            if outcome.excinfo is not None:
                return
            self._reports[collector] = outcome.get_result()
            collector.config.pluginmanager.register(_RememberedReports(self._reports))
            self._expand(outcome.get_result().result)
        self._when_done(self)

    def _expand(self, nodes: Iterable[Any]) -> None:
        for node in nodes:
            if is_test_file(node):
                self.files.append(node)
            elif isinstance(node, pytest.Collector) and node not in self._reports:
                # To find its arguments, pytest has collected their folders already.
                report = getattr(node.session, "_collection_cache", {}).get(node)
                self._reports[node] = report or node.ihook.pytest_make_collect_report(collector=node)
                self._expand(self._reports[node].result)

    def leave_out(self, files: Collection[str]) -> None:
        """Keep pytest from collecting the files with these ids."""
        for report in self._reports.values():
            report.result[:] = [node for node in report.result if not (is_test_file(node) and node.nodeid in files)]

    def keep_only(self, files: Collection[str]) -> None:
        """Keep pytest from collecting the other files, and the folders that hold none of these."""
        needed = {parent for file in self.files if file.nodeid in files for parent in file.listchain()}
        if not files:  # This unit runs the tests that belong to no file, which any folder may yield.
            self.leave_out({file.nodeid for file in self.files})
            return
        self._prune(self._reports[self._session], needed)

    def _prune(self, report: pytest.CollectReport, needed: Collection[object]) -> bool:
        """Remove the nodes that lead to no needed file, and return whether any is left."""
        report.result[:] = [
            node
            for node in report.result
            if (self._prune(self._reports[node], needed) if node in self._reports else node in needed)
        ]
        return bool(report.result)


class _RememberedReports:
    """A pytest plugin that answers for the folders that have been collected."""

    def __init__(self, reports: dict[object, pytest.CollectReport]) -> None:
        self._reports = reports

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        return self._reports.get(collector)
