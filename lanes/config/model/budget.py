"""Defines a job's `budget` key."""

from typing import Annotated

from lanes.config.model.field_types import Dollars, Duration, Positive, Section


class Budget(Section, frozen=True, kw_only=True):
    """The most that a job may use, over all of its trials and attempts, its judge included."""

    tokens: Annotated[Positive | None, "The limit on input and output tokens together."] = None
    cost_usd: Annotated[Dollars | None, "The limit on the cost that the vendor reports, in US dollars."] = None
    time: Annotated[Duration | None, "The limit on the sum of the trials' durations."] = None

    def __post_init__(self) -> None:
        if self.tokens is None and self.cost_usd is None and self.time is None:
            raise ValueError("it limits nothing. Give it 'tokens', 'cost_usd' or 'time'.")
