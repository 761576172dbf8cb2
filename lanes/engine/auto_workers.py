"""The arithmetic with which the scheduler shares a run's cores among jobs that have `workers: auto`."""

from collections.abc import Mapping, Sequence

from lanes.plan.request import PlannedJob

_BRIEF_FRACTION = 0.1


def fair_share(free_cores: int, demands: Sequence[int]) -> int:
    """Return how many of the free cores a job gets, if other jobs that are about to start want these numbers.

    No job gets more than it wants, and the others get equal shares. A remainder goes to this job, which has the highest
    priority. The result is at least 1, even if no core is free.
    """
    share = 1
    while share + 1 + sum(min(demand, share) for demand in demands) <= free_cores:
        share += 1
    return share


def brief_jobs(jobs: Mapping[str, PlannedJob], times: Mapping[str, float]) -> set[str]:
    """Return the ids of the shortest jobs, which together last a small fraction of the longest job with `auto`.

    A job keeps its number of workers to its end. So if a linter that takes a second counted as using a core, that core
    would then be idle for the rest of the tests. `times` holds each job's duration in earlier runs.
    """
    timed = [job for job in jobs.values() if job.id in times and job.settled is None]
    auto_times = [times[job.id] for job in timed if job.has_auto_workers]
    if not auto_times:
        return set()
    seconds_left = max(auto_times) * _BRIEF_FRACTION
    brief = set()
    for job in sorted(timed, key=lambda job: times[job.id]):
        if times[job.id] <= seconds_left and not job.has_auto_workers:
            seconds_left -= times[job.id]
            brief.add(job.id)
    return brief
