"""The run that `lanes merge` builds from its input runs."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lanes.audit.input_run import drop_replaced_runs
from lanes.audit.runs import RequiredLane, audit_runs, required_lanes, skipped_everywhere
from lanes.audit.suites import audit_suites
from lanes.junit.elements import Mask
from lanes.junit.markup import legal_xml_text
from lanes.merge.combine import combine_jobs
from lanes.merge.copy_outputs import copy_job_outputs
from lanes.merge.discover import Inputs
from lanes.merge.plain_junit import merge_files
from lanes.merge.save_timings import save_timings
from lanes.results import Audit, RunResult, Scope


class MergedRun:
    """The input runs, combined and audited.

    Creating it writes nothing, so the caller can look at `problems` before it decides how to go on.
    """

    def __init__(self, inputs: Inputs, named: Sequence[RequiredLane], min_tests: int = 1) -> None:
        """Combine and audit the inputs.

        `named` are the lanes that must be present; without any, all lanes must be. `min_tests` applies only to the
        plain JUnit files, because each job of a run folder has its own.
        """
        self._min_tests = min_tests
        self._files = inputs.files
        self.runs, replacement_notes = drop_replaced_runs(inputs.runs)
        self.notes = [*inputs.notes, *replacement_notes]
        self.deferred = self._deferred_jobs()  # These are the ids of the jobs that only `--finish` can run.
        self.jobs = combine_jobs(self.runs, self.deferred)
        self.audit = Audit()
        for run in self.runs:
            # A run's audit covers all of its lanes. If some are replaced, only its jobs' own audits still count.
            if not run.replaced_lanes:
                self._add_to_audit(run.result.audit)
        self.problems = list(inputs.problems)
        self.problems += audit_runs(self.runs, required_lanes(self.runs, named))
        self.problems += skipped_everywhere(job.result for job in self.jobs)
        scope = self.scope()
        absent_lanes = set(scope.defined) - set(scope.lanes)
        self._audit_tests(lacks_a_lane=bool(absent_lanes) and not named)

    def scope(self) -> Scope:
        """Return the commit, config, systems, lanes and expected jobs of all input runs, combined into one `Scope`."""
        scopes = [run.scope for run in self.runs] or [Scope()]
        lanes = []
        systems = set()
        for scope in scopes:
            lanes += scope.lanes
            systems.add(scope.os)
        job_ids = [job.result.id for job in self.jobs]
        # The first run speaks for all of them. If their sources or configs differ, the audit has reported that.
        return Scope(
            commit=scopes[0].commit,
            config=scopes[0].config,
            uncommitted=scopes[0].uncommitted,
            os="+".join(sorted(systems)),
            lanes=list(dict.fromkeys(lanes)),
            defined=scopes[0].defined,
            expected=job_ids + self.deferred,
            coverage_threshold=scopes[0].coverage_threshold,
        )

    def fill(self, result: RunResult, folder: Path, mask: Mask | None) -> None:
        """Copy the jobs' evidence into `folder`, and enter the jobs, the audit and the problems in `result`."""
        began = time.monotonic()
        result.scope = self.scope()
        result.audit = self.audit
        merged_ids = set()
        for run in self.runs:
            merged_ids.update(run.result.merged or [run.result.id])
        result.merged = sorted(merged_ids)

        problems = list(self.problems)
        for job in self.jobs:
            problems += copy_job_outputs(job, folder)
        # Problems and notes name paths, which may hold bytes that JSON and XML cannot.
        result.problems += map(legal_xml_text, problems)
        result.notes += map(legal_xml_text, self.notes)
        result.jobs = [job.result for job in self.jobs]
        if self._files:
            files_job, unreadable = merge_files(self._files, folder, mask, self._min_tests)
            result.jobs.append(files_job)
            result.problems += unreadable

        # The merged run lasts from the start of its first input to the end of its last, plus the time to merge them.
        timed_runs = [run.result for run in self.runs] or [result]
        ended = max(run.started + run.seconds for run in timed_runs)
        result.started = min(run.started for run in timed_runs)
        result.seconds = round(ended - result.started + time.monotonic() - began, 3)

    def save_timings(self, root: Path) -> Path:
        """Write the measured durations to the timings file of the project in `root`, and return that file's path."""
        job_folders = []
        for job in self.jobs:
            for shard in job.shards:
                job_folders.append((shard.job, shard.folder))
        return save_timings(job_folders, root)

    def _deferred_jobs(self) -> list[str]:
        """Return the ids of the jobs that a shard left for `--finish`, and that no run on the same system has run."""
        ran_by_system: defaultdict[str, set[str]] = defaultdict(set)
        for run in self.runs:
            ran_by_system[run.scope.os].update(job.id for job in run.jobs if job.skipped_for != "not_notified")
        deferred = []
        for run in self.runs:
            deferred += [job_id for job_id in run.scope.deferred if job_id not in ran_by_system[run.scope.os]]
        return list(dict.fromkeys(deferred))

    def _audit_tests(self, lacks_a_lane: bool) -> None:
        """Check, for each operating system separately, that every test ran exactly once.

        With `lacks_a_lane`, the tests that the split gives to a lane without a run are also reported as missing.
        """
        by_system = defaultdict(list)
        for job in self.jobs:
            if job.result.outcome == "skipped":
                continue
            for shard in job.shards:
                by_system[shard.run.scope.os].append((shard.job, shard.folder))
        for job_folders in by_system.values():
            audit, problems = audit_suites(job_folders, every_lane=lacks_a_lane)
            self._add_to_audit(audit)
            self.problems += problems

    def _add_to_audit(self, audit: Audit) -> None:
        self.audit.missing += audit.missing
        self.audit.duplicated += audit.duplicated
