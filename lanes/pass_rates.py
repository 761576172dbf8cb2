"""Does the arithmetic of pass rates: their confidence intervals, and how they are written."""

from math import sqrt

_Z_95 = 1.959963984540054  # The standard normal distribution has 95% of its mass within this distance of zero.


def wilson_interval(passed: int, completed: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a pass rate. Without any trial, that is all of 0 to 1.

    Unlike the normal approximation, it stays meaningful for few trials, and when all of them pass or fail:
    https://en.wikipedia.org/wiki/Binomial_proportion_confidence_interval#Wilson_score_interval
    """
    if not completed:
        return 0.0, 1.0
    z_squared = _Z_95**2
    centre = (passed + z_squared / 2) / (completed + z_squared)
    margin = _Z_95 * sqrt(passed * (completed - passed) / completed + z_squared / 4) / (completed + z_squared)
    low = 0.0 if passed == 0 else centre - margin
    high = 1.0 if passed == completed else centre + margin
    return low, high


def percent(share: float) -> str:
    """Return a share such as "80%". Only exactly none and exactly all are written as 0% and 100%."""
    rounded = round(share * 100)
    if 0 < share < 1:
        rounded = min(max(rounded, 1), 99)
    return f"{rounded}%"


def describe_rate(passed: int, completed: int) -> str:
    """Return a pass rate with its confidence interval, such as "4/5 (80%, 95% CI 38-96%)"."""
    if not completed:
        return "0/0"
    low, high = wilson_interval(passed, completed)
    return f"{passed}/{completed} ({percent(passed / completed)}, 95% CI {percent(low)[:-1]}-{percent(high)})"
