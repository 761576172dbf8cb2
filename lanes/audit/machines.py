"""Audits the runs of a generated pipeline against the layout that the merge computes from its own checkout.

Nothing that the CI server says about which machines were due is trusted, except for the event that started it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from lanes.audit.input_run import InputRun
from lanes.pipeline.layout import Layout, Machine
from lanes.plan.skips import skipped_result
from lanes.results import JobResult, Scope
from lanes.run_outcome import nothing_tested_problem
from lanes.text import list_briefly

_SAME_SESSIONS = "Let the noxfile define the same sessions everywhere, and limit a job to a system with its `os` key."


class ExpectedPipeline(Struct, frozen=True, kw_only=True):
    """What one run of a pipeline must have done."""

    layout: Layout
    lanes: list[str]  # The lanes that had to run.
    unchanged_lanes: list[str]  # The event would have started these too, but none of their `ci.paths` has changed.
    commit: str  # This and `config` are those of the merge's checkout.
    config: str

    @property
    def machines(self) -> list[Machine]:
        return self.layout.machines_for(self.lanes)

    def audit(self, runs: Sequence[InputRun]) -> Iterator[str]:
        """Yield a message for each reason why the runs are not those of every expected machine."""
        for run in runs:
            if problem := describe_foreign_run(run, self.layout, self.commit, self.config):
                yield problem
                return  # The layout says nothing about such runs.
        by_machine = {run.scope.machine: run for run in runs}
        if missing := [machine.name for machine in self.machines if machine.id not in by_machine]:
            yield (
                f"There is no result from {list_briefly(missing, 10)}. Such a machine has died, has uploaded nothing, "
                "or was not started because the CI server's pipeline is not the one that this commit generates."
            )
        for machine in self.machines:
            if machine.id in by_machine:
                yield from _unplanned_jobs(machine, by_machine[machine.id])
        yield from _replaced_sources(by_machine, self.layout)
        yield from self._repeated_jobs(runs)

    def complete_scope(self, scope: Scope, runs: Sequence[InputRun]) -> Scope:
        """Return the merged run's scope with what its inputs cannot say, as when no machine had to run."""
        scope = replace(scope, commit=self.commit, config=self.config, lanes=self.lanes)
        return replace(scope, coverage_threshold=None) if self._had_nothing_to_measure(runs) else scope

    def notes(self, runs: Sequence[InputRun]) -> Iterator[str]:
        if self.unchanged_lanes:
            yield f"No file in the 'ci.paths' of these lanes has changed: {', '.join(self.unchanged_lanes)}."
        if self._had_nothing_to_measure(runs) and any(run.scope.coverage_threshold for run in runs):
            yield "The coverage threshold was not judged, because no lane that measures coverage had to run."

    def results_of_unchanged_lanes(self, runs: Sequence[InputRun]) -> list[JobResult]:
        """Return a skipped result for each job that only a lane in `unchanged_lanes` would have run."""
        ran = {job.id for job in self.layout.merge_jobs_for(self.lanes)}
        for machine in (*self.machines, *filter(None, (self.layout.machines.get(run.scope.machine) for run in runs))):
            ran.update(job.id for job in machine.jobs)
        results = []
        for job in self.layout.jobs.values():
            if job.id not in ran and not set(job.planned_by).isdisjoint(self.unchanged_lanes):
                cell = replace(job.cells[0], id=job.id, matrix={}) if job.is_dynamic else job.cells[0]
                results.append(skipped_result(cell, "paths", "no file in its lane's 'ci.paths' has changed"))
        return results

    def _had_nothing_to_measure(self, runs: Sequence[InputRun]) -> bool:
        """Return whether the coverage data would have come from lanes that did not have to run."""
        if any(job.coverage_records for run in runs for job in run.jobs):
            return False
        measuring = {job.id for job in self.layout.jobs.values() if job.measures_coverage}
        return bool(measuring) and measuring.isdisjoint(job.id for machine in self.machines for job in machine.jobs)

    def _repeated_jobs(self, runs: Sequence[InputRun]) -> Iterator[str]:
        """Yield a message if a job ran on several machines of one system, as it may if shards disagree."""
        machines = defaultdict(list)
        for run in runs:
            for job in run.jobs:
                may_repeat = {job.id, f"{job.lane}/{job.name}"} & self.layout.placement.preparations
                if job.started is not None and job.id not in run.scope.divided and not may_repeat:
                    machines[job.id, run.scope.os].append(run.scope.machine)
        for (job_id, _), machine_ids in machines.items():
            if len(machine_ids) > 1:
                yield f"{job_id} ran on more than one machine: {list_briefly(machine_ids)}."

    def untested_lanes(self, jobs: Iterable[tuple[JobResult, str]]) -> Iterator[str]:
        """Yield a message for each lane and system on which every job with a suite skipped itself.

        `jobs` has the result of all shards of each job, with its system.
        """
        with_suite = {(job.lane, cell.name) for job in self.layout.jobs.values() if job.has_suite for cell in job.cells}
        suite_jobs = defaultdict(list)
        for job, system in jobs:
            if (job.lane, job.name) in with_suite:
                suite_jobs[job.lane, system].append(job)
        yield from dict.fromkeys(filter(None, map(nothing_tested_problem, suite_jobs.values())))


def describe_foreign_run(run: InputRun, layout: Layout, commit: str, config: str) -> str | None:
    """Return a message if the run is not from a machine of the pipeline that this checkout defines."""
    scope = run.scope
    if not scope.machine:
        return f"{run.folder} is not from a machine of the pipeline, as `lanes run --machine` would be."
    if scope.commit != commit:
        return f"{run.folder} is of the commit {scope.commit or 'none'}, and this checkout of {commit or 'none'}."
    if scope.config != config:
        return f"{run.folder} had another lanes.yaml or noxfile.py than this checkout has."
    if scope.layout != layout.digest:
        return f"{run.folder} computed other machines from the config than this machine does. {_SAME_SESSIONS}"
    return None


def _unplanned_jobs(machine: Machine, run: InputRun) -> Iterator[str]:
    """Yield a message if the machine did not plan a job that the layout gives it."""
    planned = set(run.scope.expected)
    # The other jobs are planned only if a job that waits for them is not switched off by its `opt_in`.
    selected = [job for job in machine.jobs if job.lane == machine.lane and job.is_selected]
    if missing := [job.id for job in selected if not (job.is_dynamic or job.id in planned)]:
        yield f"{machine.name} did not plan {list_briefly(missing)}. {_SAME_SESSIONS}"


def _replaced_sources(by_machine: dict[str, InputRun], layout: Layout) -> Iterator[str]:
    """Yield a message for each machine that was given other results and artifacts than the merge has."""
    for machine_id, run in by_machine.items():
        for source_id, run_id in run.scope.sources.items():
            if source_id in by_machine and by_machine[source_id].result.id != run_id:
                yield (
                    f"{layout.machine(machine_id).name} used the results of another run of "
                    f"{layout.machine(source_id).name}, so it has not checked these artifacts. Run it again."
                )
