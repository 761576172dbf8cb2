"""Times `--changed` and workers on sqlparse, whose suite takes about a second."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.changed_suites import Sample, compare
from benchmarks.harness import Row


def rows(folder: Path) -> Iterator[Row]:
    return compare(Sample("sqlparse", "0.6.1", rounds=3), folder)
