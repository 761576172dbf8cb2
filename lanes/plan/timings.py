"""Reads and writes the recorded durations of jobs and tests, by which shards and workers get equal amounts of work."""

from pathlib import Path
from typing import Annotated

import msgspec

from lanes.system.filesystem import atomic_write

TIMINGS_FILE = "lanes-timings.json"  # The project commits this file, so that every shard reads the same durations.
DAMAGED_TIMINGS_WARNING = (
    f"{TIMINGS_FILE} is damaged and was ignored. Write it again with `lanes merge --save-timings`."
)

Seconds = dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e9)]]  # Durations by the id of a job or a test.


class Timings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The contents of a timings file."""

    jobs: Seconds = {}
    tests: dict[str, Seconds] = {}  # By the name of the suite.


def read_timings(path: Path) -> Timings | None:
    """Return the timings in the file, empty timings if the file does not exist, or None if it is damaged."""
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Timings)
    except FileNotFoundError:
        return Timings()
    except (OSError, ValueError, msgspec.DecodeError, RecursionError):
        return None


def write_timings(path: Path, timings: Timings) -> None:
    """Write the timings sorted and with one entry on each line, so that a diff shows what has changed."""
    with atomic_write(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(timings, order="sorted"), indent=1) + b"\n")
