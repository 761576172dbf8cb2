"""Decides which process of a pool runs which test, while the tests run."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from .partition import partition, weigh

_MAX_CRASHES = 20  # After this many crashes, a worker is not replaced again.
_LONG_MICROSECONDS = 200_000  # Starting a shorter test early gains nothing.
_LONG_TESTS_PER_WORKER = 16  # A test is long if it takes more than this fraction of one worker's time.


class WorkerEnd(NamedTuple):
    """How the process of a worker has ended."""

    has_crashed_in_a_test: bool
    is_clean: bool  # It ended in order, and nothing but a test has failed.
    unstarted: Sequence[str]  # It had been given these tests.
    records: Sequence[str]  # A unit has written these lines to the stream.
    coverage: Any
    dependencies: Any


class Schedule(Protocol):
    """Supplies the work for each slot of a pool. A slot, numbered from 0, has one process at a time."""

    def open(self, slot: int) -> bool:
        """Return whether there is work for a new process in this slot."""

    def files(self, slot: int) -> Sequence[str] | None:
        """Return the files that the slot's process collects, or None if it has the controller's tests."""

    def has_tests(self, slot: int) -> bool:
        """Return whether the slot's process has tests to run. If not, nothing that it does can fail the run."""

    def collected(self, slot: int, inventories: Mapping[str, Any], order: Sequence[str]) -> None:
        """Learn what the slot's process has found in its `files`."""

    def next_test(self, slot: int) -> str | None:
        """Return the slot's next test, or None if its process is to end."""

    def ended(self, slot: int, end: WorkerEnd) -> None:
        """Learn that the slot's process has ended."""

    def settle(self) -> None:
        """Do the work that could wait until the next process had been started."""


class SlotQueue:
    """The tests that one slot has yet to start."""

    def __init__(self, tests: Sequence[str]) -> None:
        self.tests = deque(tests)
        self.is_given_up = False
        self.crashes = 0

    def after(self, end: WorkerEnd) -> None:
        """Take back the tests that a process did not start, and decide whether another process may go on."""
        self.tests.extendleft(reversed(end.unstarted))
        self.crashes += end.has_crashed_in_a_test
        self.is_given_up = not end.has_crashed_in_a_test or self.crashes >= _MAX_CRASHES


class Dealer:
    """Divides tests among the slots by their durations, and lets an idle slot take tests from the busiest one.

    Each slot starts with its longest tests. It runs the others in pytest's order, so that shared fixtures are set up
    once, and a test does not meet the leftovers of a later one.
    """

    def __init__(
        self, tests: Sequence[str], slots: int, seconds: Mapping[str, float], group_of: Mapping[str, str]
    ) -> None:
        self._weight_of = weigh(tests, seconds)
        self._key_of = {test: group_of.get(test, test) for test in tests}
        self._started_groups: set[str] = set()
        self._in_hand: list[deque[int]] = [deque(maxlen=2) for _ in range(slots)]  # A worker knows its next test.
        group_weights = dict.fromkeys(self._key_of.values(), 0)
        for test, key in self._key_of.items():
            group_weights[key] += self._weight_of[test]
        long = max(_LONG_MICROSECONDS, sum(group_weights.values()) // (slots * _LONG_TESTS_PER_WORKER))
        rank = {}
        for position, (test, key) in enumerate(self._key_of.items()):
            rank[test] = (-group_weights[key] if group_weights[key] >= long else 0, position)
        parts = partition(tests, slots, seconds, group_of)
        self._queues = [SlotQueue(sorted(part, key=rank.__getitem__)) for part in parts]
        self._loads = [self._weigh(part) for part in parts]

    def open(self, slot: int) -> bool:
        queue = self._queues[slot]
        return not queue.is_given_up and (bool(queue.tests) or (queue.crashes > 0 and self._refill(slot)))

    def files(self, slot: int) -> None:
        return None

    def has_tests(self, slot: int) -> bool:
        return True

    def collected(self, slot: int, inventories: Mapping[str, Any], order: Sequence[str]) -> None:
        pass

    def next_test(self, slot: int) -> str | None:
        tests = self._queues[slot].tests
        if not tests and not self._refill(slot):
            return None
        test = tests.popleft()
        self._started_groups.add(self._key_of[test])
        self._loads[slot] -= self._weight_of[test]
        self._in_hand[slot].append(self._weight_of[test])
        return test

    def ended(self, slot: int, end: WorkerEnd) -> None:
        self._queues[slot].after(end)
        self._loads[slot] += self._weigh(end.unstarted)
        self._in_hand[slot].clear()

    def settle(self) -> None:
        pass

    def _weigh(self, tests: Sequence[str]) -> int:
        return sum([self._weight_of[test] for test in tests])

    def _refill(self, slot: int) -> bool:
        """Take tests from the busiest slot that can spare some, and return whether there was one."""
        others = [other for other, queue in enumerate(self._queues) if queue.tests]
        return any(self._steal(slot, other) for other in sorted(others, key=lambda other: -self._loads[other]))

    def _steal(self, thief: int, victim: int) -> bool:
        """Move whole groups from the end of the victim's queue, until both would end at about the same time."""
        queue = self._queues[victim]
        lead = self._loads[victim] + sum(self._in_hand[victim])
        if self._in_hand[thief] and not queue.is_given_up:
            lead -= self._in_hand[thief][-1]  # The thief asks before it starts this test.
        keys = set()
        for test in reversed(queue.tests):
            key = self._key_of[test]
            if key not in self._started_groups and (key in keys or lead >= self._weight_of[test]):
                keys.add(key)
                lead -= self._weight_of[test] * (1 if queue.is_given_up else 2)
        stolen = [test for test in queue.tests if self._key_of[test] in keys]
        queue.tests = deque(test for test in queue.tests if self._key_of[test] not in keys)
        self._queues[thief].tests.extend(stolen)
        self._loads[victim] -= self._weigh(stolen)
        self._loads[thief] += self._weigh(stolen)
        return bool(stolen)
