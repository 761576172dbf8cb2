"""Reads and writes a job's `suite.json`, which holds the suite's inventory and the tests that the job ran.

The audits that span several jobs read it, and so does `--failed`.
"""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from lanes.runners.suites.unused_snapshots import SnapshotUse
from lanes.system.filesystem import atomic_write

RECORD = "suite.json"


class CallRecord(msgspec.Struct, kw_only=True):
    """The inventory and the results of one invocation of pytest. A job with another runner has exactly one."""

    lanes: dict[str, list[str]]  # This is the inventory, by the lane that each test belongs to.
    is_partial: bool = False  # The inventory has only the files that `--failed` or the filters needed.
    deselected: list[str] = []  # pytest itself left these out. They are listed only with `split` or `local_only`.
    skipped_modules: list[str] = []
    hash_seed: str = ""
    grouping: str = ""  # This is a checksum of `group_by` and the tests' declared groups, or empty without either.
    snapshot_uses: list[SnapshotUse] = []
    ran: list[tuple[str, float]] = []  # Each test comes with its seconds. Masking can make two ids equal.
    unproven: list[str] | None = None  # `--failed` runs these tests. None makes it run all of the job's tests.
    failed: list[str] = []  # These are the tests among `unproven` that failed.

    def inventory(self) -> Iterator[tuple[str, str]]:
        """Yield each test's id together with its lane."""
        for lane, tests in self.lanes.items():
            for test in tests:
                yield test, lane


class Record(msgspec.Struct, kw_only=True):
    """The content of `suite.json`."""

    suite: str
    shard: tuple[int, int] | None = None
    timings: str = ""  # This is a checksum of the durations from which the shards were computed.
    started: float = 0.0  # This is when the job began, in Unix time.
    # This is a checksum of `split` and `local_only` if a whole inventory has shown no mistake in them, or else empty.
    checked_patterns: str = ""
    matched_filters: list[str] = []
    calls: list[CallRecord] = []


def write_record(job_folder: Path, record: Record) -> None:
    """Replace the job's `suite.json` atomically."""
    with atomic_write(job_folder / RECORD) as file:
        file.write(msgspec.json.encode(record))


def read_record(job_folder: Path) -> Record | None:
    """Return the content of the job's `suite.json`, or None if the file is missing or damaged."""
    try:
        return msgspec.json.decode((job_folder / RECORD).read_bytes(), type=Record)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
