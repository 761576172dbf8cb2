"""Groups failed tests by cause, and chooses the few that a result lists, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from lanes.junit.failure_causes import find_cause, headline
from lanes.results import Case, Cause
from lanes.text import without_numbers

MAX_FAILURES = 20  # How many failed tests a job's result lists.
MAX_CAUSES = 10  # How many causes a summary shows.
MAX_OTHERS = 10  # How many further tests a cause names.
# A few values in one error, such as HTTP statuses, may be different bugs. More values than this are data.
MAX_VARIANTS = 3

_COMMON = 3  # A trait is common once this many causes have it.
_PATTERNS_PER_RARE_TRAIT = 50

_Group = tuple[Case, Cause]  # The test that stands for the group, and what the group's tests have in common.


class FailureGroups:
    """Collects failed tests, and keeps one of them and a count for each cause."""

    def __init__(self) -> None:
        self._groups: dict[str, dict[str, _Group]] = {}  # By the pattern of the cause's id, and then by the whole id.
        self._trait_counts: Counter[str] = Counter()
        self._repeats: list[Case] = []  # The first few tests whose cause was known already.

    def add(self, case: Case) -> None:
        """Add a failed test. One that already has a `cause` counts for all the tests of that cause."""
        cause = case.cause or find_cause(case)
        pattern = pattern_of(cause.id)
        if pattern not in self._groups and not self._make_room(case, cause):
            return
        variants = self._groups.setdefault(pattern, {})
        known_id = pattern if pattern in variants else cause.id
        if known_id in variants:
            self._join(variants[known_id][1], case, cause)
            return
        variants[cause.id] = (case, replace(cause, others=list(cause.others)))
        if cause.id == pattern or len(variants) > MAX_VARIANTS:
            (first, combined), *others = variants.values()
            for other in others:
                self._join(combined, *other)
            combined.id = pattern
            self._groups[pattern] = {pattern: (first, combined)}

    def add_listed(self, failures: Sequence[Case]) -> None:
        """Add the `failures` of a job's result, with all the tests that they stand for."""
        # A list without any cause comes from an earlier version of Lanes, or from a plugin.
        is_grouped = any(case.cause for case in failures)
        for case in failures:
            if is_grouped and not case.cause:
                self._keep_repeat(case)
            elif not case.flaky:
                self.add(case)

    def causes(self) -> list[_Group]:
        """Return one test for each cause. If a summary cannot show all, those that resemble earlier ones go last."""
        seen: Counter[str] = Counter()
        ranked = []
        for variants in self._groups.values():
            for case, cause in variants.values():
                traits = _traits(case, cause)
                ranked.append((sorted(seen[trait] for trait in traits), case, cause))
                seen.update(traits)
        if len(ranked) > MAX_CAUSES:
            ranked.sort(key=lambda entry: entry[0])
        return [(case, cause) for _, case, cause in ranked]

    def listed(self) -> list[Case]:
        """Return the tests for a job's result: one for each cause, and then others while there is room."""
        examples = [replace(case, cause=cause) for case, cause in self.causes()]
        return [*examples, *self._repeats][:MAX_FAILURES]

    def _make_room(self, case: Case, cause: Cause) -> bool:
        """Return whether to keep a new cause. The more there are, the more it has to differ from them."""
        traits = _traits(case, cause)
        rare_traits = sum(self._trait_counts[trait] < _COMMON for trait in traits)
        if len(self._groups) >= _PATTERNS_PER_RARE_TRAIT * (rare_traits + 1):
            return False
        self._trait_counts.update(traits)
        return True

    def _join(self, target: Cause, case: Case, cause: Cause) -> None:
        target.count += cause.count
        if len(target.others) < MAX_OTHERS:
            target.others = [*target.others, case.title, *cause.others][:MAX_OTHERS]
        self._keep_repeat(case)

    def _keep_repeat(self, case: Case) -> None:
        if len(self._repeats) < MAX_FAILURES:
            self._repeats.append(replace(case, cause=None))


def group_failures(lists: Iterable[Sequence[Case]]) -> FailureGroups:
    """Return the groups of several jobs' or shards' `failures` together."""
    groups = FailureGroups()
    for failures in lists:
        groups.add_listed(failures)
    return groups


def pattern_of(cause_id: str) -> str:
    """Return the part of a cause's id that does not depend on the values in the error."""
    return cause_id.partition("-")[0]


def _traits(case: Case, cause: Cause) -> list[str]:
    """Return what makes two different causes look alike: the message, its wording, the test function, or the origin."""
    message = headline(case)
    function = f"{case.classname} {case.name.partition('[')[0]}"
    return [
        f"message {message}",
        f"wording {without_numbers(message)}",
        f"function {function}",
        f"origin {cause.origin or function}",
    ]
