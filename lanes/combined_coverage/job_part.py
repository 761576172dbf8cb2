"""Tells from the plan what a job's coverage needs: whether it has only a part of the tests, and so needs the hook."""

from msgspec import Struct

from lanes.plan.request import Plan, PlannedJob


class JobPart(Struct, frozen=True, kw_only=True):
    """How a job's coverage data differs from what its command would measure without Lanes."""

    narrowed_by: str  # The flag that leaves out tests of this job or of one that it waits for, or "".
    is_shard: bool  # Other shards run the rest of the job's tests.
    has_workers: bool  # Each worker runs the job's command.
    has_pool: bool  # pytest runs workers of its own. Lanes then only names a threshold that the command has missed.
    has_partial_retries: bool  # A retry would run only some of the job's tests.
    reuses_results: bool  # With `--changed`, the data of the test files that do not run comes from earlier runs.

    @property
    def is_whole(self) -> bool:
        """Whether one process runs all of the job's tests."""
        is_divided = self.is_shard or self.has_workers or self.has_pool
        return not (self.narrowed_by or is_divided or self.has_partial_retries or self.reuses_results)


def part_of(plan: Plan, job: PlannedJob) -> JobPart:
    """Return the part of its tests that the job runs."""
    definition = job.definition
    _, shard_count = plan.request.shard or (1, 1)
    return JobPart(
        narrowed_by=_narrowing_flag(plan, job),
        is_shard=shard_count > 1 and job.id in plan.scope.divided,
        has_workers=job.repeats_command,
        has_pool=job.has_workers and not job.repeats_command,
        has_partial_retries=bool(definition.suite and definition.retries),
        reuses_results=bool(definition.suite and plan.request.changed),
    )


def cache_key_part(plan: Plan, job: PlannedJob) -> dict[str, str]:
    """Return what the job's cache key needs, so that no pass is reused that lacks coverage data or a judgement."""
    values = {}
    if plan.settings.coverage:
        values["the 'coverage' key"] = str(plan.scope.coverage_threshold)
    if (job.needs or job.after) and (flag := _narrowing_flag(plan, job)):
        values["the tests of the jobs that it waits for"] = flag
    return values


def _narrowing_flag(plan: Plan, job: PlannedJob) -> str:
    request = plan.request
    if not (request.filters or request.failed_in):
        return ""
    jobs = [plan.jobs[job_id] for job_id in plan.with_awaited([job.id])]
    suite_jobs = [job for job in jobs if job.definition.suite]
    if request.filters and suite_jobs:
        return "--filter"
    if request.failed_in:
        from lanes.runners.suites.suite_record import read_record

        # A job that failed without a failed test, as on its threshold, runs all of its tests again.
        for suite_job in suite_jobs:
            record = read_record(request.failed_in / "jobs" / suite_job.folder)
            if record and any(call.unproven for call in record.calls):
                return "--failed"
    return ""
