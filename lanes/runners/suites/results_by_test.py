"""Tracks which worker has to run each test of one inventory, and each test's latest result over all attempts."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from lanes.injected.grouping import NO_GROUPS, DeclaredGroups, find_groups, with_their_groups
from lanes.injected.partition import SelectionRules, divide
from lanes.results import Case
from lanes.runners.suites.unused_snapshots import SnapshotUse


class Inventory(Struct, kw_only=True):
    """All the tests that one call of the test tool would run without Lanes. Only pytest fills more than `tests`."""

    tests: list[str]  # The ids are sorted.
    deselected: list[str] = []  # The tool itself left these out. They are listed only with `split` or `local_only`.
    deselected_count: int = 0  # This many were left out by the tool itself, whether they are listed or not.
    skipped_modules: dict[str, str] = {}  # Each module that skipped as a whole maps to its reason.
    hash_seed: str = ""
    declared: DeclaredGroups = NO_GROUPS
    in_first_worker: bool = False  # The first worker runs all of the job's tests, and the others get no tests.
    is_partial: bool = False  # Only the files that `--failed` or the filters need were collected.
    marked_skip: list[str] = []  # These tests had a marker that skips them before any test ran.
    marked_xfail: list[str] = []  # These tests had a marker that expects them to fail before any test ran.


def has_failed(cases: Iterable[Case]) -> bool:
    """Return whether any of the cases failed or had an error."""
    for case in cases:  # noqa: SIM110 - This runs several times for each test, and `any` would triple its cost.
        if case.status in ("failed", "error"):
            return True
    return False


def _has_skipped(cases: Iterable[Case]) -> bool:
    return any(case.status == "skipped" for case in cases)


class ResultsByTest:
    """The results for one inventory, by test id. An id may have several cases, as a class or a file does."""

    def __init__(self, inventory: Inventory, rules: SelectionRules, call: int = 1) -> None:
        self.inventory = inventory
        self._group_by = rules.group_by
        self.division = divide(
            rules, inventory.tests, inventory.skipped_modules, call, inventory.declared, inventory.in_first_worker
        )
        self.cases: dict[str, list[Case]] = {}
        self.snapshot_uses: list[SnapshotUse] = []
        # Each of these groups is a test and the prerequisites that it asked for while it ran.
        self.observed_groups: set[tuple[str, ...]] = set()
        # Each test that ran twice, or outside the job's share, maps to the likely cause.
        self.duplicated: dict[str, str] = {}
        # These tests were running when an attempt ended.
        self.interrupted: set[str] = set()
        # These tests run again even if they passed, because their class, file or shared fixture did not finish cleanly.
        self.cut_short: set[str] = set()
        # This becomes False after a failure that belongs to no test, such as a collection error.
        self.fully_loaded = True
        self._retried_with_others: set[str] = set()
        share = set(self.share())
        for test, times in Counter(inventory.tests).items():
            if times > 1 and test in share:
                self.duplicated[test] = "the runner collects it more than once"

    def share(self) -> Iterator[str]:
        """Return the tests that this job has to run, over all its workers."""
        return chain.from_iterable(self.division.parts)

    def missing(self) -> list[str]:
        """Return the tests that this job has to run and that have no result."""
        return sorted(test for test in self.share() if test not in self.cases)

    def all_cases(self) -> Iterator[Case]:
        """Return the latest cases of every test."""
        return chain.from_iterable(self.cases.values())

    def durations(self) -> Iterator[float]:
        """Yield the seconds that each test took, in the order of `cases`."""
        for cases in self.cases.values():
            seconds = 0.0
            for case in cases:
                seconds += case.seconds or 0
            yield round(seconds, 3)

    def unproven(self, worker: int, settled: Container[str] = ()) -> list[str]:
        """Return the tests that the worker still has to run, in the first attempt, a retry or a run with `--failed`.

        Those are its tests that failed, were cut short or have no result. If there are any, the rest of their groups
        is added. So are the worker's skipped tests, because tools skip what depends on a failed test. The
        exceptions are the skipped tests in `settled`.
        """
        part = self.division.parts[worker - 1]
        tests = []
        for test in part:
            if test not in self.cases or test in self.cut_short or has_failed(self.cases[test]):
                tests.append(test)
        if not tests or len(tests) == len(part):
            return tests
        tests += [test for test in part if _has_skipped(self.cases.get(test, ())) and test not in settled]
        return with_their_groups(tests, part, self._find_groups(part))

    def settled_skips(self) -> set[str]:
        """Return the tests whose skip or expected failure was decided at collection, so no failed test caused it."""
        settled = {*self.inventory.skipped_modules, *self.inventory.marked_skip}
        for test in self.inventory.marked_xfail:
            if all(case.expected_failure for case in self.cases.get(test, ())):
                settled.add(test)
        return settled

    def skipped_among(self, tests: Iterable[str]) -> list[str]:
        """Return those of the tests that were reported, but did not execute."""
        skipped = []
        for test in tests:
            if test in self.cases and not any(case.executed for case in self.cases[test]):
                skipped.append(test)
        return skipped

    def passed_alone(self) -> list[str]:
        """Return the flaky tests that passed when they were retried without the other tests of the first attempt.

        The failure of such a test may depend on the tests that ran before it.
        """
        passed = []
        for test, cases in self.cases.items():
            if test not in self._retried_with_others and any(case.flaky for case in cases):
                passed.append(test)
        return passed

    def prepare_retry(self, worker: int) -> None:
        """Forget the worker's skips, and its passes that are in `cut_short`, so that the retry must report them again.

        Tools and plugins report the tests that they leave out after a failure as skipped.
        """
        self._retried_with_others |= self.cut_short
        part = self.division.parts[worker - 1]
        group_of = self._find_groups(part)
        group_sizes = Counter(group_of[test] for test in part if test in group_of)
        self._retried_with_others.update(test for test, group in group_of.items() if group_sizes[group] > 1)
        for test in part:
            cases = self.cases.get(test, ())
            if (test in self.cut_short or _has_skipped(cases)) and not has_failed(cases):
                self.cases.pop(test, None)
            self.cut_short.discard(test)

    def record(self, test: str, cases: Sequence[Case]) -> None:
        """Record the cases that a test produced in this attempt.

        Only a pass clears an earlier failure, and the case is then flaky. A case that had failed and is now skipped
        or absent keeps its failure.
        """
        if test not in self.cases and test not in self.interrupted:
            self.cases[test] = list(cases)
            return
        failures = {}
        flaky = {}
        for earlier in self.cases.get(test, ()):
            if has_failed([earlier]):
                failures[earlier.classname, earlier.name] = earlier
            if earlier.flaky:
                flaky[earlier.classname, earlier.name] = earlier
        recorded = []
        for case in cases:
            key = (case.classname, case.name)
            failure = failures.pop(key, None)
            if failure and case.status == "skipped":
                case = failure
            elif failure and case.status == "passed":
                case = replace(case, flaky=True, message=failure.message, details=failure.details)
            elif case.status == "passed" and key in flaky:  # The case ran once more because its group was retried.
                case = flaky[key]
            elif case.status == "passed" and test in self.interrupted:
                case = replace(case, flaky=True, message="an earlier attempt ended while it was running")
            recorded.append(case)
        self.cases[test] = [*recorded, *failures.values()]

    def record_duplicate(self, test: str, cases: Sequence[Case], cause: str) -> None:
        """Record the cases of a test that ran twice, or that this job was not meant to run. Either fails the audit."""
        self.duplicated.setdefault(test, cause)
        self.cases.setdefault(test, []).extend(cases)

    def _find_groups(self, tests: Iterable[str]) -> dict[str, str]:
        declared = self.inventory.declared
        return find_groups(tests, declared._replace(groups=[*declared.groups, *self.observed_groups]), self._group_by)
