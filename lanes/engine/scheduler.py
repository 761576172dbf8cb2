"""Which job starts next. It starts none itself, and knows no clock."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping

from lanes.plan.request import PlannedJob
from lanes.plan.sharing.claim import Claim
from lanes.plan.sharing.footprints import Footprint
from lanes.plan.skips import held_back
from lanes.results import JobResult

Rank = tuple[bool, float, int, str]  # serial jobs last, then the longest path, then the plan's order


class Scheduler:
    def __init__(
        self, jobs: Mapping[str, PlannedJob], slots: int, times: Mapping[str, float], held: Collection[str] = ()
    ) -> None:
        self.results: dict[str, JobResult] = {}
        self._jobs = jobs
        self._held = held
        self._footprints: Mapping[str, Footprint] = {}
        self._free = slots
        self._running: dict[str, Claim] = {}
        self._unmet = {id: len(job.needs) + len(job.after) + (id in held) for id, job in jobs.items()}
        self._followers: dict[str, list[str]] = {id: [] for id in jobs}
        for id, job in jobs.items():
            for awaited in (*job.needs, *job.after):
                self._followers[awaited].append(id)
        self._ranks = self._rank(times)
        # Ready jobs queue by claim, so that thousands behind one lock cost one look, not one each.
        self._queues: dict[Claim, list[Rank]] = {}
        self._heads: list[tuple[Rank, Claim]] = []

    def begin(self, footprints: Mapping[str, Footprint]) -> Iterator[JobResult]:
        """Take note of what the jobs share, and yield the results that are known before any job runs."""
        self._footprints = footprints
        self._order_venv_users()
        for job in self._jobs.values():
            if job.settled is None and not self._unmet[job.id]:
                self._enqueue(job)
        for job in self._jobs.values():
            if job.settled:
                yield from self.finish(job.settled)

    def take(self) -> PlannedJob | None:
        """A job with several workers starts as soon as one slot is free, and then counts for as many."""
        passed_over, taken = [], None
        while self._heads and self._free > 0 and not taken:
            rank, claim = head = heapq.heappop(self._heads)
            queue = self._queues[claim]
            if not queue or queue[0] != rank:
                continue  # a better job has since taken the head of its queue
            if any(claim.conflict(other) for other in self._running.values()):
                passed_over.append(head)
                continue
            taken = self._jobs[heapq.heappop(queue)[-1]]
            passed_over += [(queue[0], claim)] if queue else []
            self._running[taken.id] = claim
            self._free -= taken.definition.workers
        for head in passed_over:
            heapq.heappush(self._heads, head)
        return taken

    def release(self, held: Iterable[str]) -> Iterator[JobResult]:
        for id in held:
            if result := self._advance(self._jobs[id]):
                yield from self.finish(result)

    def finish(self, result: JobResult) -> Iterator[JobResult]:
        """This result, and those of the jobs that now cannot run."""
        if self._running.pop(result.id, None):
            self._free += self._jobs[result.id].definition.workers
        ended = [result]
        for done in ended:  # grows while it is read
            self.results[done.id] = done
            yield done
            ended += filter(None, (self._advance(self._jobs[id]) for id in self._followers[done.id]))

    def _order_venv_users(self) -> None:
        """Make a job wait for those that still need the virtual environment that it is going to change."""
        may_never_run = set(self._held)
        for id, job in self._jobs.items():
            if not may_never_run.isdisjoint((*job.needs, *job.after)):
                may_never_run.add(id)
        for id, footprint in self._footprints.items():
            for awaited in footprint.venv.waits_for if footprint.venv else ():
                if awaited not in may_never_run:
                    self._unmet[id] += 1
                    self._followers[awaited].append(id)

    def _advance(self, job: PlannedJob) -> JobResult | None:
        """It has one thing less to wait for. Returns its result if it now cannot run."""
        self._unmet[job.id] -= 1
        if self._unmet[job.id] or job.settled:
            return None
        result = held_back(job, (self.results[id] for id in job.needs))
        if result is None:
            self._enqueue(job)
        return result

    def _enqueue(self, job: PlannedJob) -> None:
        rank, claim = self._ranks[job.id], self._footprints[job.id].claim
        queue = self._queues.setdefault(claim, [])
        heapq.heappush(queue, rank)
        if queue[0] == rank:
            heapq.heappush(self._heads, (rank, claim))

    def _rank(self, times: Mapping[str, float]) -> dict[str, Rank]:
        """A job that has never run is taken to be as long as the average."""
        known = [times[id] for id in self._jobs if id in times]
        usual = sum(known) / len(known) if known else 1.0
        paths: dict[str, float] = {}
        for id in reversed(list(self._jobs)):
            paths[id] = times.get(id, usual) + max((paths[follower] for follower in self._followers[id]), default=0)
        return {
            id: (job.definition.serial, -paths[id], place, id) for place, (id, job) in enumerate(self._jobs.items())
        }
