"""Defines the trigger that starts a generated pipeline at fixed times."""

import re
from typing import Annotated

from lanes.config.model.field_types import Section

# Each field of a cron expression has a name, a lowest value and a highest value.
CRON_FIELDS = (("minute", 0, 59), ("hour", 0, 23), ("day", 1, 31), ("month", 1, 12), ("weekday", 0, 6))
_CRON_ITEM = r"(?:\*|(?P<first>[0-9]{1,2})(?:-(?P<last>[0-9]{1,2}))?)(?:/[1-9][0-9]?)?"


class Schedule(Section, frozen=True, kw_only=True):
    """A trigger that starts a pipeline at fixed times."""

    schedule: Annotated[str, "Cron in UTC, in numbers only: minute, hour, day, month and weekday (0 is Sunday)."]

    def __post_init__(self) -> None:
        fields = self.schedule.split(" ")
        if len(fields) != len(CRON_FIELDS):
            raise ValueError(f"{self.schedule!r} is not cron. Give five fields, as in '30 2 * * 1-5'.")
        for text, (name, lowest, highest) in zip(fields, CRON_FIELDS, strict=True):
            for item in text.split(","):
                _check_cron_item(item, name, lowest, highest)


def _check_cron_item(item: str, field_name: str, lowest: int, highest: int) -> None:
    """Raise `ValueError` unless the item is `*`, a number or a rising range in the limits. A step may follow."""
    match = re.fullmatch(_CRON_ITEM, item)
    if not match or any(not lowest <= int(number) <= highest for number in match.groups() if number):
        raise ValueError(f"{item!r} is no {field_name}. Use *, or numbers from {lowest} to {highest}.")
    first, last = match["first"], match["last"]
    if last and int(first) > int(last):
        raise ValueError(f"{item!r} runs backwards. Give two ranges: {first}-{highest},{lowest}-{last}.")
