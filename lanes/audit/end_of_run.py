"""The audits that need the results of several jobs, and so take place at the end of a run.

They check that each `--filter` matched a test, and that a test which one lane left to another was collected there.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from lanes.injected.partition import LOCAL_ONLY, matcher
from lanes.plan.request import Plan
from lanes.plan.shard import is_divided
from lanes.results import GREEN, JobResult, RunResult
from lanes.run_outcome import counts_against
from lanes.runners.suites.split_problems import suggest_tests
from lanes.runners.suites.suite_record import Record, read_record
from lanes.text import list_briefly


def audit_finished_run(plan: Plan, result: RunResult, folder: Path, mask: Callable[[str], str]) -> str | None:
    """Audit the suites of a run whose jobs have all ended, and add the tests that no lane ran to `result`.

    A run with `--filter` leaves tests out on purpose, so only its filters are checked. The return value is the usage
    error for the filters that matched no test, or None.
    """
    if any(job.only_lists_tests and plan.has_pytest_plugin(job) for job in plan.jobs.values()):
        return None  # Such a pytest reports no inventory to Lanes.
    suite_jobs = []
    for job in result.jobs:
        if job.id in plan.jobs and is_divided(plan, plan.jobs[job.id]):
            suite_jobs.append((job, folder / job.dir))
    if plan.request.filters:
        return _check_filters(plan.request.filters, suite_jobs, mask)

    if suite_jobs and result.merged:  # `merge --finish` ran a suite job, whose lane the merge could not audit earlier.
        suite_jobs = [(job, folder / job.dir) for job in result.jobs]
    lanes = {job.lane for job, _ in suite_jobs}
    if len(lanes) > 1 and not plan.request.args:  # Extra arguments may change what each job collects.
        from lanes.audit.suites import audit_lanes

        audit, problems = audit_lanes(suite_jobs)
        result.audit.missing += audit.missing
        result.problems += problems
    return None


def _check_filters(
    filters: Sequence[str], suite_jobs: Sequence[tuple[JobResult, Path]], mask: Callable[[str], str]
) -> str | None:
    """Return a message about the filters that matched no test, or None if there are none or that cannot be known."""
    # A job that is not green may not have reported its whole inventory, so a filter may be right after all. The
    # failure of a job with `allow_failure` does not skip the check, or a mistyped filter would leave the run green.
    jobs = [job for job, _ in suite_jobs]
    if any(map(counts_against, jobs)) or not any(job.outcome in GREEN for job in jobs):
        return None
    records = []
    matched: set[str] = set()
    for _, job_folder in suite_jobs:
        if record := read_record(job_folder):
            records.append(record)
            matched.update(map(mask, record.matched_filters))
    messages = []
    for pattern in map(mask, filters):  # The filters are masked because those in `suite.json` are.
        if pattern not in matched:
            messages.append(_explain_unmatched_filter(pattern, records))
    return "\n".join(messages) or None


def _explain_unmatched_filter(pattern: str, records: Sequence[Record]) -> str:
    """Return the error for a filter that selected no test in this run.

    The message names a matching test of another lane if there is one, and otherwise suggests similar test ids.
    """
    lane_by_test: dict[str, str] = {}
    is_partial = False
    for record in records:
        for call in record.calls:
            lane_by_test.update(call.inventory())
            is_partial |= call.is_partial
    message = f"The filter {pattern!r} matches no test of this run."
    if not lane_by_test and is_partial:
        return f"{message} No selected job collects a test from that path."
    if not lane_by_test:
        return f"{message} Every job with a suite was skipped."
    if in_other_lanes := sorted(filter(matcher([pattern]), lane_by_test)):
        lane = lane_by_test[in_other_lanes[0]]
        if lane == LOCAL_ONLY:
            return f"{message} {list_briefly(in_other_lanes, 1)} is local_only: it runs off CI, in its own lane."
        return f"{message} {list_briefly(in_other_lanes, 1)} belongs to lane {lane!r}."
    if pattern.strip("\"'") != pattern:
        message += " It holds literal quotes: remove them."
    return f"{message} {suggest_tests(pattern, sorted(lane_by_test))}"
