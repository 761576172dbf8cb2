"""The interface through which the pytest runner uses the test records of `--changed`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Protocol

from lanes.engine.supervisor import Supervisor
from lanes.injected.partition import SelectionRules


class RecordKeeper(Protocol):
    """Keeps the records of one job."""

    is_reusing: bool  # The job's first attempt reuses results and records new ones.

    def repeat_idle_session(self, supervisor: Supervisor, rules: SelectionRules) -> bytes | None:
        """Return the stream of an earlier session that reused every result, if pytest would report the same now."""

    def hand_over(self, supervisor: Supervisor, folder: Path, configs: Mapping[int, Path], collects_all: bool) -> None:
        """Put the records and the plugin's settings into `folder`. `configs` has the settings file of each worker."""

    def was_disturbed(self, supervisor: Supervisor, folder: Path, has_failed: bool) -> bool:
        """Read the reports that the workers have left in `folder`. Return whether observing may have changed a result.

        In that case the caller has to run the tests again, and they will not be observed.
        """

    def store(self, supervisor: Supervisor, folder: Path, has_other_failure: bool) -> None:
        """Store the records that the workers have left in `folder`, unless something other than a test has failed.

        Such a failure may come from a hook that has judged the tests, and would pass once they were reused.
        """

    def forget_failed(self, files: Collection[str]) -> None:
        """Remove the recorded passes of files in which a test has failed, also in a run without `--changed`."""
