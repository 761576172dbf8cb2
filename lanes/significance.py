"""Tests whether two sets of trials differ by more than chance would explain. Each test returns a two-sided p-value.

Both assume only that the trials are independent. They are written out here because SciPy is too large a dependency.
"""

from collections import Counter
from collections.abc import Sequence
from math import comb, erfc, sqrt

SIGNIFICANCE_LEVEL = 0.05
_MAX_VALUES_FOR_EXACT_TEST = 30


def fisher_exact(passed_a: int, completed_a: int, passed_b: int, completed_b: int) -> float:
    """Return the p-value for two pass rates: the probability of all divisions of the passes that are as rare as this.

    See https://en.wikipedia.org/wiki/Fisher%27s_exact_test
    """
    passed = passed_a + passed_b
    ways = [comb(completed_a, in_a) * comb(completed_b, passed - in_a) for in_a in range(min(passed, completed_a) + 1)]
    return sum(number for number in ways if number <= ways[passed_a]) / sum(ways)


def mann_whitney(a: Sequence[float], b: Sequence[float]) -> float:
    """Return the p-value for the values of one sample tending to be larger than those of the other.

    Only the ranks count, so one very slow trial does not decide the result. The test is exact for small samples, also
    with ties. See https://en.wikipedia.org/wiki/Mann%E2%80%93Whitney_U_test
    """
    size = len(a) + len(b)
    uses = Counter([*a, *b])
    doubled_ranks = {}  # Equal values share their mean rank, which is a whole number once it is doubled.
    smaller = 0
    for value in sorted(uses):
        doubled_ranks[value] = 2 * smaller + uses[value] + 1
        smaller += uses[value]
    expected = len(a) * (size + 1)
    distance = abs(sum(doubled_ranks[value] for value in a) - expected)
    if not distance:
        return 1.0
    if size <= _MAX_VALUES_FOR_EXACT_TEST:
        sums = _subset_sums([doubled_ranks[value] for value in (*a, *b)], len(a))
        return sum(ways for total, ways in sums.items() if abs(total - expected) >= distance) / comb(size, len(a))
    ties = sum(number**3 - number for number in uses.values()) / (size * (size - 1))
    deviation = sqrt(len(a) * len(b) * (size + 1 - ties) / 12)
    p_value = erfc((distance / 2 - 0.5) / deviation / sqrt(2))
    # The normal approximation is far too bold if nearly all values are equal, as when one trial is set against 40.
    return max(p_value, _chance_of_same_values(a, uses))


def can_be_significant(size_a: int, size_b: int) -> bool:
    """Return whether any result of two samples of these sizes could be significant."""
    sides = 2 if size_a == size_b else 1
    return sides / comb(size_a + size_b, size_a) < SIGNIFICANCE_LEVEL


def _subset_sums(numbers: Sequence[int], size: int) -> Counter[int]:
    """Return in how many ways `size` of the numbers add up to each sum."""
    by_size: list[Counter[int]] = [Counter() for _ in range(size + 1)]
    by_size[0][0] = 1
    for number in numbers:
        for chosen in reversed(range(size)):
            for total, ways in by_size[chosen].items():
                by_size[chosen + 1][total + number] += ways
    return by_size[size]


def _chance_of_same_values(sample: Sequence[float], uses: Counter[float]) -> float:
    """Return the probability that a random draw from all values gives this sample. No exact p-value is lower."""
    ways = 1
    for value, number in Counter(sample).items():
        ways *= comb(uses[value], number)
    return ways / comb(uses.total(), len(sample))
