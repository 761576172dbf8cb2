"""Makes a run with `--failed`, or with filters that name their files, collect only the test files that it needs.

The other files cannot be collected later in the same session. So if the needed files turn out not to be enough, the
plugin reports no inventory and runs no test, and Lanes starts the command again to collect everything.
"""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Generator, Iterable, Mapping
from pathlib import Path
from typing import Any

import pytest

from .partition import Division, SelectionRules
from .pytest_dependencies import Dependencies
from .pytest_groups import marked_tests
from .pytest_stream import Stream
from .pytest_worker_config import WorkerConfig

_MARKERS_THAT_SPAN_FILES = frozenset({"xdist_group", "order", "depends"})
# With pytest-order's `before`, a test in any file can make itself a prerequisite of another.
_MAY_PRECEDE_ANOTHER_TEST = re.compile(rb"\bbefore\s*=")


class NeededFiles:
    """A pytest plugin that leaves out the test files that hold none of the selected tests.

    All folders are still collected, so the same conftest.py files are loaded as in a whole run.
    """

    def __init__(self, session: pytest.Session, worker_config: WorkerConfig, stream: Stream) -> None:
        self.has_left_out_files = False
        self._session = session
        self._stream = stream
        self._root = os.path.join(session.config.rootpath, "")
        self._prefixes = _fixed_prefixes(worker_config.rules, self._root)
        # Filters that name their files decide alone, because `--failed` selects only among the tests that they match.
        self._failed = None if self._prefixes else worker_config.rules.failed_before.get(str(stream.call))
        self._files = {test.partition("::")[0] for test in self._failed or self._prefixes}
        self._edited_between = worker_config.edited_between

    def __bool__(self) -> bool:
        """Return whether the selection allows any file to be left out."""
        return bool(self._prefixes) or self._failed is not None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        if is_test_file(collector) or outcome.excinfo is not None:
            return
        report = outcome.get_result()
        kept = [node for node in report.result if self._is_needed(node, collector)]
        if len(kept) < len(report.result):
            report.result[:] = kept
            if not self.has_left_out_files:
                self.has_left_out_files = True
                self._stream.write("restricted")

    def _is_needed(self, node: pytest.Item | pytest.Collector, parent: pytest.Collector) -> bool:
        # The id of a file outside the rootdir is not its path.
        if not is_test_file(node) or str(node.path) != self._root + node.nodeid:
            return True
        # pytest looks for each of its arguments in the argument's folder, and fails if it is not there.
        if parent is not node.session and node.session.isinitpath(node.path):
            return True
        if node.nodeid in self._files or node.nodeid.startswith(self._prefixes):
            return True
        try:
            return self._was_edited(node.path) or _may_precede_another_test(node.path)
        except OSError:
            return True

    def _was_edited(self, path: Path) -> bool:
        """Return whether the file has changed since the run that `--failed` repeats, and so may now be broken."""
        earliest, latest = self._edited_between
        return self._failed is not None and earliest <= path.stat().st_mtime <= latest

    def are_enough(self, tests: Mapping[str, pytest.Item], division: Division, dependencies: Dependencies) -> bool:
        """Return whether collecting the other files too would select the same tests.

        It may not if a failed test is gone, or if a selected test may be grouped with a test in another file. A file
        that could not be collected may need another one to be imported first.
        """
        if self._session.testsfailed:
            return False
        selected: Iterable[str] = division.picked
        if self._failed is not None:
            if not set(self._failed) <= set(division.picked):
                return False
            selected = [test for part in division.parts for test in part]
        return not may_span_files({test: tests[test] for test in tests.keys() & selected}, dependencies)


def may_span_files(tests: Mapping[str, pytest.Item], dependencies: Dependencies) -> bool:
    """Return whether one of the tests may be grouped with a test in another file, even in one that is not collected."""
    index_prefix = dependencies.config.getoption("order_marker_prefix", None)
    for marks in marked_tests(tests).values():
        for mark in marks:
            if mark.name in _MARKERS_THAT_SPAN_FILES or (index_prefix and mark.name.startswith(index_prefix)):
                return True
    return not dependencies.tests_that_look_beyond_their_file().isdisjoint(tests)


def is_test_file(node: object) -> bool:
    """Return whether pytest collects this node from a file, and not from a folder."""
    return isinstance(node, pytest.File) and not isinstance(node, pytest.Package)  # In pytest 7, a package is a file.


def _may_precede_another_test(path: Path) -> bool:
    return "pytest_order" in sys.modules and bool(_MAY_PRECEDE_ANOTHER_TEST.search(path.read_bytes()))


def _fixed_prefixes(rules: SelectionRules, root: str) -> tuple[str, ...]:
    """Return the text that each filter has before its first wildcard, or nothing unless all of them start with a path.

    A filter that starts with no existing path is probably mistyped. Lanes needs all ids to suggest the right one.
    """
    prefixes = []
    for pattern in rules.filters:
        prefix = re.split(r"[*?]", pattern, maxsplit=1)[0]
        prefix = prefix if "::" in prefix else prefix.removesuffix(":")
        file, has_name, _ = prefix.partition("::")
        if has_name:
            exists = os.path.isfile(root + file)
        else:
            exists = prefix not in ("", pattern) and any(glob.iglob(glob.escape(root + prefix) + "*"))
        if not exists:
            return ()
        prefixes.append(prefix)
    return tuple(prefixes)
