"""Defines the file in a job's folder that holds its coverage data, and the thresholds that a merge has to judge."""

from pathlib import Path

import msgspec
from msgspec import Struct

from lanes.errors import LanesError

FORMAT = 1
RECORD = "coverage-record.json"


class UnusableCoverage(LanesError):
    """Coverage data is lost or damaged, or cannot be turned into a total."""


class MeasuredFile(Struct, kw_only=True, omit_defaults=True):
    """What was executed in one source file. It has `arcs` if branches were measured, and otherwise `lines`."""

    checksum: str
    lines: set[int] = set()
    arcs: set[tuple[int, int]] = set()
    plugin: str = ""  # The coverage.py plugin that traced the file, if it is not Python.

    def add(self, other: "MeasuredFile") -> None:
        """Add what `other` has executed in the same file."""
        self.lines |= other.lines
        self.arcs |= other.arcs
        self.plugin = self.plugin or other.plugin


class Gaps(Struct, frozen=True):
    """What one coverage report says about one file."""

    possible: int  # The number of its statements and branches.
    missing: frozenset[str]  # Those that were not executed, as "12" or "12->14".


class Threshold(Struct, frozen=True, kw_only=True):
    """A threshold in a job's commands, with the report that it was to judge."""

    fail_under: float
    lowest_passing: float  # The lowest total that passes after the rounding of the job's own coverage.py.
    files: dict[str, Gaps]


class Record(Struct, kw_only=True):
    """The content of `coverage-record.json`."""

    format: int = FORMAT
    # By the path from the project's folder. There are files only if the config has the `coverage` key.
    files: dict[str, MeasuredFile] = {}
    left_out: list[str] = []  # The measured files that are no files of the checkout, or other versions of them.
    incomplete: str = ""  # Why some of the job's data is missing.
    thresholds: list[Threshold] = []  # A shard leaves these to the merge.


class _Versioned(Struct):
    format: int


def write_record(job_folder: Path, record: Record) -> None:
    """Write the record into the job's folder."""
    (job_folder / RECORD).write_bytes(msgspec.json.encode(record, order="deterministic"))


def read_records(job_folder: Path, expected: int) -> list[Record]:
    """Return the job's record, or those of its shards in a merged run. The job's result says how many to expect.

    Raise `UnusableCoverage` if one is missing or damaged.
    """
    if not expected:
        return []
    paths = [*job_folder.glob(RECORD), *sorted(job_folder.glob(f"shard-*/{RECORD}"))]
    if len(paths) < expected:
        raise UnusableCoverage(f"its {RECORD} is lost. Copy the whole run folder")
    return [_read(path) for path in paths]


def _read(path: Path) -> Record:
    try:
        data = path.read_bytes()
        if msgspec.json.decode(data, type=_Versioned).format > FORMAT:
            raise UnusableCoverage(f"its {RECORD} is from a newer Lanes. Upgrade Lanes")
        return msgspec.json.decode(data, type=Record)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UnusableCoverage(f"its {RECORD} is damaged: {error}") from None
