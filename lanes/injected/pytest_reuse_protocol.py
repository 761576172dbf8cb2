"""Defines how the plugin that runs each test file in its own process talks to the plugin that reuses results.

A *unit* is a test file, or several files that a group of tests ties together. A file is named by its pytest id.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import pytest

from .pytest_stream import Stream

REUSE_PLUGIN = "lanes-reuse"  # With `--changed`, a `Reuse` is registered with pytest under this name.


class FileInventory(NamedTuple):
    """What collecting one test file has yielded, after all hooks had changed the items."""

    tests: Sequence[str]  # These are Lanes' ids, in pytest's order.
    deselected: Sequence[str]
    skipped_modules: Mapping[str, str]
    marked_skip: Sequence[str]
    marked_xfail: Sequence[str]


class EndedUnit(NamedTuple):
    """What the controller knows about a unit whose process has ended."""

    files: Sequence[str]
    inventories: Mapping[str, FileInventory]  # The unit's own process collected these, one for each file.
    share: Sequence[str]  # The unit had to run these tests. It is empty if none of its tests was selected.
    # The controller collected the same tests, all of the share ran, the process ended in order, and no hook or
    # collection error failed it. A unit with an empty share never fails the run.
    is_clean: bool
    # The fields of the stream's records, each with its "type": the results, and records such as "snapshots".
    records: Sequence[Mapping[str, Any]]
    coverage: Any  # This is the result of `pytest_pool_coverage.take_coverage`, which is None without coverage.py.
    dependencies: Any  # This is the result of `Reuse.unit_ending`, or None if the process did not get that far.


class Reuse(Protocol):
    """Records what each unit depends on, and supplies the results of the units that need not run."""

    run_first: Collection[str]  # The units that hold these files start first, because the files failed last time.

    def walking(self) -> AbstractContextManager[None]:
        """Return a context, in the controller and in a fresh worker, for the search for files and conftest.py files."""

    def files_found(self, files: Sequence[pytest.File]) -> Mapping[str, FileInventory]:
        """Return the files that the controller must not collect, each with the inventory that stands in for it.

        The controller calls this once all conftest.py files are loaded, and before it forks or imports a test file.
        """

    def tests_span_files(self) -> None:
        """Learn, in the controller, that a collected test may be grouped with a test in another file."""

    def reuse(self, shares: Mapping[str, Sequence[str]], stream: Stream) -> Collection[str]:
        """Report the recorded results of the files that need not run, and return those files.

        `shares` maps each file that is a unit by itself to the tests that this job has to run, which may be none. The
        controller calls this after it has reported the inventory. It then runs every other file that has tests to
        run, or that `files_found` did not return.
        """

    def unit_started(self, basetemp: str | None) -> None:
        """Start to record in a unit's process, before that imports a test file. `basetemp` is its own folder."""

    def unit_ending(self) -> Any:
        """Return what the unit depends on, as JSON data. This is the last thing that the unit's process does."""

    def unit_ended(self, unit: EndedUnit) -> None:
        """Learn, in the controller, how a unit has ended."""
