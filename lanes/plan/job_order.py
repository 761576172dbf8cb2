"""Sorts planned jobs so that each follows the jobs that it waits for."""

from lanes.plan.request import PlannedJob


def in_dependency_order(jobs: dict[str, PlannedJob]) -> dict[str, PlannedJob]:
    """Return the jobs in their present order, except that each is preceded by those that it waits for.

    The jobs must not wait for each other in a cycle.
    """
    ordered: dict[str, PlannedJob] = {}
    pending = list(reversed(jobs))
    while pending:
        job = jobs[pending[-1]]
        if missing := [job_id for job_id in (*job.needs, *job.after) if job_id not in ordered]:
            pending += reversed(missing)
        else:
            ordered[pending.pop()] = job
    return ordered
