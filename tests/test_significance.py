"""The expected p-values are those of SciPy's `fisher_exact` and `mannwhitneyu`."""

import random

import pytest

from lanes.significance import SIGNIFICANCE_LEVEL, can_be_significant, fisher_exact, mann_whitney


@pytest.mark.parametrize(
    ("rates", "p_value"),
    [
        ((10, 10, 4, 10), 0.010835913312693499),
        ((9, 10, 7, 10), 0.5820433436532508),
        ((5, 5, 3, 20), 0.001054018445322793),
        ((1, 1, 0, 1), 1),
        ((1000, 1000, 0, 1000), 0),
    ],
)
def test_fishers_exact_test(rates, p_value):
    assert fisher_exact(*rates) == pytest.approx(p_value)


def test_the_rank_test_is_exact_for_small_samples_and_approximate_for_large_ones():
    assert mann_whitney([1, 2, 3, 5, 8], [4, 6, 7, 9, 10, 11]) == pytest.approx(0.05194805194805195)
    assert mann_whitney([100] * 4, [200] * 4) == pytest.approx(2 / 70)
    pairs = [number // 2 for number in range(20)]
    assert mann_whitney(pairs, [number + 3 for number in pairs]) == pytest.approx(0.005861613050705068)


def test_one_trial_against_many_equal_ones_is_only_as_rare_as_its_rank():
    assert mann_whitney([200], [100] * 39) == pytest.approx(1 / 40)
    assert mann_whitney([100] * 40, [100] * 40) == 1


def test_the_sizes_that_can_be_significant_are_those_whose_extreme_result_is():
    for size_a in range(1, 25):
        for size_b in range(1, 25):
            is_significant = fisher_exact(size_a, size_a, 0, size_b) < SIGNIFICANCE_LEVEL
            assert can_be_significant(size_a, size_b) == is_significant


def test_an_unchanged_job_is_seldom_called_changed():
    chance = random.Random(1)
    rates = times = 0
    for _ in range(400):
        passed = [sum(chance.random() < 0.7 for _ in range(10)) for _ in range(2)]
        rates += fisher_exact(passed[0], 10, passed[1], 10) < SIGNIFICANCE_LEVEL
        seconds = [[chance.lognormvariate(0, 1) for _ in range(6)] for _ in range(2)]
        times += mann_whitney(*seconds) < SIGNIFICANCE_LEVEL
    assert rates <= 20
    assert times <= 28
