"""Finds the jobs that gather the results of several machines, such as a coverage report, and where they run.

Such a job runs once, on Linux, whatever systems its lane has. It runs on the machine of the merge if it can, and
otherwise on a machine of its own lane.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from lanes.config.load import Project
from lanes.config.model.ci_settings import LaneCi
from lanes.pipeline.job_graph import PipelineJob

SpreadValues = tuple[tuple[str, str], ...]  # The names in `ci.spread` that a job has, with its values for them.


class GatheringJobs:
    """The jobs among `jobs` that gather results.

    `jobs` must be in dependency order, and `needs` and `after` may lead only to jobs among them.
    """

    def __init__(
        self,
        jobs: Mapping[str, PipelineJob],
        needs: Mapping[str, set[str]],
        after: Mapping[str, set[str]],
        spread_values: Mapping[str, SpreadValues],
    ) -> None:
        self._jobs = jobs
        self._needs = needs
        self._after = after
        self._spread_values = spread_values
        self.ids: set[str] = set()
        self._following_shards: set[str] = set()
        for job in jobs.values():
            if _may_run_only_on_linux(job) and self._gathers(job):
                self.ids.add(job.id)

    def at_merge(self, project: Project) -> list[str]:
        """Return the gathering jobs that need no machine of their own, in dependency order.

        The merge comes last, so it cannot have a job that a job on another machine waits for.
        """
        on_machines: set[str] = set()
        for job in reversed(list(self._jobs.values())):
            if job.id in on_machines or job.id not in self.ids or _describes_machines(project.lanes[job.lane].ci):
                on_machines.update([job.id], self._needs[job.id], self._after[job.id])
        return [job_id for job_id in self._jobs if job_id not in on_machines]

    def _gathers(self, job: PipelineJob) -> bool:
        values = self._spread_values[job.id]
        runs_once = not values or job.name == job.family
        awaited = self._by_id(self._needs[job.id] | self._after[job.id])
        # Only all shards together show that a suite has passed.
        if any(other.is_divided or other.id in self._following_shards for other in awaited):
            if runs_once:
                self._following_shards.add(job.id)
            return runs_once
        if len(job.systems) > 1 and not job.reads_results:
            return False  # A command such as `make test` may run tests, which every system must pass.
        if any(other.id in self.ids for other in awaited):
            return runs_once
        followed = self._by_id(self._after[job.id])
        # A job for one of several Pythons is one check among many, unless it follows the jobs for several Pythons.
        if values and len({self._spread_values[other.id] for other in followed} - {()}) < 2:
            return False
        if len(job.systems) > 1:  # If the earlier jobs leave nothing to gather, `after` only orders the jobs.
            return any(other.has_artifacts or other.runs_tests for other in followed)
        for other in self._by_id(self._needs[job.id]):
            if self._share_a_machine(job, other) and not (other.has_artifacts or other.runs_tests):
                return False  # It may need what that job has left on their machine.
        return not all(self._share_a_machine(job, other) for other in followed)

    def _share_a_machine(self, job: PipelineJob, other: PipelineJob) -> bool:
        has_same_values = self._spread_values[job.id] == self._spread_values[other.id]
        return has_same_values and (job.lane, job.systems) == (other.lane, other.systems)

    def _by_id(self, job_ids: Iterable[str]) -> list[PipelineJob]:
        return [self._jobs[job_id] for job_id in job_ids]


def _may_run_only_on_linux(job: PipelineJob) -> bool:
    """Return whether one run on Linux can stand for the job's runs on all systems of its lane. For tests it cannot."""
    asks_for_other_system = any(set(cell.definition.os) - {"linux"} for cell in job.cells)
    return "linux" in job.systems and not (asks_for_other_system or job.runs_tests)


def _describes_machines(ci: LaneCi) -> bool:
    """Return whether a lane has settings for its machines, such as a runner or a `setup`, which the merge's lacks."""
    plain = LaneCi()
    servers = replace(ci.github, triggers=None), replace(ci.teamcity, triggers=None)
    return servers != (plain.github, plain.teamcity) or ci.timeout is not None
