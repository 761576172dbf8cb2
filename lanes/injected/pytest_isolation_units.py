"""Divides a job's tests into units, each of which is collected and run by a process of its own.

`pytest_reuse_protocol` defines a unit, and the plugin that is told about each.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pytest

from .grouping import DeclaredGroups, find_groups
from .partition import SelectionRules, weigh
from .pytest_pool_dealing import SlotQueue, WorkerEnd
from .pytest_reuse_protocol import EndedUnit, FileInventory, Reuse
from .pytest_selection import ShareSelector
from .pytest_stream import Stream


class _Unit:
    def __init__(self, files: Sequence[str], share: Sequence[str], expected: Mapping[str, FileInventory]) -> None:
        self.files = files
        self.share = share
        self.expected = expected  # This is what the controller has collected, or has a record of.
        self.queue = SlotQueue(share)
        self.inventories: dict[str, FileInventory] = {}
        self.records: list[str] = []
        self.is_clean = True


class Isolation:
    """The schedule that gives each slot one unit after the other."""

    def __init__(self, reuse: Reuse, files: Sequence[str], stand_ins: Mapping[str, FileInventory]) -> None:
        self._reuse = reuse
        self._files = list(dict.fromkeys(files))  # With `--doctest-modules`, pytest has two nodes for a file.
        self._stand_ins = stand_ins
        self._waiting: deque[_Unit] = deque()
        self._running: dict[int, _Unit] = {}
        self._ended: list[EndedUnit] = []

    def schedule(
        self,
        session: pytest.Session,
        selector: ShareSelector,
        rules: SelectionRules,
        stream: Stream,
        collection_errors: Collection[str],
    ) -> Isolation:
        """Have the results of unchanged files reported, and queue the other files."""
        inventories = {**selector.file_inventories(self._files), **self._stand_ins}
        units = self._units(inventories, selector)
        alone = {unit.files[0]: unit.share for unit in units if len(unit.files) == 1}
        reused = set(self._reuse.reuse(alone, stream))
        broken = {error.partition("::")[0] for error in collection_errors}
        wanted = []
        for unit in units:
            unit.is_clean = broken.isdisjoint(unit.files)
            lacks_a_record = unit.is_clean and any(file not in self._stand_ins for file in unit.files)
            if reused.isdisjoint(unit.files) and (unit.share or lacks_a_record):
                wanted.append(unit)
        weight_of = weigh([test for unit in wanted for test in unit.share], rules.worker_seconds)
        run_first = set(self._reuse.run_first)
        wanted.sort(key=lambda unit: (run_first.isdisjoint(unit.files), -sum(map(weight_of.__getitem__, unit.share))))
        self._waiting.extend(wanted)
        session.testscollected = len(weight_of)  # The terminal computes its percentages from this.
        return self

    def _units(self, inventories: Mapping[str, FileInventory], selector: ShareSelector) -> list[_Unit]:
        """Return a unit for each file, or for each set of files that groups tie together."""
        file_of = {test: file for file, inventory in inventories.items() for test in inventory.tests}
        files_by_group: dict[str, list[str]] = {}
        for test, key in find_groups((), selector.declared, "test").items():
            if test in file_of:
                files_by_group.setdefault(key, []).append(file_of[test])
        key_of = find_groups((), DeclaredGroups(list(files_by_group.values())), "test")
        files_by_key: dict[str, list[str]] = {}
        for file in self._files:
            files_by_key.setdefault(key_of.get(file, file), []).append(file)
        share = set(selector.share or ())
        units = []
        for files in files_by_key.values():
            tests = dict.fromkeys(test for file in files for test in inventories[file].tests if test in share)
            units.append(_Unit(files, list(tests), {file: inventories[file] for file in files}))
        if without_a_file := [test for test in selector.tests if test in share and test not in file_of]:
            units.append(_Unit([], without_a_file, {}))
        return units

    def open(self, slot: int) -> bool:
        if slot not in self._running and self._waiting:
            self._running[slot] = self._waiting.popleft()
        return slot in self._running

    def files(self, slot: int) -> Sequence[str]:
        return self._running[slot].files

    def has_tests(self, slot: int) -> bool:
        return bool(self._running[slot].share)

    def collected(self, slot: int, inventories: Mapping[str, Any], order: Sequence[str]) -> None:
        """Check the unit's own collection against the controller's, and adopt its order of the tests."""
        unit = self._running[slot]
        unit.inventories = {file: FileInventory(*fields) for file, fields in inventories.items()}
        for file, expected in unit.expected.items():
            unit.is_clean &= sorted(expected.tests) == sorted(unit.inventories[file].tests)
        position = {test: position for position, test in enumerate(order)}
        unit.queue.tests = deque(sorted(unit.queue.tests, key=lambda test: position.get(test, len(position))))

    def next_test(self, slot: int) -> str | None:
        tests = self._running[slot].queue.tests
        return tests.popleft() if tests else None

    def ended(self, slot: int, end: WorkerEnd) -> None:
        unit = self._running[slot]
        unit.queue.after(end)
        unit.records += end.records
        unit.is_clean &= end.is_clean and not unit.queue.tests
        if unit.queue.tests and not unit.queue.is_given_up:
            return
        del self._running[slot]
        if unit.files:
            records = [json.loads(line) for line in unit.records]
            self._ended.append(
                EndedUnit(
                    unit.files, unit.inventories, unit.share, unit.is_clean, records, end.coverage, end.dependencies
                )
            )

    def settle(self) -> None:
        while self._ended:
            self._reuse.unit_ended(self._ended.pop())
