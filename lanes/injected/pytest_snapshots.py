"""Keeps snapshot plugins from treating the tests of one worker as the whole suite.

syrupy calls a snapshot unused if no test of this process has used it. It then fails the run, or deletes the snapshot:
https://github.com/syrupy-project/syrupy/issues/333. In a process that runs only some of the tests, Lanes turns that
check off. `lanes.runners.suites.unused_snapshots` makes the check once every test has run somewhere.
"""

from __future__ import annotations

import fcntl
import os
import sys
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pytest

from .pytest_stream import Stream

_INLINE_FLAGS_THAT_WRITE = {"create", "fix", "trim", "update", "review"}


def _inline_flags(options: object) -> list[str]:
    """Return the comma-separated flags of the option `--inline-snapshot`."""
    value = getattr(options, "inline_snapshot", None) or ""
    return [flag for flag in value.split(",") if flag]


def rewrites_snapshots(options: object) -> bool:
    """Return whether these options of pytest make syrupy or inline-snapshot rewrite files that tests share."""
    if getattr(options, "update_snapshots", False):
        return True
    return not _INLINE_FLAGS_THAT_WRITE.isdisjoint(_inline_flags(options))


def restrict_inline_snapshot(config: pytest.Config) -> None:
    """Change the flags of `--inline-snapshot` for a process that runs only some of the tests.

    `trim` is removed. In a process with the variables of an xdist worker, all flags are replaced by `disable`.
    """
    flags = _inline_flags(config.option)
    if not flags:
        return
    if "PYTEST_XDIST_WORKER" in os.environ:
        # In an xdist worker, inline-snapshot refuses every other flag, even one that only reports.
        flags = ["disable"]
    # `trim` removes whatever the tests of this process have not used.
    safe_flags = [flag for flag in flags if flag != "trim"]
    config.option.inline_snapshot = ",".join(safe_flags or ["report"])


class SyrupyGuard:
    """A pytest plugin that turns off syrupy's check for unused snapshots when this process runs only some tests.

    It reports the used and unused snapshots to Lanes instead.

    syrupy has no public hooks for this, so the plugin patches what syrupy's `pytest_sessionfinish` calls:
    https://github.com/syrupy-project/syrupy/blob/3175615a31bde0cdac6ec4a18d4a9285001d5d21/src/syrupy/__init__.py
    """

    def __init__(self, config: pytest.Config, stream: Stream, is_partial: bool) -> None:
        self._config = config
        self._stream = stream
        self._is_partial = is_partial
        self._is_controller = False
        self._items: list[pytest.Item] = []
        self._ids: dict[str, list[str]] = {}  # Each of pytest's ids maps to Lanes' ids, because it may be ambiguous.
        self._outcomes: dict[str, str] = {}
        self._patch = pytest.MonkeyPatch()
        config.add_cleanup(self._patch.undo)

    def remember_tests(self, tests: Mapping[str, pytest.Item]) -> None:
        """Remember the tests that pytest would run without Lanes."""
        self._items = list(tests.values())
        for test, item in tests.items():
            self._ids.setdefault(item.nodeid, []).append(test)

    def leave_to_workers(self) -> None:
        """Report nothing from the controller of a pool, in which no test uses a snapshot."""
        self._is_partial = True
        self._is_controller = True

    def become_worker(self) -> None:
        """Turn the check off in a worker of a pool."""
        self._is_partial = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Keep the first outcome of a test's phases that is not a pass."""
        if self._outcomes.get(report.nodeid, "passed") == "passed":
            self._outcomes[report.nodeid] = report.outcome

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        """Let syrupy finish without seeing any unused snapshot, and then report those that it would have seen."""
        syrupy = getattr(self._config, "_syrupy", None)
        if syrupy is None:  # syrupy is imported, but not as a plugin.
            yield
            return
        report_class = sys.modules["syrupy.report"].SnapshotReport
        find_unused = vars(report_class)["unused"]
        if self._is_partial:
            no_snapshots = sys.modules["syrupy.data"].SnapshotCollections
            self._patch.setattr(report_class, "unused", property(lambda report: no_snapshots()))
        self._wrap_finish(syrupy)
        yield
        has_run_a_part = self._is_partial and self._items and not self._is_controller
        if has_run_a_part and syrupy.report is not None and not self._allows_unused():
            # With all tests selected, syrupy finds what plain pytest would if the other tests used no snapshot.
            syrupy.select_items([item for item in self._items if item.nodeid not in self._outcomes])
            self._write_use(syrupy.report.used, find_unused.__get__(syrupy.report))

    def _allows_unused(self) -> bool:
        """Return whether an option keeps unused snapshots from failing the session."""
        options = ("update_snapshots", "warn_unused_snapshots", "disable_unused_snapshots")
        return any(self._config.getoption(name, None) for name in options)

    def _wrap_finish(self, syrupy: Any) -> None:
        """Patch the end of syrupy's session, to lock snapshot updates and hide a needless write of the exit status.

        syrupy assigns `session.exitstatus` even if it has found nothing wrong. Only such an assignment is hidden. It
        would look like a hook that fails the session, and make a retry run all tests.
        """
        hooks = self._config.hook.pytest_sessionfinish.get_hookimpls()
        [hook] = [hook for hook in hooks if hook.plugin is sys.modules["syrupy"]]
        finish_session = hook.function
        finish = syrupy.finish
        syrupy_exit_codes = []

        def finish_with_lock() -> int:
            with self._write_lock():
                syrupy_exit_codes.append(finish())
            return int(syrupy_exit_codes[-1])

        def finish_session_quietly(session: pytest.Session, *arguments: object) -> None:
            was_assigned = "exitstatus" in vars(session)
            before = session.exitstatus
            finish_session(session, *arguments)
            if not (was_assigned or any(syrupy_exit_codes)) and session.exitstatus == before:
                vars(session).pop("exitstatus", None)

        self._patch.setattr(syrupy, "finish", finish_with_lock)
        self._patch.setattr(hook, "function", finish_session_quietly)

    @contextmanager
    def _write_lock(self) -> Iterator[None]:
        """Hold a lock on the project's folder while snapshots are updated.

        syrupy reads, changes and rewrites a whole file, so shards and jobs that do so at once would lose changes.
        """
        folder = os.open(self._config.rootpath, os.O_RDONLY)
        try:
            if self._config.getoption("update_snapshots", None):
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def _write_use(self, used: Any, unused: Any) -> None:
        """Write the record with this process's tests, and the snapshots that they did and did not use."""
        tests: dict[str, list[str]] = {"passed": [], "skipped": []}
        for node_id, outcome in self._outcomes.items():
            if outcome in tests:
                tests[outcome] += self._ids.get(node_id, ())
        self._stream.write("snapshots", **tests, used=self._by_file(used), unused=self._by_file(unused))

    def _by_file(self, collections: Any) -> dict[str, list[str]]:
        """Return the names of the snapshots in each file. A file that syrupy has not read has no names."""
        names: dict[str, list[str]] = {}
        for collection in collections:
            file = os.path.relpath(collection.location, self._config.rootpath)
            names[file] = []
            if collection.has_snapshots:
                names[file] = sorted(snapshot.name for snapshot in collection)
        return names
