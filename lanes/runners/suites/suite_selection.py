"""Works out the rules that decide which of a suite's tests one job runs, from the config, flags and earlier runs."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct

from lanes.config.model.suite import REST, Suite
from lanes.engine.job_paths import JobPaths
from lanes.globs import matches
from lanes.injected.partition import SelectionRules
from lanes.plan.request import PlannedJob
from lanes.plan.timings import DAMAGED_TIMINGS_WARNING, TIMINGS_FILE, Timings, read_timings, write_timings
from lanes.runners.suites.suite_record import Record, read_record


class SuiteSelection(Struct, frozen=True, kw_only=True):
    """The inputs that decide which tests of a suite one job runs."""

    suite_name: str
    suite: Suite
    job: PlannedJob
    paths: JobPaths
    note: Callable[[str], None]  # This adds a note to the job's result.
    on_ci: bool
    filters: tuple[str, ...]
    shard: tuple[int, int] | None  # This is the shard's number, from 1, and the number of shards.
    failed_in: Path | None  # With `--failed`, this is the folder of the run whose failures run again.
    list_only: bool  # With `plan --tests`, the job lists the suite's tests and runs none.
    changed: bool = False  # With `--changed`, the job runs only the test files that a change can affect.

    @property
    def uses_durations(self) -> bool:
        """Whether the job divides its tests among processes by their durations on this machine."""
        return self.job.has_workers or self.changed

    def split_rules(self) -> SelectionRules:
        """Return rules that hold only the suite's `split` and `local_only`.

        Without a `split`, each lane that uses the suite runs all of it.
        """
        patterns_by_lane = {}
        rest = None if self.suite.split else self.job.lane
        for lane, patterns in self.suite.split.items():
            if patterns == REST:
                rest = lane
            else:
                patterns_by_lane[lane] = patterns
        return SelectionRules(self.job.lane, patterns_by_lane, rest, self.suite.local_only)

    def rules(self) -> SelectionRules:
        """Return the complete rules: the split, the filters, the shard, the workers and `--failed`."""
        rules = self.split_rules()._replace(
            on_ci=self.on_ci,
            filters=self.filters,
            workers=self.job.command_count,
            processes=self.job.processes_per_command,
            failed_before=self._tests_to_rerun(),
            group_by=self.job.definition.group_by,
        )
        if not (self.shard or self.uses_durations):
            return rules
        committed = self._read_committed_durations()
        if self.shard:
            rules = rules._replace(shard=self.shard, shard_seconds=committed, has_stable_shards=self.changed)
        if self.changed and self.job.repeats_command:
            # Each worker keeps its own record of reusable results, so its tests must stay the same from run to run.
            return rules._replace(worker_seconds=committed)
        if self.uses_durations:
            local = self._read_local_timings().tests.get(self.suite_name, {})
            rules = rules._replace(worker_seconds=committed | local)
        return rules

    def cache_key(self) -> str:
        """Return the rules that select the job's tests, as text for its cache key.

        This machine's own test durations are left out, because they only balance the workers. So is the number of
        workers, which `workers: auto` changes from run to run. A fixed number is in the job's definition.
        """
        rules = self.rules()._replace(workers=1, processes=1, worker_seconds={})
        files = list(matches(self.paths.project, self.suite.files))
        return json.dumps([rules, self.job.worker_mode, self.suite.runner, self.suite.list, files])

    def earlier_record(self) -> Record | None:
        """Return the job's `suite.json` from the run that `--failed` repeats, or None if there is none."""
        if self.failed_in is None:
            return None
        return read_record(self.failed_in / "jobs" / self.job.folder)

    def save_durations(self, seconds: Mapping[str, float]) -> None:
        """Store how long each test took on this machine, so that later runs can balance the job's workers.

        Shards never use these durations, because every machine has to compute the same shards.
        """
        timings = self._read_local_timings()
        timings.tests.setdefault(self.suite_name, {}).update(seconds)
        self._local_timings_path().parent.mkdir(parents=True, exist_ok=True)
        write_timings(self._local_timings_path(), timings)

    def _local_timings_path(self) -> Path:
        return self.paths.state / "test-times" / f"{self.job.folder}.json"

    def _read_local_timings(self) -> Timings:
        return read_timings(self._local_timings_path()) or Timings()

    def _read_committed_durations(self) -> dict[str, float]:
        timings = read_timings(self.paths.project / TIMINGS_FILE)
        if timings is None:
            self.note(DAMAGED_TIMINGS_WARNING)
            return {}
        return timings.tests.get(self.suite_name, {})

    def _tests_to_rerun(self) -> dict[str, list[str]]:
        """Return the tests that `--failed` selects, for each invocation of pytest by the job's command, from 1.

        The result is empty if the job failed for a reason other than its tests, so that all of them run again.
        """
        record = self.earlier_record()
        calls = record.calls if record else []
        if not any(call.unproven for call in calls):
            return {}
        return {str(number): call.unproven for number, call in enumerate(calls, 1) if call.unproven is not None}
