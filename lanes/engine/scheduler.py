"""Decides which job starts next. The scheduler starts no process and reads no clock."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from lanes.engine.auto_workers import brief_jobs, fair_share
from lanes.events import JobsWaiting
from lanes.plan.request import PlannedJob
from lanes.plan.sharing.claim import Claim, Conflict
from lanes.plan.sharing.footprints import Footprint
from lanes.plan.skips import result_without_running
from lanes.results import JobResult
from lanes.system.cores import usable_cores
from lanes.text import list_briefly

_MAX_EXPLAINED_CONFLICTS = 5


class _Priority(NamedTuple):
    """The sort key of a ready job. The job with the smallest key starts first."""

    is_serial: bool
    is_long: bool  # Brief jobs go first, because a job with `workers: auto` leaves no slot for them.
    negated_path_seconds: float  # The longer the chain of jobs that begins with this one, the earlier it starts.
    position_in_plan: int
    job_id: str


class Scheduler:
    """Tracks which jobs are waiting, ready and running, and never lets two jobs with conflicting claims overlap.

    `times` holds each job's duration in earlier runs. A job in `held` waits until it is passed to `release`. `cores`
    limits the workers of jobs with `workers: auto`, and defaults to the cores that this process can use.
    """

    def __init__(
        self,
        jobs: Mapping[str, PlannedJob],
        slots: int,
        times: Mapping[str, float],
        held: Collection[str] = (),
        cores: int | None = None,
    ) -> None:
        self.results: dict[str, JobResult] = {}
        self._jobs = jobs
        self._held = held
        self._footprints: Mapping[str, Footprint] = {}
        self._free_slots = slots
        self._cores = min(slots, cores or usable_cores())
        self._brief = brief_jobs(jobs, times)
        self._running: dict[str, Claim] = {}
        self._slots_in_use: dict[str, int] = {}  # For each running job.
        self._waits_left = dict.fromkeys(jobs, 0)  # A job is ready once its count is 0.
        self._dependents: dict[str, list[str]] = {job_id: [] for job_id in jobs}
        for job in jobs.values():
            for awaited_id in (*job.needs, *job.after):
                self._add_wait(job.id, awaited_id)
            if job.id in held:
                self._waits_left[job.id] += 1
        self._priorities = self._prioritize(times)
        # Ready jobs are in one heap for each claim, so that thousands of jobs behind one lock cost one conflict check.
        self._queues: dict[Claim, list[_Priority]] = {}
        self._queue_heads: list[tuple[_Priority, Claim]] = []  # This heap may also hold former heads.
        self._trials_started: Counter[str] = Counter()
        self._looked_up: set[str] = set()  # The repeated jobs whose cache look-up has started.
        self._explained: set[Conflict] = set()
        # For each conflict that has not been explained yet: the jobs that wait, and a job that they wait for.
        self._new_waits: dict[Conflict, tuple[dict[str, None], str]] = {}

    def begin(self, footprints: Mapping[str, Footprint]) -> Iterator[JobResult]:
        """Queue the jobs without dependencies, and yield the results of skipped jobs and others that will not run."""
        self._footprints = footprints
        self._order_venv_users()
        for job in self._jobs.values():
            if job.settled is None and not self._waits_left[job.id]:
                self._enqueue(job)
        for job in self._jobs.values():
            if job.settled:
                yield from self.finish(job.settled)

    def take(self) -> PlannedJob | None:
        """Return the next job to start and count it as running, or return None if no job can start now.

        A job with several workers starts as soon as one slot is free, and then occupies one slot for each worker.
        A job with `workers: auto` is returned with its `granted_cores`. A repeated job is returned once for each
        trial, with the trial's number. If it `caches_trials`, it is first returned without one, for the look-up.
        """
        if self._free_slots <= 0:
            return None
        claim = self._pop_startable_claim()
        if claim is None:
            return None
        queue = self._queues[claim]
        job = self._jobs[heapq.heappop(queue).job_id]
        if queue:
            heapq.heappush(self._queue_heads, (queue[0], claim))
        if job.is_cache_lookup and job.id not in self._looked_up:
            self._looked_up.add(job.id)
        elif job.trial_count:
            job = self._next_trial(job)
        self._running[job.execution_id] = claim
        if job.has_auto_workers:
            job = replace(job, granted_cores=self._cores_to_grant())
        self._slots_in_use[job.execution_id] = job.worker_count
        self._free_slots -= job.worker_count
        return job

    def explain_waits(self) -> Iterator[JobsWaiting]:
        """Yield an event for each reason why `take` has passed over jobs, unless it was explained before."""
        for conflict, (waiting, awaited_id) in self._new_waits.items():
            self._explained.add(conflict)
            verb = "waits" if len(waiting) == 1 else "wait"
            wait = f"{list_briefly(list(waiting), 3)} {verb} for {awaited_id}"
            yield JobsWaiting(f"{wait}, because {conflict.reason}.\n{conflict.advice}")
        self._new_waits.clear()

    def release(self, held: Iterable[str]) -> Iterator[JobResult]:
        """Allow these held jobs to start. Yield a result for each job that cannot run because of its `needs`."""
        for job_id in held:
            if result := self._end_one_wait(self._jobs[job_id]):
                yield from self.finish(result)

    def finish(self, result: JobResult) -> Iterator[JobResult]:
        """Record a job's result. Yield that result, and then those of the jobs that cannot run because of it."""
        self._free_slots_of(result.id)
        results = [result]
        for finished in results:  # The loop appends to this list.
            self.results[finished.id] = finished
            yield finished
            for dependent_id in self._dependents[finished.id]:
                if dependent_result := self._end_one_wait(self._jobs[dependent_id]):
                    results.append(dependent_result)

    def finish_trial(self, trial: PlannedJob, wants_more: bool) -> None:
        """Record that a trial has ended, and whether its job is to start more. Call `finish` after the job's last."""
        self._free_slots_of(trial.execution_id)
        if not wants_more:
            self._dequeue(trial)
        elif not trial.has_parallel_trials:
            self._enqueue(trial)

    def finish_missed_lookup(self, job: PlannedJob) -> None:
        """Record that the result cache lacks a repeated job, so that its first trial can start."""
        self._free_slots_of(job.id)
        self._enqueue(job)

    def _next_trial(self, job: PlannedJob) -> PlannedJob:
        """Return the job's next trial. If the one after that may overlap with it, queue the job again at once."""
        self._trials_started[job.id] += 1
        number = self._trials_started[job.id]
        if job.has_parallel_trials and number < job.trial_count:
            self._enqueue(job)
        return replace(job, trial=number)

    def _free_slots_of(self, execution_id: str) -> None:
        if self._running.pop(execution_id, None):
            self._free_slots += self._slots_in_use.pop(execution_id)

    def _cores_to_grant(self) -> int:
        """Return the share of the free cores for the job that is starting, whose claim is in `_running` already."""
        busy_cores = sum(count for job_id, count in self._slots_in_use.items() if job_id not in self._brief)
        free_cores = self._cores - busy_cores
        if free_cores <= 1:
            return 1
        competitors = islice(self._startable_jobs(), free_cores)
        demands = [free_cores if job.has_auto_workers else job.worker_count for job in competitors]
        return fair_share(free_cores, demands)

    def _startable_jobs(self) -> Iterator[PlannedJob]:
        """Yield, in no particular order, ready jobs that conflict neither with a running job nor with each other."""
        claims = set(self._running.values())
        for claim in dict.fromkeys(claim for _, claim in self._queue_heads):
            for priority in self._queues[claim]:
                if any(claim.conflict(other) for other in claims):
                    break
                claims.add(claim)
                yield self._jobs[priority.job_id]

    def _pop_startable_claim(self) -> Claim | None:
        """Return the claim of the highest-priority ready job that conflicts with no running job, or None.

        The job's entry is removed from `_queue_heads`, but the job stays in its claim's queue.
        """
        conflicting = []
        startable = None
        while self._queue_heads and startable is None:
            priority, claim = heapq.heappop(self._queue_heads)
            queue = self._queues[claim]
            if not queue or queue[0] != priority:
                continue  # This entry is a former head of its queue.
            for running_id, other in self._running.items():
                if conflict := claim.conflict(other):
                    self._record_wait(conflict, (entry.job_id for entry in queue), running_id)
                    conflicting.append((priority, claim))
                    break
            else:
                startable = claim
        for head in conflicting:
            heapq.heappush(self._queue_heads, head)
        return startable

    def _record_wait(self, conflict: Conflict, job_ids: Iterable[str], awaited_id: str) -> None:
        """Remember a wait for `explain_waits`, unless its reason or too many others have been explained."""
        is_full = len(self._explained) + len(self._new_waits) >= _MAX_EXPLAINED_CONFLICTS
        if conflict in self._new_waits or not (is_full or conflict in self._explained):
            waiting, _ = self._new_waits.setdefault(conflict, ({}, awaited_id))
            waiting.update(dict.fromkeys(job_ids))

    def _order_venv_users(self) -> None:
        """Make a job that will change a virtual environment wait for the jobs that need it unchanged."""
        may_never_run = set(self._held)
        for job in self._jobs.values():
            if not may_never_run.isdisjoint((*job.needs, *job.after)):
                may_never_run.add(job.id)
        for job_id, footprint in self._footprints.items():
            if not footprint.venv:
                continue
            for awaited_id in footprint.venv.waits_for:
                if awaited_id not in may_never_run:
                    self._add_wait(job_id, awaited_id)
                    if self._free_slots > 1:
                        self._record_wait(Conflict("environment", footprint.venv.path), [job_id], awaited_id)

    def _add_wait(self, job_id: str, awaited_id: str) -> None:
        self._waits_left[job_id] += 1
        self._dependents[awaited_id].append(job_id)

    def _end_one_wait(self, job: PlannedJob) -> JobResult | None:
        """Record that one thing that `job` waits for is done, and queue the job if nothing else holds it back.

        If a job that it needs did not pass, or no job notified it, return the job's result instead of queueing it.
        """
        self._waits_left[job.id] -= 1
        if self._waits_left[job.id] or job.settled:
            return None
        result = result_without_running(job, self.results)
        if result is None:
            self._enqueue(job)
        return result

    def _enqueue(self, job: PlannedJob) -> None:
        priority = self._priorities[job.id]
        claim = self._footprints[job.id].claim
        queue = self._queues.setdefault(claim, [])
        heapq.heappush(queue, priority)
        if queue[0] == priority:
            heapq.heappush(self._queue_heads, (priority, claim))

    def _dequeue(self, job: PlannedJob) -> None:
        priority = self._priorities[job.id]
        claim = self._footprints[job.id].claim
        queue = self._queues[claim]
        if priority in queue:
            queue.remove(priority)
            heapq.heapify(queue)
            if queue:
                heapq.heappush(self._queue_heads, (queue[0], claim))

    def _prioritize(self, times: Mapping[str, float]) -> dict[str, _Priority]:
        """Return each job's priority. A job without a recorded duration is assumed to take the average time."""
        known_times = [times[job_id] for job_id in self._jobs if job_id in times]
        average = sum(known_times) / len(known_times) if known_times else 1.0
        path_seconds: dict[str, float] = {}
        for job_id in reversed(list(self._jobs)):  # The plan lists each job after the jobs that it waits for.
            longest_rest = max((path_seconds[dependent_id] for dependent_id in self._dependents[job_id]), default=0)
            path_seconds[job_id] = times.get(job_id, average) + longest_rest
        priorities = {}
        for position, job in enumerate(self._jobs.values()):
            is_long = job.id not in self._brief
            priorities[job.id] = _Priority(job.definition.serial, is_long, -path_seconds[job.id], position, job.id)
        return priorities
