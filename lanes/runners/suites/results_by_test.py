"""The account of one inventory: who is to run each test, and each test's last word over all attempts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from lanes.injected.partition import SelectionRules, divide
from lanes.injected.split_groups import NO_GROUPS, DeclaredGroups, find_groups, with_their_groups
from lanes.results import Case
from lanes.runners.pytest.unused_snapshots import SnapshotUse


class Inventory(Struct, kw_only=True):
    tests: list[str]  # sorted
    deselected: list[str] = []  # listed only where the suite has patterns
    deselected_count: int = 0  # collected, and then left out by the runner itself; the same in every shard
    skipped_modules: dict[str, str] = {}  # with the reason
    hash_seed: str = ""
    declared: DeclaredGroups = NO_GROUPS
    in_first_worker: bool = False  # The other workers get no tests.


def has_failed(cases: Iterable[Case]) -> bool:
    for case in cases:  # noqa: SIM110 - it runs several times for each test, and a generator triples its cost
        if case.status in ("failed", "error"):
            return True
    return False


def _has_skipped(cases: Iterable[Case]) -> bool:
    return any(case.status == "skipped" for case in cases)


class ResultsByTest:
    def __init__(self, inventory: Inventory, rules: SelectionRules, call: int = 1) -> None:
        self.inventory = inventory
        self._group_by = rules.group_by
        self.division = divide(
            rules, inventory.tests, inventory.skipped_modules, call, inventory.declared, inventory.in_first_worker
        )
        self.observed_groups: set[tuple[str, ...]] = set()  # Each is a test and what it asked for as it ran.
        self.snapshot_uses: list[SnapshotUse] = []
        self.cases: dict[str, list[Case]] = {}
        self.duplicated: dict[str, str] = {}  # with the likely cause
        self.interrupted: set[str] = set()  # an attempt ended while they ran
        self.cut_short: set[str] = set()  # a pass does not prove them: more of a class, a file or a fixture was due
        self.retried_in_company: set[str] = set()  # so not alone
        self.whole = True  # nothing failed to load
        ours = set(self.share())
        for test, times in Counter(inventory.tests).items():
            if times > 1 and test in ours:
                self.duplicated[test] = "the runner collects it more than once"

    def share(self) -> Iterator[str]:
        return (test for part in self.division.parts for test in part)

    def missing(self) -> list[str]:
        return sorted(test for test in self.share() if test not in self.cases)

    def unproven(self, worker: int) -> list[str]:
        """Return what that worker has to run in a retry or with `--failed`.

        Those are its failed and unreached tests. If it has any, its skipped tests are added, because runners skip what
        depends on a failed test, and so is the rest of each test's group.
        """
        part = self.division.parts[worker - 1]
        tests = [
            test for test in part if test not in self.cases or test in self.cut_short or has_failed(self.cases[test])
        ]
        if not tests or len(tests) == len(part):
            return tests
        tests += [test for test in part if _has_skipped(self.cases.get(test, ()))]
        return with_their_groups(tests, part, self._groups(part))

    def skipped_among(self, tests: Iterable[str]) -> list[str]:
        """Return those of the tests that were reported, but did not execute."""
        reported = (test for test in tests if test in self.cases)
        return [test for test in reported if not any(case.executed for case in self.cases[test])]

    def _groups(self, tests: Iterable[str]) -> dict[str, str]:
        declared = self.inventory.declared
        return find_groups(tests, declared._replace(groups=[*declared.groups, *self.observed_groups]), self._group_by)

    def passed_alone(self) -> list[str]:
        flaky = (test for test, cases in self.cases.items() if any(case.flaky for case in cases))
        return [test for test in flaky if test not in self.retried_in_company]

    def reopen(self, worker: int) -> None:
        """Before a retry. Runners and plugins report what they leave out after a failure as skipped."""
        self.retried_in_company |= self.cut_short
        part = self.division.parts[worker - 1]
        group_of = self._groups(part)
        sizes = Counter(group_of[test] for test in part if test in group_of)
        self.retried_in_company.update(test for test, group in group_of.items() if sizes[group] > 1)
        for test in part:
            cases = self.cases.get(test, ())
            if (test in self.cut_short or _has_skipped(cases)) and not has_failed(cases):
                self.cases.pop(test, None)
            self.cut_short.discard(test)

    def enter(self, test: str, cases: Sequence[Case]) -> None:
        """Only a pass clears an earlier failure, and then the case is flaky. A skip proves nothing."""
        if test not in self.cases and test not in self.interrupted:
            self.cases[test] = list(cases)
            return
        failures = {(case.classname, case.name): case for case in self.cases.get(test, ()) if has_failed([case])}
        flaky = {(case.classname, case.name): case for case in self.cases.get(test, ()) if case.flaky}
        entered = []
        for case in cases:
            failure = failures.pop((case.classname, case.name), None)
            if failure and case.status == "skipped":
                case = failure
            elif failure and case.status == "passed":
                case = replace(case, flaky=True, message=failure.message, details=failure.details)
            elif case.status == "passed" and (case.classname, case.name) in flaky:  # It ran again with its group.
                case = flaky[case.classname, case.name]
            elif test in self.interrupted and case.status == "passed":
                case = replace(case, flaky=True, message="an earlier attempt ended while it was running")
            entered.append(case)
        self.cases[test] = [*entered, *failures.values()]

    def add_repeat(self, test: str, cases: Sequence[Case], cause: str) -> None:
        self.duplicated.setdefault(test, cause)
        self.cases.setdefault(test, []).extend(cases)
