"""The run that `lanes merge` builds from its input runs."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.audit.input_run import InputRun, drop_replaced_runs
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
from lanes.system import OS
from lanes.text import list_briefly

if TYPE_CHECKING:
    from lanes.audit.machines import ExpectedPipeline


class MergedRun:
    """The input runs, combined and audited.

    Creating it writes nothing, so the caller can look at `problems` before it decides how to go on.
    """

    def __init__(
        self,
        inputs: Inputs,
        named: Sequence[RequiredLane],
        min_tests: int = 1,
        pipeline: ExpectedPipeline | None = None,
        merge_job_ids: Sequence[str] = (),
    ) -> None:
        """Combine and audit the inputs.

        `named` are the lanes that must be present; without any, all lanes must be. `min_tests` applies only to the
        plain JUnit files, because each job of a run folder has its own. For the runs of a generated `pipeline`,
        that says what must be present, and `merge_job_ids` are the jobs that it leaves for the merge.
        """
        self._pipeline = pipeline
        self._min_tests = min_tests
        self._files = inputs.files
        self.runs, replacement_notes = drop_replaced_runs(inputs.runs)
        self.notes = [*inputs.notes, *replacement_notes, *_notes_on_partial_jobs(self.runs)]
        # Only `--finish` can run these jobs.
        self.deferred: dict[str, list[str]] = self._deferred_jobs() | {job_id: [] for job_id in merge_job_ids}
        self.jobs = combine_jobs(self.runs, self.deferred)
        self.audit = Audit()
        for run in self.runs:
            # A run's audit covers all of its lanes. If some are replaced, only its jobs' own audits still count.
            if not run.replaced_lanes:
                self._add_to_audit(run.result.audit)
        self.problems = list(inputs.problems)
        self.problems += audit_runs(self.runs, () if pipeline else required_lanes(self.runs, named))
        if pipeline:
            self.problems += pipeline.audit(self.runs)
            self.problems += pipeline.untested_lanes((job.result, job.shards[0].run.scope.os) for job in self.jobs)
        self.problems += skipped_everywhere(job.result for job in self.jobs)
        self.problems += self._partial_jobs_of_other_systems()
        scope = self.scope()
        absent_lanes = set(scope.defined) - set(scope.lanes)
        self._audit_tests(lacks_a_lane=bool(absent_lanes) and not (named or pipeline))

    def scope(self) -> Scope:
        """Return the commit, config, systems, lanes and expected jobs of all input runs, combined into one `Scope`."""
        scopes = [run.scope for run in self.runs] or [Scope()]
        lanes = []
        systems = set()
        for run_scope in scopes:
            lanes += run_scope.lanes
            systems.add(run_scope.os)
        job_ids = [job.result.id for job in self.jobs]
        # The first run speaks for all of them. If their sources or configs differ, the audit has reported that.
        scope = Scope(
            commit=scopes[0].commit,
            config=scopes[0].config,
            uncommitted=scopes[0].uncommitted,
            os="+".join(sorted(systems)),
            lanes=list(dict.fromkeys(lanes)),
            defined=scopes[0].defined,
            expected=[*job_ids, *self.deferred],
            coverage_threshold=scopes[0].coverage_threshold,
        )
        return self._pipeline.complete_scope(scope, self.runs) if self._pipeline else scope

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
        if self._pipeline:
            result.jobs += self._pipeline.results_of_unchanged_lanes(self.runs)
            result.notes += self._pipeline.notes(self.runs)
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

    def _deferred_jobs(self) -> dict[str, list[str]]:
        """Return each job that a run has left for `--finish`, with the jobs that it waits for.

        Another run on the same system may have run the job. That counts only if it had all of those jobs too, which a
        run of another lane lacks if the job is a Nox session that both lanes notify.
        """
        planned_and_ran = defaultdict(list)
        for run in self.runs:
            ran = {job.id for job in run.jobs if job.skipped_for != "not_notified"}
            planned_and_ran[run.scope.os].append((set(run.scope.expected), ran))
        deferred: dict[str, list[str]] = {}
        for run in self.runs:
            others = planned_and_ran[run.scope.os]
            for job_id in run.scope.deferred_waits or run.scope.deferred:
                awaited = run.scope.deferred_waits.get(job_id, [])
                has_run = any(job_id in ran and planned.issuperset(awaited) for planned, ran in others)
                if not has_run or not deferred.keys().isdisjoint(awaited):
                    deferred[job_id] = list(dict.fromkeys([*deferred.get(job_id, ()), *awaited]))
        return deferred

    def _partial_jobs_of_other_systems(self) -> Iterator[str]:
        """Yield a problem for each run with a partial job, if running it here would not test that run's system."""
        for run in self.runs:
            job_ids = [job.id for job in run.partial_jobs if job.id in self.deferred]
            if job_ids and run.scope.os != OS:
                yield (
                    f"{run.folder} ran {list_briefly(job_ids)} on {run.scope.os} with only some of the awaited jobs, "
                    f"and a run on {OS} cannot replace that. Run the whole lane there, or limit the job with `os`."
                )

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


def _notes_on_partial_jobs(runs: Sequence[InputRun]) -> Iterator[str]:
    """Yield a note for each run that has partial jobs, whose results are left out."""
    for run in runs:
        if partial := [f"{job.id} ({job.outcome})" for job in run.partial_jobs]:
            yield (
                f"These results in {run.folder} are not merged, because that run had only some of the jobs that they "
                f"wait for: {list_briefly(partial)}."
            )
