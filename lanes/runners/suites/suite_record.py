"""`suite.json` in a job's folder: its inventory and what it ran, for audits that span jobs and for `--failed`."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from lanes.runners.pytest.unused_snapshots import SnapshotUse
from lanes.system.filesystem import atomic_write

RECORD = "suite.json"


class CallRecord(msgspec.Struct, kw_only=True):
    """One call of pytest. Any other runner has just one."""

    lanes: dict[str, list[str]]  # the inventory
    deselected: list[str] = []  # by the job's own command; listed only where the suite has patterns
    skipped_modules: list[str] = []
    hash_seed: str = ""
    grouping: str = ""  # a checksum of `group_by` and the groups that the tests declare; empty without any
    snapshot_uses: list[SnapshotUse] = []
    ran: list[tuple[str, float]] = []  # with its seconds; masking may make two ids alike
    unproven: list[str] | None = None  # what `--failed` runs; None where only the whole share will do
    failed: list[str] = []  # the tests among `unproven` that failed

    def inventory(self) -> Iterator[tuple[str, str]]:
        """Each test with its lane."""
        return ((test, lane) for lane, tests in self.lanes.items() for test in tests)


class Record(msgspec.Struct, kw_only=True):
    suite: str
    shard: tuple[int, int] | None = None
    timings: str = ""  # a checksum of the times that the shards were dealt by
    matched_filters: list[str] = []
    calls: list[CallRecord] = []


def write_record(job_folder: Path, record: Record) -> None:
    with atomic_write(job_folder / RECORD) as file:
        file.write(msgspec.json.encode(record))


def read_record(job_folder: Path) -> Record | None:
    try:
        return msgspec.json.decode((job_folder / RECORD).read_bytes(), type=Record)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
