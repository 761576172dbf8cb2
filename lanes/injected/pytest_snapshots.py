"""Keeps snapshot plugins from taking a worker's share for the whole suite.

syrupy calls a snapshot unused if no test of this process has used it. It then fails the run, or deletes the snapshot:
https://github.com/syrupy-project/syrupy/issues/333. In a process that runs only a share, Lanes takes that decision
over, and `lanes.runners.suites.unused_snapshots` makes it once every test has run somewhere.
"""

from __future__ import annotations

import fcntl
import os
import sys
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pytest

from .pytest_results import Stream

_INLINE_FLAGS_THAT_WRITE = {"create", "fix", "trim", "update", "review"}


def _inline_flags(options: object) -> list[str]:
    return [flag for flag in (getattr(options, "inline_snapshot", None) or "").split(",") if flag]


def rewrites_snapshots(options: object) -> bool:
    """Tell whether these options of pytest make syrupy or inline-snapshot rewrite files that tests share."""
    return bool(getattr(options, "update_snapshots", False) or _INLINE_FLAGS_THAT_WRITE & set(_inline_flags(options)))


def restrict_inline_snapshot(config: pytest.Config) -> None:
    """Make `--inline-snapshot` safe for a process that runs only a share of the tests."""
    if not (flags := _inline_flags(config.option)):
        return
    if "PYTEST_XDIST_WORKER" in os.environ:  # In a worker, it refuses every other flag, even one that only reports.
        flags = ["disable"]
    # `trim` removes whatever the tests of this process have not used.
    config.option.inline_snapshot = ",".join(flag for flag in flags if flag != "trim") or "report"


class SyrupyGuard:
    """Wraps syrupy's end of the session. syrupy has no public hooks for any of this."""

    def __init__(self, config: pytest.Config, stream: Stream, is_partial: bool) -> None:
        self._config = config
        self._stream = stream
        self._is_partial = is_partial
        self._items: list[pytest.Item] = []
        self._ids: dict[str, list[str]] = {}  # Lanes' ids for each of pytest's, which may stand for several tests.
        self._outcomes: dict[str, str] = {}
        self._patch = pytest.MonkeyPatch()
        config.add_cleanup(self._patch.undo)

    def collected(self, tests: Mapping[str, pytest.Item]) -> None:
        """Take note of the tests that plain pytest would run."""
        if self._is_partial:
            self._items = list(tests.values())
            for test, item in tests.items():
                self._ids.setdefault(item.nodeid, []).append(test)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._outcomes.get(report.nodeid, "passed") == "passed":
            self._outcomes[report.nodeid] = report.outcome

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        syrupy = getattr(self._config, "_syrupy", None)
        if syrupy is None:  # It is imported, but not as a plugin.
            yield
            return
        report_class = sys.modules["syrupy.report"].SnapshotReport
        find_unused = vars(report_class)["unused"]
        if self._is_partial:
            no_snapshots = sys.modules["syrupy.data"].SnapshotCollections
            self._patch.setattr(report_class, "unused", property(lambda report: no_snapshots()))
        self._wrap_finish(syrupy)
        yield
        if self._items and syrupy.report is not None and not self._may_have_unused():
            # With all tests selected, syrupy finds what plain pytest would if the other tests used no snapshot.
            syrupy.select_items([item for item in self._items if item.nodeid not in self._outcomes])
            self._write_use(syrupy.report.used, find_unused.__get__(syrupy.report))

    def _may_have_unused(self) -> bool:
        options = ("update_snapshots", "warn_unused_snapshots", "disable_unused_snapshots")
        return any(self._config.getoption(name, None) for name in options)

    def _wrap_finish(self, syrupy: Any) -> None:
        """Let processes take turns in writing snapshots, and hide an assignment of the exit code that changes nothing.

        Such an assignment would look like a hook that fails the session, and make a retry run all tests.
        """
        hooks = self._config.hook.pytest_sessionfinish.get_hookimpls()
        [hook] = [hook for hook in hooks if hook.plugin is sys.modules["syrupy"]]
        finish_session, finish = hook.function, syrupy.finish
        objections = []

        def finish_in_turn() -> int:
            with self._write_lock():
                objections.append(finish())
            return int(objections[-1])

        def finish_session_quietly(session: pytest.Session, *arguments: object) -> None:
            was_assigned = "exitstatus" in vars(session)
            before = session.exitstatus
            finish_session(session, *arguments)
            if not (was_assigned or any(objections)) and session.exitstatus == before:
                vars(session).pop("exitstatus", None)

        self._patch.setattr(syrupy, "finish", finish_in_turn)
        self._patch.setattr(hook, "function", finish_session_quietly)

    @contextmanager
    def _write_lock(self) -> Iterator[None]:
        """Exclude the other shards and jobs of this checkout, because syrupy reads, changes and rewrites a file."""
        folder = os.open(self._config.rootpath, os.O_RDONLY)
        try:
            if self._config.getoption("update_snapshots", None):
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def _write_use(self, used: Any, unused: Any) -> None:
        tests: dict[str, list[str]] = {"passed": [], "skipped": []}
        for node_id, outcome in self._outcomes.items():
            if outcome in tests:
                tests[outcome] += self._ids.get(node_id, ())
        self._stream.write("snapshots", **tests, used=self._by_file(used), unused=self._by_file(unused))

    def _by_file(self, collections: Any) -> dict[str, list[str]]:
        """Return the names of the snapshots in each file. A file that syrupy has not read has no names."""
        names = {}
        for collection in collections:
            file = os.path.relpath(collection.location, self._config.rootpath)
            names[file] = sorted(snapshot.name for snapshot in collection) if collection.has_snapshots else []
        return names
