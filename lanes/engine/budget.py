"""Decides whether a job has used more than its `budget` allows."""

from lanes.config.model.budget import Budget
from lanes.results import Usage
from lanes.text import dollars, duration


def exceeded(budget: Budget | None, usage: Usage, cost_usd: float | None, seconds: float) -> str:
    """Return a reason with the figures that are over the budget, or "" if none is. A limit itself may be reached."""
    if budget is None:
        return ""
    excesses = []
    tokens = usage.input_tokens + usage.output_tokens
    if budget.tokens is not None and tokens > budget.tokens:
        excesses.append(f"{tokens:,} tokens of {budget.tokens:,}")
    # The rounding keeps 0.1 + 0.2 within a budget of 0.3.
    if budget.cost_usd is not None and cost_usd is not None and round(cost_usd, 9) > budget.cost_usd:
        excesses.append(f"{dollars(cost_usd)} of {dollars(budget.cost_usd)}")
    if budget.time is not None and seconds > budget.time:
        excesses.append(f"{duration(seconds)} of {duration(budget.time)}")
    if not excesses:
        return ""
    return f"over its budget: it used {' and '.join(excesses)}"
