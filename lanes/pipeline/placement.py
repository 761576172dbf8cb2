"""Decides which jobs of a pipeline share a machine, and which wait for the merge.

- A job's *home* is its lane together with its values for the lane's `ci.spread`. The jobs of one home share a machine
  on each system, because they may rely on each other's files in the checkout.
- A home is divided into *stages*, each with machines of its own, only where its jobs have to wait for other machines
  that in turn wait for the home.
- A job that gathers the results of several machines runs once, on Linux. It is *deferred* if the merge runs it.
- A *preparation* runs on each machine that has a job which waits for it. Every other job runs once on each system.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from lanes.config.load import Project
from lanes.config.model.field_types import System
from lanes.errors import UsageError
from lanes.pipeline.gathering_jobs import GatheringJobs, SpreadValues
from lanes.pipeline.job_graph import PipelineJob
from lanes.pipeline.triggers import always_starts_with


class Home(NamedTuple):
    """What the jobs that can share a machine have in common."""

    lane: str
    values: SpreadValues
    gathers: bool  # The jobs gather the results of other machines, which the lane's other jobs should not wait for.
    started_by: tuple[str, ...]  # The jobs run whenever one of these lanes starts.


def awaited_systems(job: PipelineJob, system: System, awaited: PipelineJob) -> tuple[System, ...]:
    """Return the systems whose results of `awaited` the job gets when it runs on `system`.

    That is only its own system if each system of `awaited` has a run of the job to itself. Otherwise it is all of them:
    a build on Linux is then checked on every system, and a release on Linux gets the builds of every system.
    """
    if system in awaited.systems and set(awaited.systems).issubset(job.systems):
        return (system,)
    return awaited.systems


class Placement:
    """The home and the stage of each job that runs on a lane's machine, and the jobs that do not.

    Creating it changes the `systems` of the jobs that gather results.
    """

    def __init__(self, project: Project, jobs: dict[str, PipelineJob]) -> None:
        self._project = project
        self._jobs = jobs
        self._spread_values = self._find_spread_values()
        self.preparations = self._find_preparations()
        # For each job, the preparations that run with it, and the other jobs that it or they wait for.
        self.prepared_by: dict[str, set[str]] = {}
        self.needs: dict[str, set[str]] = {}
        self.after: dict[str, set[str]] = {}
        for job in jobs.values():
            self._look_through_preparations(job)
        self.wanted_by = self._find_wanting_lanes()
        only_prepare = self._preparations_in_own_lane()
        placed = {job.id: job for job in jobs.values() if job.id not in only_prepare}
        gathering = GatheringJobs(placed, self.needs, self.after, self._spread_values)
        self.moved_to_linux = [job.id for job in placed.values() if job.id in gathering.ids and len(job.systems) > 1]
        for job_id in self.moved_to_linux:
            jobs[job_id].systems = ("linux",)
        self.deferred = gathering.at_merge(project)
        for job_id in self.deferred:
            del placed[job_id]
        self.homes = {job.id: self._home(job, gathers=job.id in gathering.ids) for job in placed.values()}
        self._check_systems_of_preparations()
        self.stages = self._find_stages()

    def awaited(self, job_id: str) -> set[str]:
        """Return the jobs, other than preparations, that a job has to wait for."""
        return self.needs[job_id] | self.after[job_id]

    def _find_spread_values(self) -> dict[str, SpreadValues]:
        """Return each job's values for `ci.spread`. A name with only one value in the whole lane divides nothing."""
        known_values = defaultdict(set)
        for job in self._jobs.values():
            for name, value in job.values.items():
                known_values[job.lane, name].add(value)
        values = {}
        for job in self._jobs.values():
            names = [name for name in self._project.lanes[job.lane].ci.spread if len(known_values[job.lane, name]) > 1]
            values[job.id] = tuple((name, job.values[name]) for name in dict.fromkeys(names) if name in job.values)
        return values

    def _find_preparations(self) -> set[str]:
        """Return the jobs in `ci.on_every_machine`, and the required Nox sessions whose files cannot be handed over."""
        waiting_jobs = defaultdict(list)
        for job in self._jobs.values():
            for awaited_id in job.awaited:
                waiting_jobs[awaited_id].append(job)
        preparations = set()
        for job_id, dependents in waiting_jobs.items():
            job = self._jobs[job_id]
            listed = self._project.lanes[job.lane].ci.on_every_machine
            if job.family in listed or job.name in listed or self._is_required_for_its_files(job, dependents):
                preparations.add(job_id)
        return preparations

    def _is_required_for_its_files(self, job: PipelineJob, dependents: list[PipelineJob]) -> bool:
        """Return whether the job is a Nox session that others require, and that may leave them undeclared files.

        Under Nox, a session can rely on whatever a required one has written. Tests are not taken for such a session.
        """
        if job.has_artifacts or job.runs_tests or any(cell.definition.os for cell in job.cells):
            return False
        has_variants = job.name != job.family
        for dependent in dependents:
            is_for_other_machines = not set(self._spread_values[job.id]).issubset(dependent.values.items())
            if job.id not in dependent.required or (has_variants and is_for_other_machines):
                return False
        return True

    def _look_through_preparations(self, job: PipelineJob) -> None:
        preparations = job.awaited & self.preparations
        self.prepared_by[job.id] = preparations.union(*(self.prepared_by[other] for other in preparations))
        self.needs[job.id] = (job.needs - preparations).union(*(self.needs[other] for other in preparations))
        self.after[job.id] = (job.after - preparations).union(*(self.after[other] for other in preparations))

    def _preparations_in_own_lane(self) -> set[str]:
        """Return the preparations that need no machine of their own, because their lane runs them anyway."""
        job_ids = {
            job_id for job_id in self.preparations if self._jobs[job_id].lane not in self._jobs[job_id].planned_by
        }
        for job in self._jobs.values():
            if job.lane in job.planned_by:
                job_ids.update(other for other in self.prepared_by[job.id] if self._jobs[other].lane == job.lane)
        return job_ids

    def _find_wanting_lanes(self) -> dict[str, set[str]]:
        """Return, for each job, the lanes that have it or that wait for it, directly or not."""
        wanted_by = {job.id: set(job.planned_by) for job in self._jobs.values()}
        for job in reversed(self._jobs.values()):
            for awaited_id in job.awaited:
                wanted_by[awaited_id] |= wanted_by[job.id]
        return wanted_by

    def _home(self, job: PipelineJob, gathers: bool) -> Home:
        """Return the job's home. Of the lanes that want the job, one that never starts without another is left out."""
        lanes = [lane for lane in dict.fromkeys([job.lane, *self._project.lanes]) if lane in self.wanted_by[job.id]]
        for lane in reversed(lanes.copy()):
            if any(other != lane and always_starts_with(self._project, other, lane) for other in lanes):
                lanes.remove(lane)
        return Home(job.lane, self._spread_values[job.id], gathers, tuple(lanes))

    def _check_systems_of_preparations(self) -> None:
        """Raise `UsageError` if a machine would skip a preparation, and with it the jobs that need it."""
        for job in self._by_id([*self.homes, *self.deferred]):
            for preparation in self._by_id(self.prepared_by[job.id]):
                allowed = [cell.definition.os or job.systems for cell in preparation.cells]
                if preparation.lane == job.lane:
                    allowed.append(preparation.systems)
                if missing := [system for system in job.systems if any(system not in own for own in allowed)]:
                    raise UsageError(
                        f"{preparation.id} is in 'ci.on_every_machine', but does not run on {missing[0]}, where "
                        f"{job.id} waits for it.\nLet it run there, and have its command check the system."
                    )

    def _find_stages(self) -> dict[str, int]:
        """Return the stage of each job within its home. No machine then waits for itself, not even indirectly."""
        awaited_homes: defaultdict[Home, set[Home]] = defaultdict(set)
        for job_id, home in self.homes.items():
            awaited_homes[home].update(self.homes[other] for other in self.awaited(job_id))
        reachable = {home: _reachable(home, awaited_homes) for home in awaited_homes}
        stages: dict[str, int] = {}
        unconnected = set(self.homes)
        for job in self._by_id(self.homes):
            stages[job.id] = 0
            for awaited in self._by_id(self.awaited(job.id)):
                unconnected.discard(awaited.id)
                if self.homes[job.id] in reachable[self.homes[awaited.id]]:
                    unconnected.discard(job.id)
                    step = 0 if self._can_share_machine(job, awaited) else 1
                    stages[job.id] = max(stages[job.id], stages[awaited.id] + step)
        # A job that no machine waits for joins its home's last stage, so that it delays no later one.
        last_stages: dict[Home, int] = {}
        for job_id, home in self.homes.items():
            last_stages[home] = max(last_stages.get(home, 0), stages[job_id])
        return stages | {job_id: last_stages[self.homes[job_id]] for job_id in unconnected}

    def _can_share_machine(self, job: PipelineJob, awaited: PipelineJob) -> bool:
        if self.homes[job.id] != self.homes[awaited.id] or job.is_divided != awaited.is_divided:
            return False
        return all(awaited_systems(job, system, awaited) == (system,) for system in job.systems)

    def _by_id(self, job_ids: Iterable[str]) -> list[PipelineJob]:
        return [self._jobs[job_id] for job_id in job_ids]


def _reachable(start: Home, edges: dict[Home, set[Home]]) -> set[Home]:
    """Return `start`, and every home that the edges lead to from there."""
    found = {start}
    pending = [start]
    while pending:
        new = edges[pending.pop()] - found
        found |= new
        pending += new
    return found
