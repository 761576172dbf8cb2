"""Combines the test cases of a job's trials, so that the job's `junit.xml` has each test once."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from lanes.results import Case, RuleRate
from lanes.text import list_briefly


class _TestHistory(Struct, gc=False):
    """The results of one test in all trials."""

    case: Case  # Its most telling result, as `_rank` orders them.
    passed: int = 0
    failed_in: list[str] = []  # The numbers of the trials.


class RepeatedCases:
    """Collects the cases of one trial after another."""

    def __init__(self) -> None:
        self._tests: dict[tuple[str, str, int], _TestHistory] = {}

    def add_trial(self, number: int, cases: Iterable[Case]) -> None:
        uses: Counter[tuple[str, str]] = Counter()  # A trial may have several tests with one name.
        for case in cases:
            uses[case.classname, case.name] += 1
            key = (case.classname, case.name, uses[case.classname, case.name])
            test = self._tests.get(key) or self._tests.setdefault(key, _TestHistory(case))
            if _rank(case) > _rank(test.case):
                test.case = case
            if case.status in ("failed", "error"):
                test.failed_in.append(str(number))
            elif case.executed:
                test.passed += 1

    def cases(self, excuses_failures: bool) -> Iterator[Case]:
        """Yield one case for each test. That of a test which has failed shows the first failure, and names the trials.

        With `excuses_failures`, such a test is flaky and passed, so that a CI server does not fail a green job for it.
        """
        for test in self._tests.values():
            case = test.case
            if test.failed_in:
                completed = test.passed + len(test.failed_in)
                trials = f"Failed in {len(test.failed_in)} of {completed} trials: {list_briefly(test.failed_in, 20)}."
                case = replace(case, details=f"{trials}\n\n{case.details}".rstrip())
                if excuses_failures:
                    case = replace(case, status="passed", flaky=True)
            yield case

    def failing_rates(self) -> list[RuleRate]:
        """Return the pass rate of each test that has failed in a trial, the lowest first."""
        rates = []
        for test in self._tests.values():
            if test.failed_in:
                completed = test.passed + len(test.failed_in)
                rates.append(RuleRate(name=test.case.title, passed=test.passed, completed=completed))
        return sorted(rates, key=lambda rate: rate.passed / rate.completed)


def _rank(case: Case) -> tuple[bool, bool, bool]:
    return case.status in ("failed", "error"), case.flaky, case.executed
