"""Works out which jobs of a plan wait for each other without `needs` or `after`, for `lanes plan` to explain."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement

from msgspec import Struct

from lanes.plan.request import Plan
from lanes.plan.sharing.claim import Claim, Conflict
from lanes.plan.sharing.footprints import Footprints


class Wait(Struct, frozen=True, kw_only=True):
    """Jobs that may have to wait, all for one reason."""

    jobs: list[str]
    kind: str
    resource: str
    reason: str
    advice: str


def find_waits(plan: Plan) -> list[Wait]:
    """Return each reason why jobs of the plan cannot run at the same time, although their order would allow it."""
    footprints = Footprints.of(plan).by_job
    order = _Order(plan)
    jobs_by_claim: defaultdict[Claim, list[str]] = defaultdict(list)
    jobs_by_conflict: defaultdict[Conflict, set[str]] = defaultdict(set)
    for job_id in order.runnable:
        footprint = footprints[job_id]
        if not footprint.claim.serial:
            jobs_by_claim[footprint.claim].append(job_id)
        elif order.unordered([job_id], order.runnable):
            jobs_by_conflict[Conflict("serial", "the machine")].add(job_id)
        if footprint.venv and (awaited := order.unordered(footprint.venv.waits_for, [job_id])):
            jobs_by_conflict[Conflict("environment", footprint.venv.path)].update(awaited, [job_id])
    for conflict, first, second in _conflicting_jobs(jobs_by_claim):
        jobs_by_conflict[conflict].update(order.unordered(first, second), order.unordered(second, first))
    waits = []
    for conflict, job_ids in jobs_by_conflict.items():
        if jobs := [job_id for job_id in order.runnable if job_id in job_ids]:
            waits.append(
                Wait(
                    jobs=jobs,
                    kind=conflict.kind,
                    resource=conflict.name,
                    reason=conflict.reason,
                    advice=conflict.advice,
                )
            )
    return waits


def _conflicting_jobs(jobs_by_claim: Mapping[Claim, list[str]]) -> Iterator[tuple[Conflict, list[str], list[str]]]:
    """Yield each conflict between two claims, or of a claim with itself, and the jobs that have the two claims."""
    for (claim, jobs), (other_claim, other_jobs) in combinations_with_replacement(jobs_by_claim.items(), 2):
        if conflict := claim.conflict(other_claim):
            yield conflict, jobs, other_jobs


class _Order:
    """Knows which jobs `needs` and `after` keep apart. A set of jobs is an integer with one bit for each job."""

    def __init__(self, plan: Plan) -> None:
        self.runnable = [job.id for job in plan.jobs.values() if job.settled is None]
        self._bits = {job_id: 1 << position for position, job_id in enumerate(plan.jobs)}
        earlier = dict(self._bits)
        later = dict(self._bits)
        for job in plan.jobs.values():  # The plan lists each job after the jobs that it waits for.
            for awaited_id in (*job.needs, *job.after):
                earlier[job.id] |= earlier[awaited_id]
        for job in reversed(plan.jobs.values()):
            for awaited_id in (*job.needs, *job.after):
                later[awaited_id] |= later[job.id]
        self._ordered = {job_id: earlier[job_id] | later[job_id] for job_id in plan.jobs}

    def unordered(self, job_ids: Sequence[str], others: Sequence[str]) -> list[str]:
        """Return those of the jobs that could run at the same time as one of `others`."""
        other_bits = sum(self._bits[job_id] for job_id in others)
        return [job_id for job_id in job_ids if other_bits & ~self._ordered[job_id]]
