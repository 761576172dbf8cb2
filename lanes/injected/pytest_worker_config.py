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
    worker: int  # Workers are numbered from 1.
    retry_tests: Mapping[str, Sequence[str]]  # A retry runs these tests. The keys number the calls of pytest.
    list_only: bool  # The worker reports the inventory, and runs no test.
    collects_all: bool  # The worker collects every file, even if `--failed` or the filters need only some.
    edited_between: Sequence[float]  # `--failed` also collects the test files last modified between these two times.
    may_be_empty: bool  # The job has `min_tests: 0`, so it may pass even if pytest collects no test.
    needs_import_guard: bool  # The job works in a copy, so `import_guard` has to be active in pytest's process.
    inherited_addopts: str  # This is the $PYTEST_ADDOPTS that the job got from its caller.
    attempt_id: str  # All workers of one attempt get the same hexadecimal id.
    temp: str  # This is the job's temporary folder.
    stream: str  # The plugin appends its records to this file.
    stacks: str  # A process that hangs appends its stacks to this file.

    @classmethod
    def read(cls, path: str) -> WorkerConfig:
        """Load the settings that `write` has stored."""
        rules, *others = json.loads(Path(path).read_bytes())
        return cls(SelectionRules(*rules), *others)

    def write(self, path: Path) -> None:
        """Store the settings as a JSON array, in the order of the fields."""
        path.write_text(json.dumps(self))

    def is_partial(self, in_first_worker: bool) -> bool:
        """Return whether this worker may run fewer tests than pytest collects.

        Other workers, shards, a split, `local_only`, filters, a retry, `--failed` and a mere listing can each cause
        that. With `in_first_worker`, the first worker loses no tests to the other workers.
        """
        rules = self.rules
        shares_with_workers = self.worker > 1 if in_first_worker else rules.workers > 1
        is_narrowed = any([self.retry_tests, self.list_only, rules.filters, rules.failed_before])
        is_divided = any([rules.split, rules.local_only, rules.shard[1] > 1])
        return shares_with_workers or is_narrowed or is_divided
