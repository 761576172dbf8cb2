"""The expected intervals are those of statsmodels' `proportion_confint(method="wilson")`."""

import pytest

from lanes.pass_rates import describe_rate, percent, wilson_interval


@pytest.mark.parametrize(
    ("passed", "completed", "interval"),
    [
        (4, 5, (0.3755346297625252, 0.9637758913675698)),
        (0, 10, (0, 0.27753279986288926)),
        (10, 10, (1 - 0.27753279986288926, 1)),
        (0, 0, (0, 1)),
    ],
)
def test_the_interval_is_wilsons(passed, completed, interval):
    assert wilson_interval(passed, completed) == pytest.approx(interval)


def test_rounding_never_claims_all_or_none():
    assert [percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "1%", "50%", "99%", "100%"]


def test_a_rate_is_shown_with_its_interval():
    assert describe_rate(4, 5) == "4/5 (80%, 95% CI 38-96%)"
