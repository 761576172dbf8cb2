"""Adds up the tokens, money and time that jobs and trials have used."""

from collections.abc import Iterable

from msgspec import Struct, field

from lanes.results import JobResult, TrialResult, Usage


class Spending(Struct, frozen=True):
    """The tokens, the money and the time that some work has used."""

    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None  # None if no vendor has reported a cost.
    seconds: float = 0.0


def total_spending(parts: Iterable[Spending | JobResult | TrialResult]) -> Spending:
    """Return what the parts have used together."""
    usage = Usage()
    cost_usd = None
    seconds = 0.0
    for part in parts:
        usage.input_tokens += part.usage.input_tokens
        usage.output_tokens += part.usage.output_tokens
        if part.cost_usd is not None:
            cost_usd = round((cost_usd or 0.0) + part.cost_usd, 9)
        seconds += part.seconds
    return Spending(usage, cost_usd, seconds)


def total_tokens(usage: Usage) -> int:
    """Return the number of input and output tokens together."""
    return usage.input_tokens + usage.output_tokens
