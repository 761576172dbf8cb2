"""The account of one inventory: who is to run each test, and each test's last word over all attempts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from lanes.injected.shares import Rules, divide
from lanes.results import Case


class Inventory(Struct, kw_only=True):
    tests: list[str]  # sorted
    deselected: list[str] = []  # listed only where the suite has patterns
    deselected_count: int = 0  # collected, and then left out by the runner itself; the same in every shard
    skipped_modules: dict[str, str] = {}  # with the reason
    hash_seed: str = ""


def has_failed(cases: Iterable[Case]) -> bool:
    for case in cases:  # noqa: SIM110 - it runs several times for each test, and a generator triples its cost
        if case.status in ("failed", "error"):
            return True
    return False


class Ledger:
    def __init__(self, inventory: Inventory, rules: Rules, call: int = 1) -> None:
        self.inventory = inventory
        self.division = divide(rules, inventory.tests, inventory.skipped_modules, call)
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
        """What that worker's next attempt has to run."""
        part = self.division.parts[worker - 1]
        return [
            test for test in part if test not in self.cases or test in self.cut_short or has_failed(self.cases[test])
        ]

    def passed_alone(self) -> list[str]:
        flaky = (test for test, cases in self.cases.items() if any(case.flaky for case in cases))
        return [test for test in flaky if test not in self.retried_in_company]

    def reopen(self, worker: int) -> None:
        """Before a retry. Runners and plugins report what they leave out after a failure as skipped."""
        self.retried_in_company |= self.cut_short
        for test in self.division.parts[worker - 1]:
            cases = self.cases.get(test, ())
            if (test in self.cut_short or any(case.status == "skipped" for case in cases)) and not has_failed(cases):
                self.cases.pop(test, None)
            self.cut_short.discard(test)

    def enter(self, test: str, cases: Sequence[Case]) -> None:
        """Only a pass clears an earlier failure, and then the case is flaky. A skip proves nothing."""
        if test not in self.cases and test not in self.interrupted:
            self.cases[test] = list(cases)
            return
        failures = {(case.classname, case.name): case for case in self.cases.get(test, ()) if has_failed([case])}
        entered = []
        for case in cases:
            failure = failures.pop((case.classname, case.name), None)
            if failure and case.status == "skipped":
                case = failure
            elif failure and case.status == "passed":
                case = replace(case, flaky=True, message=failure.message, details=failure.details)
            elif test in self.interrupted and case.status == "passed":
                case = replace(case, flaky=True, message="an earlier attempt ended while it was running")
            entered.append(case)
        self.cases[test] = [*entered, *failures.values()]

    def add_repeat(self, test: str, cases: Sequence[Case], cause: str) -> None:
        self.duplicated.setdefault(test, cause)
        self.cases.setdefault(test, []).extend(cases)
