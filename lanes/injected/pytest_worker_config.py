"""Carries a worker's settings from Lanes to the pytest plugin, as JSON in the file that `$LANES_PYTEST` names."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .partition import SelectionRules


class WorkerConfig(NamedTuple):
    """The settings of the pytest plugin in one worker, for one attempt."""

    rules: SelectionRules
    worker: int  # It counts from 1.
    retry_tests: Mapping[str, Sequence[str]]  # A retry runs these tests, by the number of the call.
    list_only: bool  # The worker reports the inventory, and runs no test.
    may_be_empty: bool  # The job passes without any test.
    needs_import_guard: bool  # The job works in a copy, so `import_guard` has to be active in pytest's process.
    inherited_addopts: str  # The $PYTEST_ADDOPTS that the job got from its caller.
    attempt_id: str  # Hexadecimal, and the same for all workers of one attempt.
    temp: str  # The job's temporary folder.
    stream: str  # The file for the plugin's records.
    stacks: str  # The file for the stacks of a process that hangs.

    @classmethod
    def read(cls, path: str) -> WorkerConfig:
        """Load the settings that `write` has stored."""
        rules, *others = json.loads(Path(path).read_bytes())
        return cls(SelectionRules(*rules), *others)

    def write(self, path: Path) -> None:
        """Store the settings as a JSON array, in the order of the fields."""
        path.write_text(json.dumps(self))

    def is_partial(self, in_first_worker: bool) -> bool:
        """Return whether Lanes may keep some of the collected tests from this worker.

        With `in_first_worker`, the first worker runs the job's whole share.
        """
        rules = self.rules
        has_siblings = self.worker > 1 if in_first_worker else rules.workers > 1
        is_narrowed = self.retry_tests or self.list_only or rules.filters or rules.failed_before
        return bool(has_siblings or is_narrowed or rules.split or rules.local_only or rules.shard[1] > 1)
