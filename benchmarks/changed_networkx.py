"""Times `--changed` and workers on networkx, whose suite is long. The runs of the whole suite are measured once.

numpy, scipy and pandas are not installed, so the tests that need them skip themselves.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.changed_suites import Sample, compare
from benchmarks.harness import Row


def rows(folder: Path) -> Iterator[Row]:
    return compare(Sample("networkx", "3.6.1", rounds=1, max_edit_ratio=0.15, max_workers_ratio=1.05), folder)
