"""The interface through which the pytest runner uses the test records of `--changed`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Protocol

from lanes.engine.supervisor import Supervisor


class RecordKeeper(Protocol):
    """Keeps the records of one job."""

    is_reusing: bool  # The job's first attempt reuses results and records new ones.

    def hand_over(self, supervisor: Supervisor, folder: Path, configs: Mapping[int, Path], collects_all: bool) -> None:
        """Put the records and the plugin's settings into `folder`. `configs` has the settings file of each worker."""

    def take_back(self, supervisor: Supervisor, folder: Path, has_failed: bool) -> bool:
        """Store the records that the workers have left in `folder`.

        Return True instead if observing the tests may have made them fail. The caller then has to run them again.
        """

    def forget_failed(self, files: Collection[str]) -> None:
        """Remove the recorded passes of files in which a test has failed, also in a run without `--changed`."""
