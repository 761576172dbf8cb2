"""Recorded times. They decide how work is shared, and never a verdict."""

from pathlib import Path
from typing import Annotated

import msgspec

from lanes.system.filesystem import atomic_write

COMMITTED = "lanes-timings.json"
DAMAGED = f"{COMMITTED} is damaged and was ignored. Write it again with `lanes merge --save-timings`."

Seconds = dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e9)]]


class Timings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    jobs: Seconds = {}
    tests: dict[str, Seconds] = {}  # by suite


def read_timings(path: Path) -> Timings | None:
    """Empty where there is no such file; None where it is damaged."""
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Timings)
    except FileNotFoundError:
        return Timings()
    except (OSError, ValueError, msgspec.DecodeError, RecursionError):
        return None


def write_timings(path: Path, timings: Timings) -> None:
    """Sorted and one entry a line, so that a commit shows what changed."""
    with atomic_write(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(timings, order="sorted"), indent=1) + b"\n")
